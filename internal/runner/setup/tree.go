package setup

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/axsync/axsync/internal/filetree"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// addMissing calls add for each entry of from that to lacks, and descends where both have a directory.
func addMissing(from, to string, add func(from, to string, entry fs.DirEntry) error) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		if !exists(target) {
			err = add(source, target, entry)
		}
		if err == nil && entry.IsDir() && isDir(source) && isDir(target) {
			err = addMissing(source, target, add)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func moveMissing(from, to string) error {
	return addMissing(from, to, func(from, to string, _ fs.DirEntry) error { return os.Rename(from, to) })
}

// copyMissing passes each file through scratch, so that a kill leaves no half of one.
func copyMissing(from, to, scratch string) error {
	return addMissing(from, to, func(from, to string, entry fs.DirEntry) error {
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case info.IsDir():
			return os.Mkdir(to, info.Mode().Perm()|0o700)
		case info.Mode().IsRegular():
			if err := copyFile(from, scratch, info.Mode().Perm()); err != nil {
				return err
			}
			return os.Rename(scratch, to)
		case info.Mode()&fs.ModeSymlink != 0:
			target, err := os.Readlink(from)
			if err != nil {
				return err
			}
			return os.Symlink(target, to)
		}
		return nil
	})
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := filetree.Remove(to); err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
