package setup

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/launch"
)

const (
	// rootMarks is on the root file system, and has a file for each command whose effects that has.
	rootMarks = "/tmp/.axsync-setup"
	// fileClockTick is above the step of the clock that stamps files.
	fileClockTick = 20 * time.Millisecond
)

// runAndWatch runs a command for the first time, and notes whether it changed the root file system.
func (j *Job) runAndWatch(ctx context.Context, command commandStep) error {
	began := time.Now()
	time.Sleep(fileClockTick)
	if err := j.runCommand(ctx, command); err != nil {
		return err
	}
	// One that deletes the store would delete the files that are set aside in it.
	if j.Store.IsIntact() && j.rootChangedSince(began) {
		j.progress.OnRoot = append(j.progress.OnRoot, command.key)
		j.markRoot(command)
	}
	return nil
}

// markRoot may fail, and the command is then repeated once too often.
func (j *Job) markRoot(command commandStep) {
	dir := filepath.Join(j.Root, rootMarks)
	_ = os.MkdirAll(dir, 0o755)
	_ = os.WriteFile(filepath.Join(dir, command.key), nil, 0o644)
}

func (j *Job) rootChangedSince(began time.Time) (changed bool) {
	var skipped []string
	for _, dir := range slices.Concat(systemDirs, []string{launch.DurableDir}) {
		skipped = append(skipped, filepath.Join(j.Root, dir))
	}
	_ = filepath.WalkDir(j.Root, func(path string, entry fs.DirEntry, _ error) error {
		var file unix.Stat_t
		isThere := entry != nil && unix.Lstat(path, &file) == nil
		if !isThere {
			return nil
		}
		if entry.IsDir() && (slices.Contains(skipped, path) || path != j.Root && isReadOnly(path)) {
			return fs.SkipDir
		}
		// A temporary file that is gone again has changed only its directory.
		isTemporary := entry.IsDir() && file.Mode&unix.S_ISVTX != 0
		changed = !isTemporary && time.Unix(file.Ctim.Unix()).After(began)
		if changed {
			return fs.SkipAll
		}
		return nil
	})
	return changed
}

func isReadOnly(dir string) bool {
	const readOnly = 1 // on Linux and macOS alike
	var mount unix.Statfs_t
	return unix.Statfs(dir, &mount) == nil && mount.Flags&readOnly != 0
}

// lostWithRoot lists the commands that changed a root file system, but not this one.
func (j *Job) lostWithRoot(commands []commandStep) []commandStep {
	return slices.DeleteFunc(slices.Clone(commands), func(command commandStep) bool {
		return !slices.Contains(j.progress.OnRoot, command.key) || exists(filepath.Join(j.Root, rootMarks, command.key))
	})
}

// repeatCommands runs commands again for their effects on the root. They work on a copy of the
// durable volume, which is thrown away. A failure does not stop the task: a line that worked
// on an empty Workspace may not on this one.
func (j *Job) repeatCommands(ctx context.Context, commands []commandStep) error {
	defer j.OnFilesSettled()
	if len(commands) == 0 {
		return nil
	}
	// The command does not wait for the copy to be deleted.
	defer func() { go j.Store.Sweep() }() //nolint:errcheck // what is left only takes space
	j.OnStep("setting the files aside, to repeat set-up commands")
	if err := j.setAside(); err != nil {
		j.OnNotRepeated(&StepError{"copying " + launch.DurableDir, err})
		return j.putBack()
	}
	for _, command := range commands {
		err := j.runCommand(ctx, command)
		if ctx.Err() != nil {
			return ctx.Err() // the command may still be writing, so the next boot puts the files back
		}
		if err != nil {
			j.OnNotRepeated(command.failed(err))
		} else {
			j.markRoot(command)
		}
	}
	return j.putBack()
}
