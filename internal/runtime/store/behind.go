package store

import (
	"errors"
	"os"
	"path/filepath"
)

// One empty file beside the database has one of these endings. Renaming it takes no free
// space, so it can say that the database is behind when nothing else can be written.
const (
	levelSuffix  = ".level"
	behindSuffix = ".behind"
)

func (s *Store) openMark() error {
	if _, err := os.Lstat(s.db.Path() + behindSuffix); err == nil {
		s.lost = true
		return nil
	}
	return os.WriteFile(s.db.Path()+levelSuffix, nil, 0o600)
}

func (s *Store) renameMark(from, to string) error {
	if err := os.Rename(s.db.Path()+from, s.db.Path()+to); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(s.db.Path()))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Promise is Sync for a change that is confirmed even if it cannot be written. If the process
// ends before it is, the next one learns of that through Amends.
func (s *Store) Promise() error {
	if s.Sync() == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failure == nil || s.promised {
		return nil
	}
	err := s.renameMark(levelSuffix, behindSuffix)
	s.promised = err == nil
	return err
}

// Amends calls amend if the last process ended with a promise open, and stores its changes.
func (s *Store) Amends(amend func()) error {
	if !s.lost {
		return nil
	}
	amend()
	if err := s.Sync(); err != nil {
		return err
	}
	return s.renameMark(behindSuffix, levelSuffix)
}
