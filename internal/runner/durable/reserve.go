package durable

import (
	"errors"
	"os"
	"syscall"
)

const (
	reserveName = "reserve"
	// reserveBytes is one block, which is what the record that it replaces gives back.
	reserveBytes = 4096
)

// IsFull reports whether err comes from a disk or a quota with no room.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// IsFull reports whether the volume has no block left.
func (s Store) IsFull() bool {
	var disk syscall.Statfs_t
	return syscall.Statfs(s.volume(), &disk) == nil && disk.Blocks > 0 && disk.Bavail == 0
}

// reserve sets room aside for a record, if there is any.
func (s Store) reserve() {
	if text, _ := ReadRegular(s.Path(reserveName), reserveBytes); len(text) != reserveBytes {
		_ = Overwrite(s.Path(reserveName), make([]byte, reserveBytes))
	}
}

// saveInReserve writes over the reserve, so that no other writer can take its room first.
func (s Store) saveInReserve(name string, text []byte) error {
	file, _, err := openRegular(s.Path(reserveName), os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Truncate(int64(len(text))), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(s.Path(reserveName), s.Path(name)); err != nil {
		return err
	}
	s.reserve()
	return SyncDir(s.dir)
}
