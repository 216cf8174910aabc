package inside

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// hostSystem carries the host's system directories into a sandbox.
type hostSystem struct {
	grafts []graft
	hidden []string
}

func (s *hostSystem) take(mounts []Mount, hidden []string) error {
	for _, mount := range mounts {
		g, err := takeGraft(mount.HostDir, mount.Path, readOnly)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return err
		}
		s.grafts = append(s.grafts, g)
	}
	if len(s.grafts) == 0 {
		return nil
	}
	for _, dir := range hidden {
		// What this process cannot resolve, the task cannot reach.
		if resolved, err := filepath.EvalSymlinks(dir); err == nil && s.contains(resolved) {
			s.hidden = append(s.hidden, resolved)
		}
	}
	return nil
}

func (s *hostSystem) contains(path string) bool {
	for _, g := range s.grafts {
		if strings.HasPrefix(path, g.path+"/") {
			return true
		}
	}
	return false
}

func (s *hostSystem) show() error {
	if len(s.grafts) == 0 {
		return nil
	}
	// Most of the files that a start makes are mount points here, and a disk is slow to make them.
	if err := MountNew("tmpfs", "/etc", unix.MS_NODEV, "mode=755,size=256m"); err != nil {
		return err
	}
	for _, g := range s.grafts {
		if err := g.attach(); err != nil {
			return err
		}
	}
	for _, dir := range s.hidden {
		if err := cover(dir); err != nil {
			return err
		}
	}
	return nil
}
