package source

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

var (
	// ErrNoRepository means that a path is not in a Git repository.
	ErrNoRepository = errors.New("not a Git repository")
	// ErrNoCommit means that a repository is empty.
	ErrNoCommit = errors.New("the repository has no commit yet")
)

// Repository reads a Git repository on this machine. It is safe for concurrent use, also while
// a Git polls or mends its cache.
type Repository struct {
	store   *store
	origin  origin
	modules *submodules
}

func newRepository(store *store, from origin) *Repository {
	return &Repository{store, from, &submodules{local: map[string]*Repository{}, remotes: map[string]*moduleRemote{}}}
}

// OpenWorkTree opens the repository around a directory. The prefix is the directory's
// slash-separated path inside it, "." for the top.
func OpenWorkTree(path string) (repository *Repository, prefix string, err error) {
	dir, err := realPath(path)
	if err != nil {
		return nil, "", err
	}
	for top := dir; ; top = filepath.Dir(top) {
		repository, err := openGitDir(filepath.Join(top, ".git"))
		if err == nil {
			prefix, err := filepath.Rel(top, dir)
			return repository, filepath.ToSlash(prefix), err
		}
		if !errors.Is(err, ErrNoRepository) || top == filepath.Dir(top) {
			return nil, "", fmt.Errorf("%s: %w", path, err)
		}
	}
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// openGitDir opens a Git directory, or the one that a .git file points to.
func openGitDir(name string) (*Repository, error) {
	gitDir, commonDir, err := locateGitDir(name)
	if err != nil {
		return nil, err
	}
	settings := readGitConfig(filepath.Join(commonDir, "config"))
	if err := checkFormat(settings); err != nil {
		return nil, err
	}
	store := newStore(gitDir, commonDir, false)
	store.partial = isPartialClone(settings)
	from := origin{gitDirs: []string{gitDir, commonDir}}
	if filepath.Base(name) == ".git" {
		from.workTree = filepath.Dir(name)
	}
	url := cmp.Or(settings.Section("remote").Subsection("origin").Option("url"), from.workTree, gitDir)
	from.endpoint, _ = transport.NewEndpoint(url) // it matters only to a submodule, which then says so
	return newRepository(store, from), nil
}

// openPath opens the repository at the top of a work tree, or a bare one.
func openPath(path string) (*Repository, error) {
	repository, err := openGitDir(filepath.Join(path, ".git"))
	if errors.Is(err, ErrNoRepository) {
		return openGitDir(path)
	}
	return repository, err
}

// locateGitDir follows a .git file. The two directories differ in a linked worktree.
func locateGitDir(name string) (gitDir, commonDir string, err error) {
	gitDir = name
	if pointer, err := os.ReadFile(name); err == nil {
		gitDir = resolvePath(filepath.Dir(name), strings.TrimPrefix(string(pointer), "gitdir:"))
	}
	if _, err := os.Stat(filepath.Join(gitDir, "HEAD")); errors.Is(err, os.ErrPermission) {
		return "", "", err
	} else if err != nil {
		return "", "", ErrNoRepository
	}
	if pointer, err := os.ReadFile(filepath.Join(gitDir, "commondir")); err == nil {
		return gitDir, resolvePath(gitDir, string(pointer)), nil
	}
	return gitDir, gitDir, nil
}

// Addresses says where the repository is: its directory, if it is on this machine, and the one
// that it was cloned from. Two ways to write one URL give the same address.
func (r *Repository) Addresses() (addresses []string) {
	onDisk := func(dir string) string {
		physical, err := realPath(dir)
		if err != nil {
			physical = dir
		}
		return filepath.ToSlash(strings.TrimSuffix(physical, string(filepath.Separator)+".git"))
	}
	if len(r.origin.gitDirs) > 0 {
		addresses = append(addresses, onDisk(cmp.Or(r.origin.workTree, r.origin.gitDirs[0])))
	}
	switch from := r.origin.endpoint; {
	case from == nil:
	case from.Protocol == "file":
		addresses = append(addresses, onDisk(from.Path))
	default:
		addresses = append(addresses, strings.TrimSuffix(path.Join(strings.ToLower(from.Host), from.Path), ".git"))
	}
	return addresses
}

// Close releases the files that reading opened.
func (r *Repository) Close() error { return errors.Join(r.modules.close(), r.store.close()) }

// Head returns the commit that HEAD names, or ErrNoCommit.
func (r *Repository) Head() (commit, subject string, err error) {
	hash, err := r.reference(plumbing.HEAD)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return "", "", ErrNoCommit
	} else if err != nil {
		return "", "", fmt.Errorf("reading HEAD: %w", err)
	}
	head, err := r.store.commit(hash)
	if err != nil {
		return "", "", r.store.unreadable(hash, err)
	}
	return hash.String(), subjectOf(head.Message), nil
}

// At returns the revision that a branch, tag or hash names, followed by any of ~N and ^N.
func (r *Repository) At(ref string) (Revision, error) {
	commit, err := r.resolve(ref)
	if err != nil {
		return Revision{}, fmt.Errorf("revision %q: %w", ref, err)
	}
	return r.revision(commit), nil
}

func (r *Repository) revision(commit *object.Commit) Revision {
	return Revision{
		Commit:  commit.Hash.String(),
		Subject: subjectOf(commit.Message),
		FS:      (&project{store: r.store, top: commit.TreeHash, origin: r.origin, reading: &reading{modules: r.modules}}).fs(),
		Whole:   true,
	}
}

func (r *Repository) reference(name plumbing.ReferenceName) (hash plumbing.Hash, err error) {
	err = r.store.with(func(storage *filesystem.Storage) error {
		reference, err := storer.ResolveReference(storage, name)
		if err == nil {
			hash = reference.Hash()
		}
		return err
	})
	return hash, err
}
