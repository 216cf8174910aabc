package setup

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/launch"
)

// In the store, the task's own files are in asideDir only while a copy stands in their place,
// and in movingDir on their way there and back. So a kill at any point loses none.
const (
	asideDir  = "aside"
	movingDir = "aside.moving"
)

// taskFiles lists what belongs to the task in dir, which is the volume or laid out as that is.
func taskFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		if name == launch.StoreName {
			name = filepath.Join(name, outsideDir)
		}
		if exists(filepath.Join(dir, name)) {
			names = append(names, name)
		}
	}
	return names, err
}

func moveTaskFiles(from, to string) error {
	names, err := taskFiles(from)
	for _, name := range names {
		err = errors.Join(err, os.Rename(filepath.Join(from, name), filepath.Join(to, name)))
	}
	return err
}

// setAside moves the task's files into the store, and leaves a copy in their place.
func (j *Job) setAside() error {
	volume, moving, aside := j.stored(launch.DurableDir), j.Store.Path(movingDir), j.Store.Path(asideDir)
	if !hasRoomForCopy(volume) {
		return errors.New("a copy would take more than half of the disk's free space")
	}
	if err := os.MkdirAll(filepath.Join(moving, launch.StoreName), 0o755); err != nil {
		return err
	}
	if err := moveTaskFiles(volume, moving); err != nil {
		return err
	}
	if err := os.Rename(moving, aside); err != nil {
		return err
	}
	return copyMissing(aside, volume, j.Store.Path("copy.tmp"))
}

func hasRoomForCopy(dir string) bool {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return true // the copy will tell
	}
	var size uint64
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil {
			size += uint64(info.Size())
		}
		return nil
	})
	return size <= disk.Bavail*uint64(disk.Bsize)/2
}

// putBack undoes as much of setAside as any boot has done.
func (j *Job) putBack() error {
	volume, moving, aside := j.stored(launch.DurableDir), j.Store.Path(movingDir), j.Store.Path(asideDir)
	if isDir(aside) {
		copies, err := taskFiles(volume)
		for _, name := range copies {
			err = errors.Join(err, j.Store.Drop(filepath.Join(volume, name)))
		}
		if err != nil {
			return err
		}
		if err := os.Rename(aside, moving); err != nil {
			return err
		}
	}
	if !isDir(moving) {
		return nil
	}
	if err := moveTaskFiles(moving, volume); err != nil {
		return err
	}
	return filetree.Remove(moving)
}
