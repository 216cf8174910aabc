package sandbox

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxCopyDepth bounds the descriptors that a copy holds, two for each level.
const maxCopyDepth = 1000

// copying keeps one copy from seeing, or restoring, a mode that another has lifted.
var copying sync.Mutex

// CopyInto copies the directory source, which a stopped task wrote, into the directory parent.
// It follows no link, and keeps modes, times, holes and hard links. Sockets, extended
// attributes and set-ID bits are left out.
func CopyInto(parent, source string) error {
	copying.Lock()
	defer copying.Unlock()
	from, err := os.OpenRoot(filepath.Dir(source))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(parent)
	if err != nil {
		return err
	}
	defer to.Close()
	c := copier{top: to, firstNames: map[uint64]string{}}
	return c.copy(copyEntry{from: from, to: to, name: filepath.Base(source)})
}

type copier struct {
	top *os.Root
	// firstNames holds, by inode, where a file of several names was copied to.
	firstNames map[uint64]string
}

// copyEntry is one name in a directory and in that directory's copy, which is at dir below the top.
type copyEntry struct {
	from, to  *os.Root
	dir, name string
	depth     int
}

func (e copyEntry) path() string { return filepath.Join(e.dir, e.name) }

func (c copier) copy(e copyEntry) error {
	info, err := e.from.Lstat(e.name)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	switch info.Mode().Type() {
	case fs.ModeDir:
		err = e.withRights(info.Mode(), 0o500, func() error { return c.copyDir(e) })
	case 0:
		// A link fails below a directory that is closed to its owner, and a copy does as well.
		if first, seen := c.firstNames[stat.Ino]; seen && c.top.Link(first, e.path()) == nil {
			return nil
		}
		if stat.Nlink > 1 {
			c.firstNames[stat.Ino] = e.path()
		}
		err = e.withRights(info.Mode(), 0o400, func() error { return e.copyFile(info.Size()) })
	case fs.ModeSymlink:
		err = e.copyLink()
	case fs.ModeNamedPipe:
		err = e.makeFIFO()
	default:
		return nil
	}
	if err != nil || info.Mode().Type() == fs.ModeSymlink {
		return err
	}
	return errors.Join(e.to.Chtimes(e.name, time.Time{}, info.ModTime()), e.to.Chmod(e.name, info.Mode()&^(fs.ModeSetuid|fs.ModeSetgid)))
}

// withRights lends the owner the rights that read needs.
func (e copyEntry) withRights(mode, needed fs.FileMode, read func() error) error {
	if mode&needed == needed {
		return read()
	}
	if err := e.from.Chmod(e.name, mode|needed); err != nil {
		return err
	}
	return errors.Join(read(), e.from.Chmod(e.name, mode))
}

func (c copier) copyDir(e copyEntry) error {
	if e.depth > maxCopyDepth {
		return fmt.Errorf("directories are nested more than %d deep", maxCopyDepth)
	}
	if err := e.to.Mkdir(e.name, 0o700); err != nil {
		return err
	}
	from, err := e.from.OpenRoot(e.name)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := e.to.OpenRoot(e.name)
	if err != nil {
		return err
	}
	defer to.Close()
	entries, err := fs.ReadDir(from.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := c.copy(copyEntry{from, to, e.path(), entry.Name(), e.depth + 1}); err != nil {
			return err
		}
	}
	return nil
}

func (e copyEntry) copyFile(size int64) error {
	source, err := e.from.Open(e.name)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := e.to.OpenFile(e.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(copyData(target, source), target.Truncate(size), target.Close())
}

// copyData skips holes, of which a task can make terabytes at no cost.
func copyData(target, source *os.File) error {
	for end := int64(0); ; {
		start, err := source.Seek(end, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			return nil
		}
		if err == nil {
			end, err = source.Seek(start, unix.SEEK_HOLE)
		}
		for _, file := range []*os.File{source, target} {
			if err == nil {
				_, err = file.Seek(start, io.SeekStart)
			}
		}
		if err == nil {
			_, err = io.CopyN(target, source, end-start)
		}
		if err != nil {
			return err
		}
	}
}

func (e copyEntry) copyLink() error {
	target, err := e.from.Readlink(e.name)
	if err != nil {
		return err
	}
	return e.to.Symlink(target, e.name)
}

func (e copyEntry) makeFIFO() error {
	dir, err := e.to.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Mkfifoat(int(dir.Fd()), e.name, 0o600)
}
