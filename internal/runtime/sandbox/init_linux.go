package sandbox

import (
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// blueprint is a Spec with everything resolved to the host's paths, as an init needs it.
type blueprint struct {
	Hostname string
	// Scratch is an empty directory for the writable root.
	Scratch string
	// ImageRoot is empty for the host's system directories.
	ImageRoot string
	// System is what a sandbox with no ImageRoot shows of the host.
	System  []Mount
	Account account
	// Files are written in any sandbox, by path.
	Files map[string]string
	// Hidden are directories that stay out of sight even below a system directory.
	Hidden     []string
	Mounts     []Mount
	Command    []string
	Env        []string
	WorkingDir string
	Egress     bool
	// FakesOwners has the ownerCalls succeed.
	FakesOwners bool
}

// becomeTask builds the sandbox around this process and replaces it with the command.
// The daemon learns of success when setup closes.
func becomeTask(setup *net.UnixConn) error {
	// Capabilities and seccomp filters belong to a thread, so one thread drops them and executes.
	runtime.LockOSThread()
	unix.Umask(0o022)
	plan, err := receiveBlueprint(setup)
	if err != nil {
		return err
	}
	// This comes after the move to the task's cgroup, which so becomes the root that programs expect.
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Sethostname([]byte(plan.Hostname)); err != nil {
		return fmt.Errorf("setting the host name %q: %w", plan.Hostname, err)
	}
	// With no user namespace of its own, a task has no way to regain a capability.
	if err := writeSysctl("user.max_user_namespaces", "0"); err != nil {
		return err
	}
	sockets, err := buildNetwork(plan.Egress)
	if err != nil {
		return err
	}
	if err := buildRoot(plan); err != nil {
		return err
	}
	proc, err := os.Open("/proc")
	if err != nil {
		return err
	}
	if err := send(setup, message{kind: msgReady, files: append([]*os.File{proc}, sockets...)}); err != nil {
		return err
	}
	if err := confine(plan.FakesOwners); err != nil {
		return err
	}
	return execute(plan)
}

// receiveBlueprint also joins the cgroup whose cgroup.procs comes with it.
func receiveBlueprint(setup *net.UnixConn) (plan blueprint, err error) {
	start, err := receive(setup)
	if err != nil {
		return plan, err
	}
	defer closeAll(start.files...)
	if len(start.files) == 0 {
		return plan, errors.New("the sandbox's description did not arrive")
	}
	for _, procs := range start.files[1:] {
		if _, err := procs.WriteString("0"); err != nil {
			return plan, fmt.Errorf("joining the task's cgroup: %w", err)
		}
	}
	err = gob.NewDecoder(start.files[0]).Decode(&plan)
	return plan, err
}

// file holds the blueprint in memory, since an environment can be larger than a message.
func (b blueprint) file() (*os.File, error) {
	fd, err := unix.MemfdCreate("blueprint", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "blueprint")
	if err = gob.NewEncoder(file).Encode(b); err == nil {
		_, err = file.Seek(0, 0)
	}
	if err != nil {
		closeAll(file)
		return nil, err
	}
	return file, nil
}

func execute(plan blueprint) error {
	if err := os.Chdir(plan.WorkingDir); err != nil {
		return err
	}
	for _, entry := range plan.Env {
		if path, found := strings.CutPrefix(entry, "PATH="); found {
			_ = os.Setenv("PATH", path) // fails only for a NUL, which exec reports
		}
	}
	program, err := exec.LookPath(plan.Command[0])
	if err != nil {
		return err
	}
	return fmt.Errorf("executing %s: %w", program, unix.Exec(program, plan.Command, plan.Env))
}
