package inside

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

var (
	devices     = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}
	deviceLinks = map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/ptmx": "pts/ptmx",
		"/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
	}
	readOnlyProc = []string{"bus", "fs", "irq", "sys", "sysrq-trigger"}
	coveredProc  = []string{
		"acpi", "asound", "cmdline", "interrupts", "kallsyms", "kcore", "key-users", "keys",
		"latency_stats", "sched_debug", "scsi", "timer_list",
	}
)

// buildRoot leaves this process in the sandbox's file system, with the host's out of reach.
func buildRoot(plan Blueprint) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	var system hostSystem
	if err := system.take(plan.System, plan.Hidden); err != nil {
		return err
	}
	grafts, err := takeGrafts(plan.Mounts)
	if err != nil {
		return err
	}
	if err := enterRoot(plan); err != nil {
		return err
	}
	if err := system.show(); err != nil {
		return err
	}
	if err := furnish(plan); err != nil {
		return err
	}
	for _, g := range grafts {
		if err := g.attach(); err != nil {
			return err
		}
	}
	return maskProc()
}

// takeGrafts puts /proc last: until then, no link in an image leads to our descriptors.
func takeGrafts(mounts []Mount) ([]graft, error) {
	var grafts []graft
	for _, path := range devices {
		g, err := takeGraft(path, path, device)
		if err != nil {
			return nil, err
		}
		grafts = append(grafts, g)
	}
	for _, mount := range mounts {
		attributes := uint64(writable)
		if mount.ReadOnly {
			attributes = readOnly
		}
		g, err := takeGraft(mount.HostDir, mount.Path, attributes)
		if err != nil {
			return nil, err
		}
		grafts = append(grafts, g)
	}
	proc, err := newProc()
	return append(grafts, proc), err
}

func enterRoot(plan Blueprint) error {
	if err := os.Chdir(plan.Scratch); err != nil {
		return err
	}
	if err := mountRoot(plan.ImageRoot); err != nil {
		return err
	}
	if err := os.Chdir("root"); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("letting go of the host's root: %w", err)
	}
	return os.Chdir("/")
}

// mountRoot mounts the writable root at "root" in the working directory.
func mountRoot(imageRoot string) error {
	if err := os.Mkdir("root", 0o755); err != nil {
		return err
	}
	if imageRoot == "" {
		g, err := takeGraft("root", "root", writable)
		if err != nil {
			return err
		}
		return g.attach()
	}
	// Fixed relative names keep commas and colons in the host's paths out of the options.
	if err := errors.Join(os.Symlink(imageRoot, "lower"), os.Mkdir("upper", 0o755), os.Mkdir("work", 0o755)); err != nil {
		return err
	}
	err := MountNew("overlay", "root", unix.MS_NODEV, "lowerdir=lower,upperdir=upper,workdir=work,userxattr,volatile")
	if err != nil {
		return fmt.Errorf("%w (images need the runtime's home on a local file system that is not itself an overlay)", err)
	}
	return nil
}

// furnish adds what every sandbox has, whatever its image.
func furnish(plan Blueprint) error {
	// An image must not choose, by a link, where these are mounted.
	for _, dir := range []string{"/proc", "/dev", "/sys"} {
		if os.Mkdir(dir, 0o755) == nil {
			continue
		}
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
			return err
		}
	}
	for _, dir := range []string{"/tmp", "/var/tmp", "/root", plan.WorkingDir} {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	err := errors.Join(
		os.Chmod("/tmp", 0o777|fs.ModeSticky),
		replaceFile("/etc/hostname", plan.Hostname+"\n"),
		replaceFile("/etc/hosts", "127.0.0.1 localhost "+plan.Hostname+"\n::1 ip6-localhost\n"),
		MountNew("tmpfs", "/sys", unix.MS_NOEXEC|unix.MS_NODEV, "mode=755,size=256k"),
		MountNew("tmpfs", "/dev", unix.MS_NOEXEC, "mode=755,size=64k"),
		MountNew("tmpfs", "/dev/shm", unix.MS_NODEV, "mode=1777,size=256m"),
		MountNew("devpts", "/dev/pts", unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=0620,max=256"),
	)
	for path, text := range plan.Files {
		err = errors.Join(err, replaceFile(path, text))
	}
	return errors.Join(err, makeLinks(plan.Links), makeLinks(deviceLinks), plan.Account.settle())
}

func makeLinks(targets map[string]string) error {
	for path, target := range targets {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.Symlink(target, path)); err != nil {
			return err
		}
	}
	return nil
}

func maskProc() error {
	for _, name := range readOnlyProc {
		if err := BindReadOnly("/proc/"+name, "/proc/"+name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range coveredProc {
		if err := cover("/proc/" + name); err != nil {
			return err
		}
	}
	return nil
}
