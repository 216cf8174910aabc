package durable

import (
	"errors"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/filetree"
)

const (
	// littleBytes are written sooner than the smallest tree is gone through.
	littleBytes = 32 << 20
	// bytesPerFile are written in about the time that it takes to sync one file.
	bytesPerFile = 256 << 10
	// Syncs that overlap share a flush of the disk's cache. Each takes a thread, so few files get few.
	maxSyncs, filesPerSync = 16, 32
)

var errTooManyFiles = errors.New("too many files")

func flush(dir *os.File) error { return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd()))) }

// FlushAlone puts all below path on disk, file by file, and waits for no one else's data. It
// is not done if FlushFileSystem would be quicker, or if a file cannot be opened.
func FlushAlone(path string) (done bool, err error) {
	unwritten := unwrittenBytes()
	if unwritten < littleBytes {
		return false, nil
	}
	return flushFiles(path, int(unwritten/bytesPerFile))
}

// unwrittenBytes is the whole machine's, and 0 where that is not told.
func unwrittenBytes() uint64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	memory, err := proc.Meminfo()
	if err != nil || memory.DirtyBytes == nil || memory.WritebackBytes == nil {
		return 0
	}
	return *memory.DirtyBytes + *memory.WritebackBytes
}

func flushFiles(path string, atMost int) (done bool, err error) {
	// With every write begun first, one commit of the journal serves all the files.
	files := 0
	begun := eachFile(path, func(fd int) error {
		defer unix.Close(fd)
		files++
		if files > atMost {
			return errTooManyFiles
		}
		_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE) // Fsync does what this has not.
		return nil
	})
	if begun != nil {
		return false, nil //nolint:nilerr // the whole file system is flushed instead
	}
	var syncs errgroup.Group
	syncs.SetLimit(min(1+files/filesPerSync, maxSyncs))
	walked := eachFile(path, func(fd int) error {
		syncs.Go(func() error {
			defer unix.Close(fd)
			return os.NewSyscallError("fsync", unix.Fsync(fd))
		})
		return nil
	})
	err = syncs.Wait()
	return walked == nil || err != nil, err
}

// eachFile opens the directories and regular files, for take to close. All else is stored with its directory.
func eachFile(path string, take func(fd int) error) error {
	return filetree.Walk(path, func(e *filetree.Entry) error {
		if !e.IsDir() && e.Stat.Mode&unix.S_IFMT != unix.S_IFREG {
			return nil
		}
		fd, err := unix.Openat(e.Dir, e.Name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		return take(fd)
	}, nil)
}
