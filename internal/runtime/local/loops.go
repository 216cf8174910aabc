package local

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// ErrFollowed is Down's error while a loop uses the runtime, which would start it again.
var ErrFollowed = errors.New("a loop uses the embedded runtime")

func (h Home) loopsDir() string { return h.path("loops") }

// Follow makes Down refuse, with the loop's name, until leave is called or this process ends.
// The name is that of an empty, locked file, so it needs no state store and no free block.
func (h Home) Follow(loop string) (leave func(), err error) {
	if err := os.MkdirAll(h.loopsDir(), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(h.loopsDir(), url.PathEscape(loop)))
	if err := lock.RLock(); err != nil {
		return nil, err
	}
	return func() {
		if lock.RLocked() {
			_ = os.Remove(lock.Path())
			_ = lock.Close()
		}
	}, nil
}

// checkUnfollowed also clears away what killed loops left.
func (h Home) checkUnfollowed() error {
	entries, err := os.ReadDir(h.loopsDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var loops []string
	for _, entry := range entries {
		lock := flock.New(filepath.Join(h.loopsDir(), entry.Name()), flock.SetFlag(os.O_RDONLY))
		free, err := lock.TryLock()
		if !free && err == nil {
			name, _ := url.PathUnescape(entry.Name())
			loops = append(loops, name)
		}
		// A young file may be about to be locked.
		if info, err := entry.Info(); free && err == nil && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(lock.Path())
		}
		_ = lock.Close()
	}
	if len(loops) > 0 {
		return fmt.Errorf("%w, and would start it again: %s; stop that first", ErrFollowed, strings.Join(loops, ", "))
	}
	return nil
}
