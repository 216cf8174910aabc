package durable

import (
	"errors"
	"os"
)

// Flush waits until all below path is on disk.
func Flush(path string) error {
	if done, err := FlushAlone(path); done {
		return err
	}
	return FlushFileSystem(path)
}

// FlushFileSystem waits until the file system that holds path is on disk. That walks no
// directory, so it takes one call whatever the number, shape and modes of the files.
func FlushFileSystem(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(flush(dir), dir.Close())
}
