package setup

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/durable"
)

const (
	// replacedDir, in the store, holds each mirror that a rescue took the place of.
	replacedDir = "replaced"
	// supersededDir holds an earlier rescue's copy until the next is in its place.
	supersededDir = "rescue.old"
)

// Rescue copies to the durable volume what the task put in the place of a link, as `sed -i`
// does. It is for after Run, and copies only what has changed since its last call.
func (j *Job) Rescue() (err error) {
	for _, place := range j.linked {
		if failure := j.rescue(place); failure != nil {
			err = errors.Join(err, fmt.Errorf("keeping %s: %w", place, failure))
		}
	}
	return err
}

func (j *Job) rescue(place string) error {
	source, mirror, whole := filepath.Join(j.Root, place), j.stored(place), j.Store.Path("rescue.tmp")
	info, _ := os.Lstat(source)
	if info == nil || !info.IsDir() && !info.Mode().IsRegular() {
		return nil
	}
	state := stateOf(source)
	earlier, copiedBefore := j.rescued[place]
	if state == earlier {
		return nil
	}
	if err := errors.Join(filetree.Remove(whole), os.MkdirAll(filepath.Dir(mirror), 0o755)); err != nil {
		return err
	}
	var err error
	if info.IsDir() {
		err = errors.Join(os.Mkdir(whole, 0o755), copyMissing(source, whole, j.Store.Path("copy.tmp")))
	} else {
		err = copyFile(source, whole, info.Mode().Perm())
	}
	if err == nil {
		err = j.Store.Flush()
	}
	if err == nil && (info.IsDir() || isDir(mirror)) {
		err = j.retire(mirror, copiedBefore)
	}
	if err == nil {
		err = os.Rename(whole, mirror)
	}
	if err != nil {
		return err
	}
	j.rescued[place] = state
	return filetree.Remove(j.Store.Path(supersededDir))
}

// stateOf differs after any change to a tree.
func stateOf(root string) string {
	sum := sha256.New()
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		var file unix.Stat_t
		if unix.Lstat(path, &file) == nil {
			fmt.Fprintln(sum, path, file.Ino, file.Size, file.Ctim)
		}
		return nil
	})
	return string(sum.Sum(nil))
}

// retire keeps a mirror that is no copy of ours, since the task may have only moved the link.
func (j *Job) retire(mirror string, isCopy bool) error {
	if !exists(mirror) {
		return nil
	}
	if superseded := j.Store.Path(supersededDir); isCopy {
		return errors.Join(filetree.Remove(superseded), os.Rename(mirror, superseded))
	}
	if err := durable.MakeOwnDir(j.Store.Path(replacedDir)); err != nil {
		return err
	}
	aside, err := os.MkdirTemp(j.Store.Path(replacedDir), "")
	if err != nil {
		return err
	}
	return os.Rename(mirror, filepath.Join(aside, filepath.Base(mirror)))
}
