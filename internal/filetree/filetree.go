// Package filetree goes through directories that a task wrote. They may be nested deeper than
// a path can name or a process can hold open, so only one is open at a time. No link is followed.
package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Entry is a name in an open directory.
type Entry struct {
	Dir  int
	Name string
	Stat unix.Stat_t
}

// IsDir is false for a link to a directory.
func (e *Entry) IsDir() bool { return e.Stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// level is a directory that a walk has entered.
type level struct {
	entry  Entry
	unseen []string
}

type walker struct {
	enter, leave func(*Entry) error
	open         *os.File
	levels       []level
}

// Walk calls enter for path and for everything below it, and leave for each directory after
// its content. enter may return fs.SkipDir. What does not exist, or no longer does, is passed over.
func Walk(path string, enter, leave func(*Entry) error) error {
	path = filepath.Clean(path)
	parent, err := os.OpenFile(filepath.Dir(path), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	w := walker{enter: enter, leave: leave, open: parent, levels: []level{{unseen: []string{filepath.Base(path)}}}}
	defer func() { _ = w.open.Close() }()
	if err := unix.Fstat(int(parent.Fd()), &w.levels[0].entry.Stat); err != nil {
		return err
	}
	if err := w.run(); err != nil {
		return fmt.Errorf("in %s: %w", path, err)
	}
	return nil
}

func (w *walker) run() error {
	for {
		var err error
		switch current := &w.levels[len(w.levels)-1]; {
		case len(current.unseen) > 0:
			name := current.unseen[0]
			current.unseen = current.unseen[1:]
			err = w.visit(name)
		case len(w.levels) > 1:
			err = w.ascend()
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (w *walker) visit(name string) error {
	entry := Entry{Dir: int(w.open.Fd()), Name: name}
	err := unix.Fstatat(entry.Dir, name, &entry.Stat, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		err = w.enter(&entry)
	}
	if err == nil && entry.IsDir() {
		err = w.move(name)
	}
	switch {
	case errors.Is(err, fs.SkipDir), errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil || !entry.IsDir():
		return err
	}
	names, err := w.open.Readdirnames(-1)
	w.levels = append(w.levels, level{entry, names})
	return err
}

func (w *walker) ascend() error {
	left := w.levels[len(w.levels)-1].entry
	w.levels = w.levels[:len(w.levels)-1]
	if err := w.move(".."); err != nil {
		return err
	}
	left.Dir = int(w.open.Fd())
	var found unix.Stat_t
	if err := unix.Fstat(left.Dir, &found); err != nil {
		return err
	}
	if expected := w.levels[len(w.levels)-1].entry.Stat; found.Dev != expected.Dev || found.Ino != expected.Ino {
		return errors.New("a directory was moved while it was read")
	}
	if w.leave == nil {
		return nil
	}
	return w.leave(&left)
}

func (w *walker) move(name string) error {
	fd, err := unix.Openat(int(w.open.Fd()), name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = w.open.Close()
	w.open = os.NewFile(uintptr(fd), name)
	return nil
}

// Remove is os.RemoveAll for any depth and any modes.
func Remove(path string) error {
	return Walk(path, func(e *Entry) error {
		switch {
		case !e.IsDir():
			return unix.Unlinkat(e.Dir, e.Name, 0)
		case e.Stat.Mode&0o700 != 0o700:
			return unix.Fchmodat(e.Dir, e.Name, 0o700, 0)
		}
		return nil
	}, func(e *Entry) error { return unix.Unlinkat(e.Dir, e.Name, unix.AT_REMOVEDIR) })
}

// DiskUse is the room that a tree takes. It leaves out what is closed or in motion.
func DiskUse(path string) (bytes int64) {
	const blockBytes = 512
	linked := map[uint64]bool{}
	_ = Walk(path, func(e *Entry) error {
		if !linked[e.Stat.Ino] {
			bytes += e.Stat.Blocks * blockBytes
		}
		switch {
		case e.IsDir() && unix.Faccessat(e.Dir, e.Name, unix.R_OK|unix.X_OK, 0) != nil:
			return fs.SkipDir
		case !e.IsDir() && e.Stat.Nlink > 1:
			linked[e.Stat.Ino] = true
		}
		return nil
	}, nil)
	return bytes
}
