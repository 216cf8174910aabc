package durable

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/axsync/axsync/internal/filetree"
)

const discardedDir = "discarded"

// Discard moves everything on the volume aside, but for some entries of the store. It is quick; Sweep does the deleting.
func (s Store) Discard(keep ...string) error {
	unlock(s.volume())
	kept := []string{s.dir, s.Path(discardedDir), s.Path(reserveName), s.Path(ignoreName)}
	for _, name := range keep {
		kept = append(kept, s.Path(name))
	}
	for _, dir := range []string{s.volume(), s.dir} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			if slices.Contains(kept, path) {
				continue
			}
			if err := s.Drop(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// Drop takes one tree out of the way, for Sweep to delete.
func (s Store) Drop(path string) error {
	err := s.moveAside(path)
	if IsFull(err) {
		return filetree.Remove(path)
	}
	return err
}

func (s Store) moveAside(path string) error {
	if err := MakeOwnDir(s.Path(discardedDir)); err != nil {
		return err
	}
	aside, err := os.MkdirTemp(s.Path(discardedDir), "")
	if err != nil {
		return err
	}
	unlock(path)
	return os.Rename(path, filepath.Join(aside, filepath.Base(path)))
}

// Sweep deletes what Discard moved.
func (s Store) Sweep() error { return filetree.Remove(s.Path(discardedDir)) }

// unlock gives the owner back the rights that the agent took, as Go does in its module cache.
// Its failure shows in the next step.
func unlock(path string) {
	info, err := os.Lstat(path)
	if err != nil {
		return
	}
	rights := map[fs.FileMode]fs.FileMode{fs.ModeDir: 0o700, 0: 0o600}[info.Mode().Type()]
	if info.Mode()&rights != rights {
		_ = os.Chmod(path, info.Mode()|rights)
	}
}
