package setup

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/launch"
)

// outsideDir, in the store, mirrors the paths that are not on the durable volume.
const outsideDir = "outside"

var (
	systemDirs  = []string{"/proc", "/sys", "/dev", launch.RunnerDir, launch.TrustBundleDir}
	errReserved = errors.New("the sandbox needs this path for itself")
)

func within(dir, place string) bool {
	return place == dir || strings.HasPrefix(place, strings.TrimSuffix(dir, "/")+"/")
}

// stored returns where a path of the task really is.
func (j *Job) stored(place string) string {
	if within(launch.DurableDir, place) {
		return filepath.Join(j.Root, place)
	}
	return filepath.Join(j.Store.Path(outsideDir), place)
}

func (j *Job) checkPlaces(places []step) error {
	for _, place := range places {
		overlaps := func(dir string) bool { return within(dir, place.path) || within(place.path, dir) }
		if slices.ContainsFunc(systemDirs, overlaps) || within(path.Join(launch.DurableDir, launch.StoreName), place.path) {
			return place.failed(fmt.Errorf("%s: %w", place.path, errReserved))
		}
	}
	return nil
}

// keepPlaces links each path outside the durable volume to its mirror on it.
// The root file system is thrown away, so every boot does this.
func (j *Job) keepPlaces(places []step) error {
	kept := map[string]bool{launch.DurableDir: true}
	for _, place := range byPath(places) {
		covered := false
		for dir := place.path; dir != "/" && !covered; dir = path.Dir(dir) {
			covered = kept[dir]
		}
		if covered {
			continue
		}
		if err := j.keep(place); err != nil {
			return place.failed(fmt.Errorf("cannot link %s to the durable volume (a path under %s needs no link): %w",
				place.path, launch.DurableDir, err))
		}
		kept[place.path], j.linked = true, append(j.linked, place.path)
	}
	return nil
}

func (j *Job) keep(place step) error {
	link, mirror := filepath.Join(j.Root, place.path), j.stored(place.path)
	dir := mirror
	if place.isFile {
		dir = filepath.Dir(mirror)
	}
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.MkdirAll(filepath.Dir(link), 0o755)); err != nil {
		return err
	}
	if target, _ := os.Readlink(link); target == mirror {
		return nil
	}
	if err := unix.Access(filepath.Dir(link), unix.W_OK); err != nil {
		return err
	}
	if info, err := os.Stat(link); err == nil && info.IsDir() {
		if place.isFile {
			return syscall.EISDIR
		}
		seed := func() error { return copyMissing(link, mirror, j.Store.Path("copy.tmp")) }
		if err := j.once(seed, digest("image", j.Spec.Image, place.path)); err != nil {
			return err
		}
	}
	if err := moveAside(link); err != nil {
		return err
	}
	return os.Symlink(mirror, link)
}

// moveAside frees a path without deleting what is there, which on a root that was
// kept across a suspend may be the agent's.
func moveAside(place string) error {
	if !exists(place) {
		return nil
	}
	aside, err := os.MkdirTemp(filepath.Dir(place), ".axsync-replaced-")
	if err != nil {
		return err
	}
	err = os.Rename(place, filepath.Join(aside, filepath.Base(place)))
	if errors.Is(err, syscall.EXDEV) {
		// An overlay refuses to rename a directory of the image, and the image still has it.
		return filetree.Remove(place)
	}
	return err
}
