package clone

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/axsync/axsync/internal/gitproto"
	"github.com/axsync/axsync/launch"
)

const (
	origin      = git.DefaultRemoteName
	allBranches = config.RefSpec("+refs/heads/*:refs/remotes/origin/*")
	// requested holds a commit that no branch or tag need name.
	requested = "refs/axsync/requested"
)

var (
	commitPattern                        = regexp.MustCompile(`^[0-9a-fA-F]{7,40}$`)
	placeholderAuth transport.AuthMethod = &githttp.BasicAuth{Username: launch.Placeholder, Password: launch.Placeholder}
	errNoSuchRef                         = errors.New("no such branch, tag or commit")
)

// target is what to fetch and what to check out of it.
type target struct {
	refSpec  config.RefSpec
	revision string
	// branch is empty for a detached checkout.
	branch plumbing.ReferenceName
}

func (s *source) clone(ctx context.Context, dir string) error {
	refs, err := s.list(ctx)
	if s.DefaultBranch && errors.Is(err, transport.ErrEmptyRemoteRepository) {
		return s.initEmpty(dir)
	}
	if err != nil {
		return err
	}
	want, err := s.resolve(refs)
	if err != nil {
		return err
	}
	// The small cache keeps a clone within a small sandbox's memory.
	storage := filesystem.NewStorageWithOptions(osfs.New(filepath.Join(dir, git.GitDirName)),
		cache.NewObjectLRU(16*cache.MiByte), filesystem.Options{KeepDescriptors: true, LargeObjectThreshold: 1 << 20})
	defer storage.Close()
	// The default file system would rewrite the targets of absolute symlinks.
	repository, err := git.Init(storage, osfs.New(dir, osfs.WithBoundOS()))
	if err != nil {
		return err
	}
	tracked := allBranches
	if s.Depth > 0 && want.branch != "" {
		tracked = want.refSpec
	}
	_, err = repository.CreateRemote(&config.RemoteConfig{Name: origin, URLs: []string{s.URL}, Fetch: []config.RefSpec{tracked}})
	if err != nil {
		return err
	}
	if err := s.fetch(ctx, repository, want); err != nil {
		return err
	}
	commit, err := repository.ResolveRevision(plumbing.Revision(want.revision))
	if err != nil {
		return fmt.Errorf("%q: %w", s.Ref, errNoSuchRef)
	}
	if s.commit = *commit; s.objectsOnly {
		return nil
	}
	if err := checkOut(repository, *commit, want.branch); err != nil {
		return err
	}
	return s.finish(repository, refs[plumbing.HEAD])
}

func (s *source) initEmpty(dir string) error {
	options := git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.NewBranchReferenceName(s.Ref)}}
	repository, err := git.PlainInitWithOptions(dir, &options)
	if err == nil {
		_, err = repository.CreateRemote(&config.RemoteConfig{Name: origin, URLs: []string{s.URL}})
	}
	if err != nil {
		return err
	}
	return s.finish(repository, nil)
}

// finish adds what the task's own Git expects of a clone. remoteHead may be nil.
func (s *source) finish(repository *git.Repository, remoteHead *plumbing.Reference) error {
	if remoteHead != nil {
		tracking := plumbing.NewRemoteReferenceName(origin, remoteHead.Target().Short())
		if _, err := repository.Reference(tracking, false); err == nil {
			if err := repository.Storer.SetReference(plumbing.NewSymbolicReference(plumbing.NewRemoteHEADReferenceName(origin), tracking)); err != nil {
				return err
			}
		}
	}
	if s.auth != placeholderAuth {
		return nil
	}
	settings, err := repository.Config()
	if err != nil {
		return err
	}
	// Git then sends a header for the gateway to replace, even where GIT_ASKPASS is cleared.
	settings.Raw.SetOption("http", s.address, "emptyAuth", "true")
	return repository.SetConfig(settings)
}

func (s *source) list(ctx context.Context) (map[plumbing.ReferenceName]*plumbing.Reference, error) {
	remote := git.NewRemote(memory.NewStorage(), &config.RemoteConfig{Name: origin, URLs: []string{s.address}})
	list, err := remote.ListContext(ctx, &git.ListOptions{Auth: s.auth, CABundle: s.trustBundle})
	if errors.Is(err, transport.ErrAuthenticationRequired) && s.auth == nil {
		// A gateway replaces a header only in a request that has it.
		s.auth = placeholderAuth
		return s.list(ctx)
	}
	refs := map[plumbing.ReferenceName]*plumbing.Reference{}
	for _, ref := range list {
		refs[ref.Name()] = ref
	}
	return refs, gitproto.ExplainOffer(err)
}

func (s *source) resolve(refs map[plumbing.ReferenceName]*plumbing.Reference) (target, error) {
	if head := refs[plumbing.HEAD]; s.DefaultBranch && head != nil && refs[head.Target()] != nil {
		s.Ref = head.Target().Short()
	}
	for _, prefix := range []string{"refs/heads/", "refs/tags/", ""} {
		ref := refs[plumbing.ReferenceName(prefix+s.Ref)]
		if ref == nil {
			continue
		}
		name := ref.Name()
		if ref.Type() == plumbing.SymbolicReference {
			name = ref.Target()
		}
		want := target{revision: requested}
		switch {
		case name.IsBranch():
			want.branch, want.revision = name, plumbing.NewRemoteReferenceName(origin, name.Short()).String()
		case name.IsTag():
			want.revision = name.String()
		}
		want.refSpec = config.RefSpec("+" + name.String() + ":" + want.revision)
		return want, nil
	}
	if plumbing.IsHash(s.Ref) {
		return target{refSpec: config.RefSpec(s.Ref + ":" + requested), revision: s.Ref}, nil
	}
	if commitPattern.MatchString(s.Ref) {
		return target{revision: s.Ref}, nil
	}
	if head := refs[plumbing.HEAD]; head != nil && head.Target() != "" {
		return target{}, fmt.Errorf("%q: %w; the repository's default branch is %q", s.Ref, errNoSuchRef, head.Target().Short())
	}
	return target{}, fmt.Errorf("%q: %w", s.Ref, errNoSuchRef)
}

// fetch takes the whole repository unless a depth is set and the server can send the target alone.
func (s *source) fetch(ctx context.Context, repository *git.Repository, want target) error {
	options := git.FetchOptions{RemoteURL: s.address, Auth: s.auth, CABundle: s.trustBundle}
	if s.Depth > 0 && want.refSpec != "" {
		shallow := options
		shallow.RefSpecs, shallow.Depth, shallow.Tags = []config.RefSpec{want.refSpec}, s.Depth, git.NoTags
		if err := repository.FetchContext(ctx, &shallow); !errors.Is(err, git.ErrExactSHA1NotSupported) {
			return err
		}
	}
	options.RefSpecs, options.Tags = []config.RefSpec{allBranches}, git.AllTags
	if want.revision == requested {
		options.RefSpecs = append(options.RefSpecs, want.refSpec)
	}
	return repository.FetchContext(ctx, &options)
}

func checkOut(repository *git.Repository, commit plumbing.Hash, branch plumbing.ReferenceName) error {
	worktree, err := repository.Worktree()
	if err != nil {
		return err
	}
	if branch != "" {
		if err := repository.CreateBranch(&config.Branch{Name: branch.Short(), Remote: origin, Merge: branch}); err != nil {
			return err
		}
	}
	return worktree.Checkout(&git.CheckoutOptions{Hash: commit, Branch: branch, Create: branch != "", Force: true})
}
