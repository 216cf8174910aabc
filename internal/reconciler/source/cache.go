package source

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/gofrs/flock"
)

const (
	cacheFormat = "v1"
	cacheSlots  = 64
	// A damaged cache has its successor beside it, and later stands beside that.
	nextSuffix, formerSuffix = ".next", ".former"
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
			cache := newCache(dir)
			cache.lock = lock
			cache.removeLeftovers()
			if !cache.intact() {
				cache.store.damaged.Store(true)
				_ = errors.Join(cache.store.close(), os.RemoveAll(dir)) // the first fetch replaces it anyway
			}
			return cache, nil
		}
	}
	return nil, fmt.Errorf("%d processes already use %s", cacheSlots, base)
}

func newCache(dir string) *gitCache {
	return &gitCache{Repository: newRepository(newStore(dir, dir, true), origin{}), dir: dir}
}

func (c *gitCache) close() error {
	err := c.Close()
	c.removeLeftovers()
	return errors.Join(err, c.lock.Close())
}

func (c *gitCache) removeLeftovers() {
	_ = errors.Join(os.RemoveAll(c.dir+nextSuffix), os.RemoveAll(c.dir+formerSuffix)) // they only take room
}

// has reports whether the cache itself holds a commit, whatever the one that it replaced does.
func (c *gitCache) has(commit plumbing.Hash) bool {
	err := c.store.with(func(storage *filesystem.Storage) error {
		_, err := storage.EncodedObject(plumbing.CommitObject, commit)
		return err
	})
	return err == nil
}

func (c *gitCache) intact() bool {
	if _, _, err := c.Head(); err != nil {
		return false
	}
	c.removeDownloads()
	return c.verifyPacks() == nil
}

// renew fills a new cache and then puts it in this one's place, so that readers never find it empty.
// What only the old one has, such as the commits before a force-push, stays readable.
func (c *gitCache) renew(fill func(*gitCache) error) error {
	next := newCache(c.dir + nextSuffix)
	if err := errors.Join(os.RemoveAll(next.dir), os.MkdirAll(next.packDir(), 0o700)); err != nil {
		return fmt.Errorf("renewing the Git cache: %w", err)
	}
	if err := errors.Join(fill(next), next.store.close()); err != nil {
		return err
	}
	c.store.mu.Lock()
	defer c.store.mu.Unlock()
	_ = c.store.closeLocked() // its files are about to move
	c.store.former = c.dir + formerSuffix
	err := os.RemoveAll(c.store.former)
	if moveErr := os.Rename(c.dir, c.store.former); !errors.Is(moveErr, fs.ErrNotExist) {
		err = errors.Join(err, moveErr)
	}
	if err := errors.Join(err, os.Rename(next.dir, c.dir)); err != nil {
		return fmt.Errorf("renewing the Git cache: %w", err)
	}
	c.store.trees.Purge()
	c.store.damaged.Store(false)
	return nil
}

// setTip points HEAD at the tip, and its ref too, under each name that a clone gives it.
func (c *gitCache) setTip(ref plumbing.ReferenceName, tip plumbing.Hash) error {
	names := []plumbing.ReferenceName{plumbing.HEAD}
	if ref.Validate() == nil && ref.IsBranch() {
		names = append(names, ref, plumbing.NewRemoteReferenceName("origin", strings.TrimPrefix(ref.String(), "refs/heads/")))
	} else if ref.Validate() == nil && ref.IsTag() {
		names = append(names, ref)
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
