package clone

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/axsync/axsync/launch"
)

// Stays says why a checkout was not moved.
type Stays string

func (s Stays) Error() string { return string(s) }

// Advance moves a checkout that Into made to the tip of its branch. One that holds work gives a
// Stays error and keeps all its files; isOwn says which untracked paths are no work. A checkout
// of a tag or a commit is left alone.
func Advance(ctx context.Context, dir string, repo launch.Repo, trustBundle []byte, isOwn func(path string) bool) error {
	s := &source{Repo: repo, trustBundle: trustBundle}
	if _, err := s.takeLogin(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	err := s.advance(ctx, dir, isOwn)
	if _, stays := errors.AsType[Stays](err); stays || err == nil {
		return err
	}
	return fmt.Errorf("fetching %s: %w", s.address, s.mask(err))
}

func (s *source) advance(ctx context.Context, dir string, isOwn func(string) bool) error {
	refs, err := s.list(ctx)
	if errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return nil
	}
	if err != nil {
		return err
	}
	want, err := s.resolve(refs)
	if err != nil || want.branch == "" {
		return err
	}
	storage := filesystem.NewStorageWithOptions(osfs.New(filepath.Join(dir, git.GitDirName)),
		cache.NewObjectLRU(16*cache.MiByte), filesystem.Options{KeepDescriptors: true, LargeObjectThreshold: 1 << 20})
	defer storage.Close()
	repository, err := git.Open(storage, osfs.New(dir, osfs.WithBoundOS()))
	if err != nil {
		return Stays("it cannot be read as a repository")
	}
	worktree, err := repository.Worktree()
	if err != nil {
		return err
	}
	// The library does not find this file by itself, and set-up lists its own files there.
	excluded, _ := os.ReadFile(filepath.Join(dir, git.GitDirName, "info", "exclude"))
	for line := range strings.SplitSeq(string(excluded), "\n") {
		if line != "" && line[0] != '#' {
			worktree.Excludes = append(worktree.Excludes, gitignore.ParsePattern(line, nil))
		}
	}
	head, err := cleanHead(repository, worktree, want, isOwn)
	if err != nil {
		return err
	}
	// The agent may have edited the remotes, so the manifest's is used.
	remote := git.NewRemote(storage, &config.RemoteConfig{Name: origin, URLs: []string{s.address}})
	options := git.FetchOptions{Auth: s.auth, CABundle: s.trustBundle, RefSpecs: []config.RefSpec{"+" + config.RefSpec(want.branch) + ":" + requested}, Depth: s.Depth}
	if err := remote.FetchContext(ctx, &options); err != nil && !errors.Is(err, git.NoErrAlreadyUpToDate) {
		return err
	}
	fetched, err := repository.Reference(requested, true)
	if err != nil {
		return err
	}
	tip, err := repository.CommitObject(fetched.Hash())
	if err != nil {
		return err
	}
	if err := moveTo(worktree, dir, head, tip); err != nil {
		return err
	}
	return storage.SetReference(plumbing.NewHashReference(plumbing.ReferenceName(want.revision), tip.Hash))
}

// cleanHead returns the commit that is checked out, unless the checkout has anything that its remote has not.
func cleanHead(repository *git.Repository, worktree *git.Worktree, want target, isOwn func(string) bool) (*object.Commit, error) {
	ref, err := repository.Head()
	if err != nil || ref.Name() != want.branch {
		return nil, Stays("it is on another branch")
	}
	head, err := repository.CommitObject(ref.Hash())
	if err != nil {
		return nil, Stays("its commit cannot be read")
	}
	isPushed := false
	if tracking, err := repository.Reference(plumbing.ReferenceName(want.revision), true); err == nil {
		if known, err := repository.CommitObject(tracking.Hash()); err == nil {
			isPushed, _ = head.IsAncestor(known)
		}
	}
	if !isPushed {
		return nil, Stays("it has commits that were not pushed")
	}
	status, err := worktree.Status()
	if err != nil {
		return nil, Stays("its status cannot be read")
	}
	for name, file := range status {
		if file.Worktree != git.Untracked || !isOwn(name) {
			return nil, Stays("it has changes that were not committed")
		}
	}
	return head, nil
}

// moveTo touches only the paths that differ between the commits. A plain hard reset in this
// library also deletes the files that Git ignores.
func moveTo(worktree *git.Worktree, dir string, head, tip *object.Commit) error {
	before, beforeErr := head.Tree()
	after, afterErr := tip.Tree()
	if err := errors.Join(beforeErr, afterErr); err != nil {
		return err
	}
	changes, err := object.DiffTree(before, after)
	if err != nil {
		return err
	}
	reset := git.ResetOptions{Commit: tip.Hash, Mode: git.SoftReset}
	for _, change := range changes {
		name := change.To.Name
		switch {
		case change.From.TreeEntry.Mode == filemode.Submodule || change.To.TreeEntry.Mode == filemode.Submodule:
			return Stays("the branch has changed a submodule; `workspace: fresh` follows those")
		case name == "":
			name = change.From.Name
		case change.From.Name == "" && isInTheWay(dir, before, name):
			return Stays("the branch adds a file where one is already")
		}
		reset.Mode, reset.Files = git.HardReset, append(reset.Files, name)
	}
	return worktree.Reset(&reset)
}

// isInTheWay reports whether a new path, or a directory above it, would replace what Git does not track.
func isInTheWay(dir string, tracked *object.Tree, name string) bool {
	for place := name; place != "."; place = path.Dir(place) {
		info, err := os.Lstat(filepath.Join(dir, place))
		if place == launch.StoreName && err == nil {
			return true
		}
		if err != nil || info.IsDir() && place != name {
			continue
		}
		if _, err := tracked.FindEntry(place); err != nil || info.IsDir() {
			return true
		}
	}
	return false
}
