package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/axsync/axsync/internal/display"
)

const maxSubmoduleDepth = 8

// reading is what the projects of one revision share.
type reading struct {
	modules *submodules
	// waitUntil ends a reader's wait for a submodule. The fetch goes on.
	waitUntil <-chan struct{}
	// untrusted means that the revision may name only submodules that others have named before.
	untrusted bool
	// budget is set for a merge.
	budget *merge

	mu sync.Mutex
	// missing leads from the path of each submodule that could not be read to another try at it.
	missing map[string]func() error
}

func (r *reading) spend(cost int) error {
	if r.budget == nil {
		return nil
	}
	return r.budget.spend(cost)
}

func (r *reading) missingSubmodules() map[string]func() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.missing)
}

// retry reports whether a submodule that was missing can be read now. It waits for none.
func (r *reading) retry() (mended bool) {
	for _, try := range r.missingSubmodules() {
		mended = try() == nil || mended
	}
	return mended
}

// project is the tree of one commit: a revision's own, or that of a submodule in it.
type project struct {
	store   objects
	top     plumbing.Hash
	origin  origin
	reading *reading
	// prefix is its path in the revision, and depth the number of projects around it.
	prefix string
	depth  int

	opened sync.Map // from a submodule's path to a func() (*project, error)
}

func (p *project) fs() treeFS {
	return treeFS{place{object.TreeEntry{Mode: filemode.Dir, Hash: p.top}, p, "."}}
}

// submodule opens each submodule once, so that a revision reads alike every time.
func (p *project) submodule(dir string, commit plumbing.Hash) (*project, error) {
	open, isKnown := p.opened.Load(dir)
	if !isKnown {
		open, _ = p.opened.LoadOrStore(dir, sync.OnceValues(func() (*project, error) {
			module, err := p.openSubmodule(dir, commit, p.reading.waitUntil)
			if err == nil {
				return module, nil
			}
			p.noteMissing(dir, commit)
			// The cause's type is hidden, so that it never passes for a directory that was deleted.
			return nil, fmt.Errorf("submodule %s: %s", path.Join(p.prefix, dir), err.Error())
		}))
	}
	return open.(func() (*project, error))()
}

func (p *project) noteMissing(dir string, commit plumbing.Hash) {
	p.reading.mu.Lock()
	defer p.reading.mu.Unlock()
	if p.reading.missing == nil {
		p.reading.missing = map[string]func() error{}
	}
	p.reading.missing[path.Join(p.prefix, dir)] = func() error {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_, err := p.openSubmodule(dir, commit, now.Done())
		return err
	}
}

func (p *project) openSubmodule(dir string, commit plumbing.Hash, waitUntil <-chan struct{}) (*project, error) {
	if p.depth >= maxSubmoduleDepth {
		return nil, fmt.Errorf("submodules nest deeper than %d levels", maxSubmoduleDepth)
	}
	wanted, err := p.describe(dir)
	if err != nil {
		return nil, err
	}
	wanted.commit, wanted.parent, wanted.untrusted = commit, p.origin, p.reading.untrusted
	repository, err := p.reading.modules.find(wanted, waitUntil)
	if err != nil {
		return nil, display.MaskError(err)
	}
	pinned, err := repository.store.commit(commit)
	if err != nil {
		return nil, repository.store.unreadable(commit, err)
	}
	return &project{
		store: chargedStore{repository.store, p.reading}, top: pinned.TreeHash, origin: repository.origin,
		reading: p.reading, prefix: path.Join(p.prefix, dir), depth: p.depth + 1,
	}, nil
}

// describe looks a submodule up in .gitmodules.
func (p *project) describe(dir string) (submodule, error) {
	errUnlisted := errors.New(".gitmodules does not say where it comes from; add it with `git submodule add`, or drop it with `git rm --cached`")
	file, err := p.fs().root.child(".gitmodules")
	if err != nil || !isFile(file.TreeEntry) {
		return submodule{}, errUnlisted
	}
	content, err := p.store.blob(file.Hash)
	if err != nil {
		return submodule{}, err
	}
	settings := config.New()
	if config.NewDecoder(bytes.NewReader(content)).Decode(settings) != nil {
		return submodule{}, errors.New(".gitmodules is not valid; `git submodule status` says why") // the cause may quote a password
	}
	for _, section := range slices.Backward(settings.Section("submodule").Subsections) {
		if path.Clean(section.Option("path")) == dir && section.Option("url") != "" {
			return submodule{name: section.Name, dir: dir, url: section.Option("url")}, nil
		}
	}
	return submodule{}, errUnlisted
}

// chargedStore counts a submodule's files against the budget of a merge.
type chargedStore struct {
	*store
	reading *reading
}

func (s chargedStore) blob(hash plumbing.Hash) ([]byte, error) {
	if err := s.reading.spend(0); err != nil {
		return nil, err
	}
	content, err := s.store.blob(hash)
	return content, cmp.Or(err, s.reading.spend(len(content)))
}
