package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveAll removes what a task wrote, whatever modes it left, and follows no link.
func RemoveAll(dir string) error {
	err := os.RemoveAll(dir)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := unlock(parent, filepath.Base(dir)); err != nil {
		return err
	}
	return os.RemoveAll(dir)
}

// unlock gives the owner every right to a directory and to those below it.
func unlock(parent *os.Root, name string) error {
	return walk(parent, name, func(dir *os.Root, name string, info fs.FileInfo) error {
		if !info.IsDir() {
			return nil
		}
		return dir.Chmod(name, 0o700)
	})
}

// walk visits name and then everything below it. It goes by descriptors, since a task can
// nest directories deeper than a path can name.
func walk(parent *os.Root, name string, visit func(dir *os.Root, name string, info fs.FileInfo) error) error {
	info, err := parent.Lstat(name)
	if err != nil {
		return err
	}
	if err := visit(parent, name, info); err != nil || !info.IsDir() {
		return err
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := walk(dir, entry.Name(), visit); err != nil {
			return err
		}
	}
	return nil
}
