package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/axsync/axsync/internal/display"
)

const maxSubmoduleRemotes = 1000

// submodule is one commit that a project asks for.
type submodule struct {
	name, dir, url string
	commit         plumbing.Hash
	parent         origin
	untrusted      bool
}

// submodules finds the repositories of submodules. It fetches one only when a reader enters it,
// so a submodule that the fleet leaves out costs nothing.
type submodules struct {
	// fetching is nil for a work tree, whose submodules are the user's to fetch.
	fetching *fetching

	mu      sync.Mutex
	local   map[string]*Repository
	remotes map[string]*moduleRemote
}

// fetching is what a Git lends to its submodules.
type fetching struct {
	options GitOptions
	home    *transport.Endpoint
	// arrived is called after each fetch that succeeds.
	arrived func()

	lifetime context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// moduleRemote is a submodule's server and its cache.
type moduleRemote struct {
	url    string
	mirror *mirror
	// busy is held for a fetch.
	busy sync.Mutex
	// The mutex of submodules guards the rest. sound says that no damage has been reported since the last fetch.
	sound    bool
	underWay map[plumbing.Hash]chan struct{}
	failures map[plumbing.Hash]error
}

// find returns a repository that holds the submodule's commit.
func (s *submodules) find(wanted submodule, waitUntil <-chan struct{}) (*Repository, error) {
	for _, gitDir := range wanted.checkouts() {
		if repository, err := s.openLocal(gitDir, wanted.commit); err == nil {
			return repository, nil
		}
	}
	if s.fetching == nil {
		return nil, fmt.Errorf("commit %.7s is not here; run `git submodule update --init --recursive`", wanted.commit)
	}
	endpoint, err := wanted.parent.resolve(wanted.url)
	switch {
	case err != nil:
		return nil, err
	case endpoint.Protocol == "file" && wanted.untrusted:
		return nil, errUntrusted
	case endpoint.Protocol == "file":
		return s.openLocal(endpoint.Path, wanted.commit)
	}
	remote, err := s.remote(endpoint, wanted.untrusted)
	if err != nil {
		return nil, err
	}
	cache := remote.mirror.cache
	switch {
	case !cache.store.damaged.Load() && cache.has(wanted.commit):
		return cache.Repository, nil
	case wanted.untrusted:
		return nil, errUntrusted
	}
	return cache.Repository, s.await(remote, wanted.commit, waitUntil)
}

var errUntrusted = errors.New("it is not fetched for a fork; push the change to a branch of this repository")

// checkouts lists where Git may have cloned the submodule already.
func (m submodule) checkouts() (paths []string) {
	if filepath.IsLocal(m.name) {
		for _, gitDir := range m.parent.gitDirs {
			paths = append(paths, filepath.Join(gitDir, "modules", m.name))
		}
	}
	if m.parent.workTree != "" {
		paths = append(paths, filepath.Join(m.parent.workTree, m.dir))
	}
	return paths
}

func (s *submodules) openLocal(path string, commit plumbing.Hash) (*Repository, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.local[path] == nil {
		repository, err := openPath(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		s.local[path] = repository
	}
	if _, err := s.local[path].store.commit(commit); err != nil {
		return nil, fmt.Errorf("%s has no commit %.7s", path, commit)
	}
	return s.local[path], nil
}

func (s *submodules) remote(endpoint *transport.Endpoint, untrusted bool) (*moduleRemote, error) {
	url := display.Redact(endpoint.String())
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.remotes[url] != nil:
		return s.remotes[url], nil
	case untrusted:
		return nil, errUntrusted
	case len(s.remotes) >= maxSubmoduleRemotes:
		return nil, fmt.Errorf("submodules come from more than %d repositories", maxSubmoduleRemotes)
	case s.fetching.lifetime.Err() != nil:
		return nil, s.fetching.lifetime.Err()
	}
	mirror, err := openMirror(endpoint, s.fetching.home, s.fetching.options)
	if err != nil {
		return nil, err
	}
	s.remotes[url] = &moduleRemote{
		url: url, mirror: mirror, sound: !mirror.cache.store.damaged.Load(),
		underWay: map[plumbing.Hash]chan struct{}{}, failures: map[plumbing.Hash]error{},
	}
	return s.remotes[url], nil
}

// await fetches a commit. Once that has failed, it gives the last failure at once and tries
// again in the background, so that a server that is down holds up no later revision.
func (s *submodules) await(remote *moduleRemote, commit plumbing.Hash, waitUntil <-chan struct{}) error {
	done, err := s.start(remote, commit)
	if err != nil {
		return err
	}
	select {
	case <-done:
		s.mu.Lock()
		defer s.mu.Unlock()
		return remote.failures[commit]
	case <-waitUntil:
		return fmt.Errorf("%s is still being fetched", remote.url)
	}
}

func (s *submodules) start(remote *moduleRemote, commit plumbing.Hash) (done chan struct{}, lastFailure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.fetching.lifetime.Err(); err != nil {
		return nil, err
	}
	if remote.underWay[commit] == nil {
		remote.underWay[commit] = make(chan struct{})
		s.fetching.running.Go(func() { s.fetch(remote, commit) })
	}
	return remote.underWay[commit], remote.failures[commit]
}

func (s *submodules) fetch(remote *moduleRemote, commit plumbing.Hash) {
	remote.busy.Lock()
	_, err := remote.mirror.update(s.fetching.lifetime, func(offer *packp.AdvRefs) (choice, error) { return pinned(offer, commit), nil })
	remote.busy.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	close(remote.underWay[commit])
	delete(remote.underWay, commit)
	if err != nil {
		remote.failures[commit] = fmt.Errorf("%s: %w", remote.url, err)
		return
	}
	delete(remote.failures, commit)
	remote.sound = true
	s.fetching.arrived()
}

// pinned asks for a commit by itself where the server allows that, and else for every branch and tag.
func pinned(offer *packp.AdvRefs, commit plumbing.Hash) choice {
	tips := map[plumbing.Hash]bool{}
	for name, hash := range offer.References {
		if ref := plumbing.ReferenceName(name); ref.IsBranch() || ref.IsTag() {
			tips[hash] = true
		}
	}
	if tips[commit] || offer.Capabilities.Supports(capability.AllowReachableSHA1InWant) {
		return choice{commit: commit, wants: []plumbing.Hash{commit}}
	}
	return choice{commit: commit, wants: slices.Collect(maps.Keys(tips))}
}

// takeDamage reports whether a reader has found a cache damaged since the last call.
// The next reader to enter that submodule has it renewed.
func (s *submodules) takeDamage() (found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, remote := range s.remotes {
		if remote.sound && remote.mirror.cache.store.damaged.Load() {
			remote.sound, found = false, true
		}
	}
	return found
}

func (s *submodules) close() (err error) {
	if s.fetching != nil {
		s.mu.Lock()
		s.fetching.stop()
		s.mu.Unlock()
		s.fetching.running.Wait()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, repository := range s.local {
		err = errors.Join(err, repository.store.close())
	}
	for _, remote := range s.remotes {
		err = errors.Join(err, remote.mirror.cache.close())
	}
	return err
}
