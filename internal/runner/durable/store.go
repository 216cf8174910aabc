// Package durable keeps the runner's own files on the task's durable volume.
//
// The agent can write there too, so nothing found there is trusted to be what was left.
package durable

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/launch"
)

const (
	formatVersion  = 1
	maxRecordBytes = 16 << 20
	ignoreName     = ".gitignore"
	ignoreAll      = "*\n"
)

// Store is the directory of the runner's files.
type Store struct{ dir string }

type record[T any] struct {
	FormatVersion int `json:"formatVersion"`
	Value         T   `json:"value"`
}

// Open creates or repairs the store on the volume.
func Open(volume string) (Store, error) {
	store := Store{filepath.Join(volume, launch.StoreName)}
	if err := store.repair(); err != nil {
		return store, err
	}
	entries, err := os.ReadDir(store.dir)
	for _, entry := range entries {
		unlock(store.Path(entry.Name()))
	}
	store.reserve()
	return store, err
}

// Find returns the store of a volume that no task is using, for reading only.
func Find(volume string) (Store, bool) {
	store := Store{filepath.Join(volume, launch.StoreName)}
	info, err := os.Lstat(store.dir)
	return store, err == nil && info.IsDir()
}

// Path returns where an entry of the store is.
func (s Store) Path(name string) string { return filepath.Join(s.dir, name) }

func (s Store) repair() error {
	err := MakeOwnDir(s.dir)
	if errors.Is(err, fs.ErrPermission) {
		unlock(s.volume())
		err = MakeOwnDir(s.dir)
	}
	if err != nil {
		return err
	}
	s.guard()
	ignore := s.Path(ignoreName)
	if text, err := ReadRegular(ignore, len(ignoreAll)); err == nil && string(text) == ignoreAll {
		return nil
	}
	return Overwrite(ignore, []byte(ignoreAll))
}

// IsIntact is false when the store has been deleted since it was last written.
func (s Store) IsIntact() bool {
	_, err := os.Lstat(s.Path(reserveName))
	return err == nil
}

// Load reads a record. One that is missing or damaged gives the zero value; one from
// a later release is an error, since ignoring it could repeat finished work.
func Load[T any](s Store, name string) (T, error) {
	var none T
	var header record[json.RawMessage]
	text, err := ReadRegular(s.Path(name), maxRecordBytes)
	parsed := err == nil && json.Unmarshal(text, &header) == nil
	if parsed && header.FormatVersion > formatVersion {
		return none, fmt.Errorf("%s/%s has format %d, and this release reads format %d",
			launch.StoreName, name, header.FormatVersion, formatVersion)
	}
	var value T
	if parsed && header.FormatVersion == formatVersion && json.Unmarshal(header.Value, &value) == nil {
		return value, nil
	}
	return none, nil
}

// Save replaces a record, whole and on disk by the time it returns.
func Save[T any](s Store, name string, value T) error {
	text, err := json.Marshal(record[T]{formatVersion, value})
	if err != nil {
		return err
	}
	if err := errors.Join(s.repair(), removeUnless(s.Path(name), fs.FileMode.IsRegular)); err != nil {
		return err
	}
	if err := WriteSynced(s.Path(name), text); !IsFull(err) {
		return err
	}
	return s.saveInReserve(name, text)
}

// Jot writes a record that outlives this process, but perhaps not a crash of the machine.
// It waits for no disk.
func Jot[T any](s Store, name string, value T) error {
	text, err := json.Marshal(record[T]{formatVersion, value})
	if err != nil {
		return err
	}
	draft := s.Path(name + ".tmp")
	if err := cmp.Or(s.repair(), Overwrite(draft, text)); err != nil {
		return err
	}
	return os.Rename(draft, s.Path(name))
}

// Mark saves a record that vouches for other files, once everything on the volume is on disk.
func Mark[T any](s Store, name string, value T) error {
	if err := s.Flush(); err != nil {
		return err
	}
	return Save(s, name, value)
}

// Flush waits until everything on the volume is on disk.
func (s Store) Flush() error {
	err := Flush(s.volume())
	if errors.Is(err, fs.ErrPermission) {
		unlock(s.volume())
		err = Flush(s.volume())
	}
	return err
}

func (s Store) volume() string { return filepath.Dir(s.dir) }

// WriteSynced replaces a file atomically, keeping its permissions, and waits for the disk.
func WriteSynced(path string, content []byte) error {
	parent := filepath.Dir(path)
	if err := renameio.WriteFile(path, content, 0o644, renameio.WithTempDir(parent)); err != nil {
		return err
	}
	return SyncDir(parent)
}

// SyncDir waits until the names in a directory are on disk.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Overwrite puts a file that every boot can make again in the place of whatever is at path.
func Overwrite(path string, content []byte) error {
	if err := filetree.Remove(path); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}

// MakeOwnDir makes path a real directory, in the place of anything else.
func MakeOwnDir(path string) error {
	if err := removeUnless(path, fs.FileMode.IsDir); err != nil {
		return err
	}
	unlock(path)
	return os.MkdirAll(path, 0o755)
}

// ReadRegular reads a regular file of at most limit bytes. It follows no link and waits on no FIFO.
func ReadRegular(path string, limit int) ([]byte, error) {
	file, _, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	return content, err
}

// OpenRegular is ReadRegular for a file of any size.
func OpenRegular(path string) (file *os.File, size int64, err error) {
	return openRegular(path, os.O_RDONLY)
}

func openRegular(path string, flags int) (file *os.File, size int64, err error) {
	file, err = os.OpenFile(path, flags|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o644)
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil, 0, errors.Join(fmt.Errorf("%s is not a regular file", path), err, file.Close())
	}
	return file, info.Size(), nil
}

func removeUnless(path string, wanted func(fs.FileMode) bool) error {
	if info, err := os.Lstat(path); err == nil && !wanted(info.Mode()) {
		return filetree.Remove(path)
	}
	return nil
}
