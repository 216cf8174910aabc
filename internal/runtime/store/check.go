package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// ErrDamaged means that the file cannot be read to its end.
var ErrDamaged = errors.New("is damaged")

// Exists is false for a file that Open would begin anew.
func Exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() > 0
}

// Check reads every page of the file, if there is one. bbolt meets damage with a panic, and
// does so in a goroutine of its own once it opens a file for writing.
func Check(path string) (err error) {
	if !Exists(path) {
		return nil
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s %w: a page cannot be read", path, ErrDamaged)
		}
	}()
	db, err := bolt.Open(path, 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if _, isSystem := errors.AsType[*fs.PathError](err); isSystem || errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("opening %s: %w", path, err)
	}
	if err == nil {
		defer db.Close()
		err = db.View(readPages)
	}
	if err != nil {
		return fmt.Errorf("%s %w: %w", path, ErrDamaged, err)
	}
	return nil
}

func readPages(tx *bolt.Tx) error {
	info, err := os.Stat(tx.DB().Path())
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return fmt.Errorf("it has %d of its %d bytes", info.Size(), tx.Size())
	}
	return tx.ForEach(func(_ []byte, bucket *bolt.Bucket) error {
		return bucket.ForEach(func(_, value []byte) error {
			crc32.ChecksumIEEE(value) // only to touch it
			return nil
		})
	})
}
