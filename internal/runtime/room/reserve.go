// Package room keeps space on the runtime's disk for its own records, and finds the task
// that uses up the rest.
package room

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	maxReserveBytes = 64 << 20
	// pieces are many, so that giving some up frees inodes too.
	pieces = 32
	// inodeBytes is what an inode counts for, so that one figure covers both ways of being full.
	inodeBytes = 4096
)

// reserve is a directory of files that only take up space.
type reserve struct {
	dir string
	// size is a sixteenth of a small disk.
	size int64
}

func openReserve(home string) (reserve, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(home, &disk); err != nil {
		return reserve{}, os.NewSyscallError("statfs", err)
	}
	return reserve{filepath.Join(home, "reserve"), min(maxReserveBytes, int64(disk.Blocks*uint64(disk.Bsize))/16)}, nil
}

// free is what a task could still write.
func (r reserve) free() (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(r.dir), &disk); err != nil {
		return 0, os.NewSyscallError("statfs", err)
	}
	free := int64(disk.Bavail * uint64(disk.Bsize))
	if disk.Files > 0 {
		free = min(free, int64(min(disk.Ffree, 1<<40))*inodeBytes)
	}
	return free, nil
}

func (r reserve) piece(i int) string { return filepath.Join(r.dir, strconv.Itoa(i)) }

// fill makes the pieces that are missing.
func (r reserve) fill() error {
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	for i := range pieces {
		if info, err := os.Stat(r.piece(i)); err == nil && info.Size() == r.size/pieces {
			continue
		}
		file, err := os.Create(r.piece(i))
		if err != nil {
			return err
		}
		if err := errors.Join(allocate(file, r.size/pieces), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// release gives up half of what is left, since the disk may fill up again.
func (r reserve) release() {
	left, _ := os.ReadDir(r.dir)
	for _, piece := range left[len(left)/2:] {
		_ = os.Remove(filepath.Join(r.dir, piece.Name()))
	}
}

// MakeForStart lets a runtime start in a home whose disk is full.
func MakeForStart(home string) error {
	r, err := openReserve(home)
	if err != nil {
		return err
	}
	free, err := r.free()
	if err == nil && free < r.size/8 {
		r.release()
	}
	return err
}
