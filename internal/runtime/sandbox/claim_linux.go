package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
	"github.com/axsync/axsync/launch"
)

// claim is what a sandbox takes up on the host.
type claim struct {
	scratch string
	// limits is the sandbox's cgroup, or what its memoryWatch writes, or empty.
	limits   string
	isCgroup bool
}

// take returns the files for the init: its blueprint and any cgroup.procs.
func (c *claim) take(plan inside.Blueprint, spec Spec, parent cgroups) ([]*os.File, error) {
	c.scratch = plan.Scratch
	if err := errors.Join(filetree.Remove(c.scratch), os.MkdirAll(c.scratch, 0o700)); err != nil {
		return nil, err
	}
	procs, err := c.limit(spec, parent)
	if err != nil {
		return nil, fmt.Errorf("setting the task's limits: %w", err)
	}
	if c.limits != "" {
		plan.Mounts = append(plan.Mounts, inside.Mount{Path: launch.LimitsDir, HostDir: c.limits, ReadOnly: true})
	}
	description, err := plan.File()
	files := append([]*os.File{description}, procs...)
	if err = errors.Join(err, giveToTasks(c.scratch)); err != nil {
		closeAll(files...)
		return nil, err
	}
	return files, nil
}

func (c *claim) limit(spec Spec, parent cgroups) (procs []*os.File, err error) {
	switch {
	case parent.dir != "":
		if c.limits, err = os.MkdirTemp(parent.dir, "task-"); err != nil {
			return nil, err
		}
		c.isCgroup = true
		file, err := parent.limit(c.limits, spec)
		return []*os.File{file}, err
	case spec.MemoryBytes > 0:
		c.limits = filepath.Join(c.scratch, "limits")
		return nil, prepareMemoryWatch(c.limits, spec.MemoryBytes)
	}
	return nil, nil
}

func (c *claim) release() error {
	err := filetree.Remove(c.scratch)
	if c.isCgroup {
		// systemd removes a scope whole once its processes are gone.
		if gone := os.Remove(c.limits); !errors.Is(gone, fs.ErrNotExist) {
			err = errors.Join(err, gone)
		}
	}
	return err
}
