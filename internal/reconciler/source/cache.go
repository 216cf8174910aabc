package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/gofrs/flock"
)

const (
	cacheFormat = "v1"
	cacheSlots  = 64
)

// gitCache is a bare repository that one process at a time fetches into. It records no URL.
type gitCache struct {
	*Repository
	dir  string
	lock *flock.Flock
}

// openCache takes the first slot for the URL that no other process holds.
func openCache(base, url string) (*gitCache, error) {
	if base == "" {
		home, err := os.UserCacheDir()
		if err != nil {
			return nil, err
		}
		base = filepath.Join(home, "axsync", "git")
	}
	key := sha256.Sum256([]byte(url))
	base, err := filepath.Abs(filepath.Join(base, fmt.Sprintf("%s-%x", cacheFormat, key[:16])))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(base, 0o700); err != nil {
		return nil, err
	}
	for slot := range cacheSlots {
		dir := filepath.Join(base, fmt.Sprintf("%d.git", slot))
		lock := flock.New(dir + ".lock")
		if locked, err := lock.TryLock(); err != nil {
			return nil, err
		} else if locked {
			cache := &gitCache{&Repository{newStore(dir, dir, true)}, dir, lock}
			cache.store.damaged.Store(!cache.intact())
			return cache, nil
		}
	}
	return nil, fmt.Errorf("%d processes already use %s", cacheSlots, base)
}

func (c *gitCache) intact() bool {
	if _, _, err := c.Head(); err != nil {
		return false
	}
	c.removeDownloads()
	return c.verifyPacks() == nil
}

// empty throws everything away, so that the next fetch starts from nothing.
func (c *gitCache) empty() error {
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	_ = c.store.closeLocked() // its files are about to go
	if err := errors.Join(os.RemoveAll(c.dir), os.MkdirAll(c.packDir(), 0o700)); err != nil {
		return fmt.Errorf("emptying the Git cache: %w", err)
	}
	c.store.trees.Purge()
	c.store.damaged.Store(false)
	return nil
}

// setTip points HEAD at the tip, and the branch too under both of the names that a clone gives it.
func (c *gitCache) setTip(branch string, tip plumbing.Hash) error {
	names := []plumbing.ReferenceName{plumbing.HEAD}
	if local := plumbing.NewBranchReferenceName(branch); local.Validate() == nil {
		names = append(names, local, plumbing.NewRemoteReferenceName("origin", branch))
	}
	for _, name := range names {
		if current, err := c.reference(name); err == nil && current == tip {
			continue
		}
		err := c.store.with(func(storage *filesystem.Storage) error {
			return storage.SetReference(plumbing.NewHashReference(name, tip))
		})
		if err != nil {
			c.store.damaged.Store(true)
			return fmt.Errorf("writing to the Git cache: %w", err)
		}
	}
	return nil
}
