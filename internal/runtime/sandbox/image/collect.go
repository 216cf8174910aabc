package image

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/axsync/axsync/internal/filetree"
)

// Hold keeps an image, stored or not, from being collected until release is called.
func (s *Store) Hold(reference string) (release func()) {
	name := dirName(reference)
	s.holding.Lock()
	defer s.holding.Unlock()
	s.holds[name]++
	return func() {
		s.holding.Lock()
		defer s.holding.Unlock()
		s.holds[name]--
		if s.holds[name] == 0 {
			delete(s.holds, name)
		}
	}
}

func dirName(reference string) string {
	_, digest, _ := strings.Cut(reference, "@")
	return strings.Replace(digest, ":", "-", 1)
}

// Collect removes every image that is neither held nor among the references.
func (s *Store) Collect(references []string) error {
	kept := map[string]bool{partialDir: true}
	for _, reference := range references {
		kept[dirName(reference)] = true
	}
	stored, err := os.ReadDir(s.dir)
	for _, entry := range stored {
		if !kept[entry.Name()] {
			err = errors.Join(err, s.remove(entry.Name()))
		}
	}
	return err
}

// remove renames first, so that no task ever gets half an image.
func (s *Store) remove(name string) error {
	aside := filepath.Join(s.dir, partialDir, name)
	if moved, err := s.moveUnlessHeld(name, aside); !moved {
		return err
	}
	s.logger.Info("removing an image that no task uses", "digest", name)
	return filetree.Remove(aside)
}

func (s *Store) moveUnlessHeld(name, to string) (moved bool, err error) {
	s.holding.Lock()
	defer s.holding.Unlock()
	if s.holds[name] > 0 {
		return false, nil
	}
	err = os.Rename(filepath.Join(s.dir, name), to)
	return err == nil, err
}
