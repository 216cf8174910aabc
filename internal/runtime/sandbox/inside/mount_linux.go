package inside

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
	// A device can be written through a read-only mount, but its mode and owner cannot.
	device = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_RDONLY
)

// graft is a mount that is not attached yet. Grafts are taken while the host's paths are in
// sight and attached once they are not, so no link in an image can point one at the host.
type graft struct {
	tree int
	path string
}

func takeGraft(source, path string, attributes uint64) (graft, error) {
	fd, err := unix.OpenTree(unix.AT_FDCWD, source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return graft{}, &os.PathError{Op: "mounting", Path: source, Err: err}
	}
	settings := &unix.MountAttr{Attr_set: attributes, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, settings); err != nil {
		_ = unix.Close(fd)
		return graft{}, &os.PathError{Op: "restricting", Path: source, Err: err}
	}
	return graft{fd, path}, nil
}

// newProc must be called while another /proc is in sight, or the kernel refuses.
func newProc() (graft, error) {
	context, err := unix.Fsopen("proc", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return graft{}, fmt.Errorf("making /proc: %w", err)
	}
	defer unix.Close(context)
	if err := unix.FsconfigCreate(context); err != nil {
		return graft{}, fmt.Errorf("making /proc: %w", err)
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, writable|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return graft{}, fmt.Errorf("making /proc: %w", err)
	}
	return graft{fd, "/proc"}, nil
}

func (g graft) attach() error {
	defer unix.Close(g.tree)
	if err := g.makeMountPoint(); err != nil {
		return err
	}
	const flags = unix.MOVE_MOUNT_F_EMPTY_PATH | unix.MOVE_MOUNT_T_SYMLINKS
	if err := unix.MoveMount(g.tree, "", unix.AT_FDCWD, g.path, flags); err != nil {
		return &os.PathError{Op: "mounting at", Path: g.path, Err: err}
	}
	return nil
}

func (g graft) makeMountPoint() error {
	if unix.Access(g.path, unix.F_OK) == nil {
		return nil
	}
	var source unix.Stat_t
	if err := unix.Fstat(g.tree, &source); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	if source.Mode&unix.S_IFMT == unix.S_IFDIR {
		return makeDir(g.path)
	}
	return replaceFile(g.path, "")
}

// makeDir is os.MkdirAll with one call in the usual case.
func makeDir(path string) error {
	if unix.Mkdir(path, 0o755) == nil {
		return nil
	}
	return os.MkdirAll(path, 0o755)
}

func replaceFile(path, text string) error {
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	fd, err := unix.Open(path, flags, 0o644)
	if err != nil {
		if err := errors.Join(makeDir(filepath.Dir(path)), os.RemoveAll(path)); err != nil {
			return err
		}
		if fd, err = unix.Open(path, flags, 0o644); err != nil {
			return &os.PathError{Op: "open", Path: path, Err: err}
		}
	}
	if text == "" {
		return unix.Close(fd)
	}
	file := os.NewFile(uintptr(fd), path)
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// BindReadOnly shows source at path.
func BindReadOnly(source, path string) error {
	g, err := takeGraft(source, path, readOnly)
	if err != nil {
		return err
	}
	return g.attach()
}

// MountNew mounts a new file system at path.
func MountNew(filesystem, path string, flags uintptr, options string) error {
	if err := makeDir(path); err != nil {
		return err
	}
	if err := unix.Mount(filesystem, path, filesystem, flags|unix.MS_NOSUID, options); err != nil {
		return &os.PathError{Op: "mounting " + filesystem + " at", Path: path, Err: err}
	}
	return nil
}

// cover puts something empty over path, if there is anything at path.
func cover(path string) error {
	info, err := os.Stat(path)
	switch {
	case os.IsNotExist(err):
		return nil
	case err != nil:
		return err
	case info.IsDir():
		return MountNew("tmpfs", path, unix.MS_RDONLY|unix.MS_NODEV, "mode=755")
	}
	g, err := takeGraft("/dev/null", path, device)
	if err != nil {
		return err
	}
	return g.attach()
}
