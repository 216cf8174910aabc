package inside

import (
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/slack"
)

const (
	// Name is the argv[0] of an init.
	Name = "axsync-sandbox-init"
	// SetupFD is its socket to the daemon, which sends a Blueprint's File and any cgroup.procs.
	SetupFD = 3
	// Built is the message that brings the sandbox's /proc and any sockets for its egress.
	Built = 'R'
	// Failed begins a message with the reason.
	Failed = 'F'
	// EgressPort is the one port that egress takes from the task. It is above the ephemeral range.
	EgressPort = 61953
)

func init() {
	if len(os.Args) == 0 || os.Args[0] != Name {
		return
	}
	err := becomeTask()
	_ = unix.Sendmsg(SetupFD, append([]byte{Failed}, err.Error()...), nil, nil, unix.MSG_NOSIGNAL)
	os.Exit(1)
}

// becomeTask builds the sandbox around this process and replaces it with the command.
// The daemon learns of success when the socket closes.
func becomeTask() error {
	// Capabilities and seccomp filters belong to a thread, so one thread drops them and executes.
	runtime.LockOSThread()
	unix.CloseOnExec(SetupFD)
	unix.Umask(0o022)
	plan, err := receiveBlueprint()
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
	if err := os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0); err != nil {
		return err
	}
	var sockets []int
	if plan.Egress {
		if sockets, err = egressSockets(); err != nil {
			return fmt.Errorf("listening for the gateway: %w", err)
		}
	}
	if err := buildRoot(plan); err != nil {
		return err
	}
	proc, err := unix.Open("/proc", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: "/proc", Err: err}
	}
	rights := unix.UnixRights(append([]int{proc}, sockets...)...)
	if err := unix.Sendmsg(SetupFD, []byte{Built}, rights, nil, unix.MSG_NOSIGNAL); err != nil {
		return os.NewSyscallError("sendmsg", err)
	}
	if err := confine(plan.Filter); err != nil {
		return err
	}
	return execute(plan)
}

// receiveBlueprint also joins the cgroup whose cgroup.procs comes with it.
func receiveBlueprint() (plan Blueprint, err error) {
	const mostFiles = 2
	control := make([]byte, unix.CmsgSpace(4*mostFiles))
	_, length, _, _, err := unix.Recvmsg(SetupFD, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return plan, os.NewSyscallError("recvmsg", err)
	}
	var files []int
	if headers, _ := unix.ParseSocketControlMessage(control[:length]); len(headers) == 1 {
		files, _ = unix.ParseUnixRights(&headers[0])
	}
	if len(files) == 0 {
		return plan, errors.New("the sandbox's description did not arrive")
	}
	for _, procs := range files[1:] {
		if _, err := unix.Write(procs, []byte("0")); err != nil {
			return plan, fmt.Errorf("joining the task's cgroup: %w", err)
		}
		_ = unix.Close(procs)
	}
	description := os.NewFile(uintptr(files[0]), "blueprint")
	defer description.Close()
	err = gob.NewDecoder(description).Decode(&plan)
	return plan, err
}

// egressSockets returns a TCP listener and a socket for DNS.
func egressSockets() (sockets []int, err error) {
	for _, kind := range []int{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
		fd, err := unix.Socket(unix.AF_INET, kind|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: EgressPort}); err != nil {
			return nil, err
		}
		sockets = append(sockets, fd)
	}
	return sockets, unix.Listen(sockets[0], math.MaxUint16) // the kernel lowers it to its own limit
}

func execute(plan Blueprint) error {
	if err := os.Chdir(plan.WorkingDir); err != nil {
		return err
	}
	for _, entry := range plan.Env {
		if path, found := strings.CutPrefix(entry, "PATH="); found {
			_ = os.Setenv("PATH", path) // fails only for a NUL, which exec reports
		}
	}
	if !plan.IsRunner {
		slack.Set(slack.Usual)
	}
	program, err := exec.LookPath(plan.Command[0])
	if err != nil {
		return err
	}
	return fmt.Errorf("executing %s: %w", program, unix.Exec(program, plan.Command, plan.Env))
}
