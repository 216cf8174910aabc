package source

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	objectCacheSize = 8 * cache.MiByte
	largeObjectSize = 1 << 20 // above this go-git streams an object instead of holding it
	treeCacheSize   = 256
	commitCacheSize = 16 // one pass asks for the same few commits a dozen times
)

// store makes go-git's storage safe for concurrent use, and for a repository that git repacks meanwhile.
type store struct {
	gitDir, commonDir string // they differ in a linked worktree
	exclusive         bool   // no other process writes here
	trees             *lru.Cache[plumbing.Hash, *tree]
	commits           *lru.Cache[plumbing.Hash, *object.Commit]
	partial           bool        // a partial clone, for which git fetches objects as it needs them
	damaged           atomic.Bool // a tree or blob could not be read

	mu       sync.Mutex
	former   string                // a damaged cache that this one replaced, which is the last resort
	storages []*filesystem.Storage // the repository's own, then its alternates; opened on demand
}

func newStore(gitDir, commonDir string, exclusive bool) *store {
	trees, _ := lru.New[plumbing.Hash, *tree](treeCacheSize) // fails only for a size below one
	commits, _ := lru.New[plumbing.Hash, *object.Commit](commitCacheSize)
	return &store{commits: commits, gitDir: gitDir, commonDir: commonDir, exclusive: exclusive, trees: trees}
}

func (s *store) openLocked() {
	if s.storages != nil {
		return
	}
	objects := cache.NewObjectLRU(objectCacheSize)
	options := filesystem.Options{ExclusiveAccess: s.exclusive, KeepDescriptors: true, LargeObjectThreshold: largeObjectSize}
	own := osfs.New(s.commonDir)
	if s.gitDir != s.commonDir {
		own = dotgit.NewRepositoryFilesystem(osfs.New(s.gitDir), own)
	}
	s.storages = append(s.storages, filesystem.NewStorageWithOptions(own, objects, options))
	// go-git would load an alternate's index anew for every object.
	objectsDir := filepath.Join(s.commonDir, "objects")
	alternates, _ := os.ReadFile(filepath.Join(objectsDir, "info", "alternates")) // usually absent
	for line := range strings.Lines(string(alternates)) {
		dir := filepath.Dir(resolvePath(objectsDir, line))
		s.storages = append(s.storages, filesystem.NewStorageWithOptions(osfs.New(dir), objects, options))
	}
	if s.former != "" {
		s.storages = append(s.storages, filesystem.NewStorageWithOptions(osfs.New(s.former), cache.NewObjectLRU(objectCacheSize), options))
	}
}

func (s *store) closeLocked() (err error) {
	for _, storage := range s.storages {
		err = errors.Join(err, storage.Close())
	}
	s.storages = nil
	s.commits.Purge()
	return err
}

// close releases the open packs. The next use looks at the disk afresh.
func (s *store) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closeLocked()
}

// with runs use on the repository's own storage.
func (s *store) with(use func(*filesystem.Storage) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.openLocked()
	return use(s.storages[0])
}

// find runs read on each storage until one has the object.
func (s *store) find(read func(*filesystem.Storage) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.findLocked(read)
	if err != nil && !s.exclusive {
		_ = s.closeLocked() // git may have added or replaced packs since they were listed
		err = s.findLocked(read)
	}
	return err
}

func (s *store) findLocked(read func(*filesystem.Storage) error) (err error) {
	s.openLocked()
	for i, storage := range s.storages {
		err = read(storage)
		if err != nil && i > 0 && s.former != "" {
			return plumbing.ErrObjectNotFound // its damage is known, and calls for no second renewal
		}
		if !errors.Is(err, plumbing.ErrObjectNotFound) {
			break
		}
	}
	return err
}

func (s *store) decode(kind plumbing.ObjectType, hash plumbing.Hash, decode func(plumbing.EncodedObject) error) error {
	return s.find(func(storage *filesystem.Storage) error {
		encoded, err := storage.EncodedObject(kind, hash)
		if err != nil {
			return err
		}
		return decode(encoded)
	})
}

// unreadable hides the cause's type: a missing pack must never pass for a file that was deleted.
func (s *store) unreadable(hash plumbing.Hash, cause error) error {
	if cause == nil {
		return nil
	}
	s.damaged.Store(true)
	if s.partial {
		return fmt.Errorf("%s is a partial clone that lacks object %s, and axsync fetches nothing into it; clone without --filter, or give --repo its URL", s.commonDir, hash)
	}
	return fmt.Errorf("cannot read Git object %s in %s: %s", hash, s.commonDir, cause.Error())
}

// commit returns what others may hold too, so it must not be edited.
func (s *store) commit(hash plumbing.Hash) (*object.Commit, error) {
	if commit, isCached := s.commits.Get(hash); isCached {
		return commit, nil
	}
	commit := &object.Commit{}
	err := s.decode(plumbing.CommitObject, hash, commit.Decode)
	if err == nil {
		s.commits.Add(hash, commit)
	}
	return commit, err
}

func (s *store) blobSize(hash plumbing.Hash) (size int64, err error) {
	err = s.find(func(storage *filesystem.Storage) (err error) {
		size, err = storage.EncodedObjectSize(hash)
		return err
	})
	return size, s.unreadable(hash, err)
}

func (s *store) blob(hash plumbing.Hash) ([]byte, error) {
	var content []byte
	var size int64
	err := s.decode(plumbing.BlobObject, hash, func(encoded plumbing.EncodedObject) error {
		size = encoded.Size()
		if size > maxFileSize {
			return nil
		}
		reader, err := encoded.Reader()
		if err != nil {
			return err
		}
		defer reader.Close()
		content = make([]byte, size)
		_, err = io.ReadFull(reader, content)
		return err
	})
	if size > maxFileSize {
		return nil, errTooLarge
	}
	return content, s.unreadable(hash, err)
}

// resolvePath reads a path as Git writes it into a file: on a line, and perhaps relative to base.
func resolvePath(base, line string) string {
	path := strings.TrimSpace(line)
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}
