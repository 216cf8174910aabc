package sandbox

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
)

const handlerPoll = 20 * time.Millisecond

// setupCapabilities are what an init needs, and would lose at its start if its user is not root.
var setupCapabilities = []uintptr{
	unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_SETPCAP,
	unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID, unix.CAP_MKNOD,
}

type supervisor struct {
	runnerDir string
	// ids counts the users that this namespace has, and also its groups.
	ids     int
	network *os.File
}

// supervise starts sandboxes until the daemon's end of control closes.
func supervise(control *net.UnixConn) error {
	// A service manager signals every process at once, and the daemon needs time to stop tasks.
	signal.Notify(make(chan os.Signal, 1), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	s := &supervisor{runnerDir: os.Args[1]}
	if err := s.prepare(); err != nil {
		return err
	}
	if err := send(control, message{kind: msgReady}); err != nil {
		return err
	}
	for {
		request, err := receive(control)
		if err != nil {
			return err
		}
		if len(request.files) != 3 {
			closeAll(request.files...)
			continue
		}
		go s.serve(request.text, request.files[0], request.files[1], request.files[2])
	}
}

func (s *supervisor) prepare() (err error) {
	// Descriptors that the daemon's own parent left open must not reach a task.
	if err := unix.CloseRange(inheritedFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return os.NewSyscallError("close_range", err)
	}
	if err := inside.MountNew("proc", "/proc", unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return err
	}
	// Inits run from a read-only mount, so /proc/self/exe gives a task no way to write the binary.
	if s.runnerDir != "" {
		if err := inside.BindReadOnly(s.runnerDir, s.runnerDir); err != nil {
			return err
		}
	}
	if s.ids, err = countIDs(); err != nil {
		return err
	}
	s.network, err = os.Open("/proc/self/ns/net")
	return err
}

func countIDs() (count int, err error) {
	text, err := os.ReadFile("/proc/self/uid_map")
	for line := range strings.Lines(string(text)) {
		var inside, outside, size int
		if _, err := fmt.Sscan(line, &inside, &outside, &size); err != nil {
			return 0, fmt.Errorf("uid_map: %w", err)
		}
		count += size
	}
	return count, err
}

// serve runs one sandbox, as the uid and gid in owner, and says on its line how it ended.
func (s *supervisor) serve(owner string, lineFile, setup, stderr *os.File) {
	line, err := unixConn(lineFile)
	if err != nil {
		closeAll(setup, stderr)
		return
	}
	defer line.Close()
	_ = send(line, message{kind: msgEnded, text: s.run(owner, line, setup, stderr)})
}

func (s *supervisor) run(owner string, line *net.UnixConn, setup, stderr *os.File) (ending string) {
	var uid, gid int
	_, _ = fmt.Sscan(owner, &uid, &gid) // the daemon wrote it
	cmd := &exec.Cmd{
		Path: filepath.Join(s.runnerDir, runnerName), Args: []string{inside.Name}, Env: []string{"GOMAXPROCS=1", "GOGC=off"},
		Stderr: stderr, ExtraFiles: []*os.File{setup},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
				unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
			Setsid: true, UidMappings: mapIDs(uid, s.ids), GidMappings: mapIDs(gid, s.ids), AmbientCaps: setupCapabilities,
		},
	}
	err := cmd.Start()
	closeAll(setup, stderr)
	if err != nil {
		return err.Error()
	}
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Kill()
	} else {
		go s.obey(line, cmd.Process, network)
	}
	// The kernel reports the end of a PID 1 only when its namespace is empty.
	_ = cmd.Wait()
	return cmd.ProcessState.String()
}

func (s *supervisor) obey(line *net.UnixConn, process *os.Process, network *os.File) {
	defer network.Close()
	for {
		request, err := receive(line)
		switch {
		case err != nil || request.kind == msgKill:
			_ = process.Kill()
			return
		case request.kind == msgTerminate:
			go terminate(process)
		case request.kind == msgSignalAll:
			signalNamespace(process, request.text)
			_ = send(line, message{kind: msgSignalAll})
		case request.kind == msgSocket:
			_ = send(line, s.socketIn(network))
		case request.kind == msgNetwork:
			reply := message{kind: msgNetwork}
			if err := s.within(network, func() error { return buildNetwork(request.text != "") }); err != nil {
				reply.text = err.Error()
			}
			_ = send(line, reply)
		}
	}
}

// terminate repeats SIGTERM for a PID 1 that was still starting: the kernel drops a signal
// for which a PID 1 has no handler.
func terminate(process *os.Process) {
	heard := handlesTerm(process.Pid)
	if process.Signal(unix.SIGTERM) != nil || heard {
		return
	}
	for !handlesTerm(process.Pid) && process.Signal(syscall.Signal(0)) == nil {
		time.Sleep(handlerPoll)
	}
	_ = process.Signal(unix.SIGTERM)
}

func handlesTerm(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nSigCgt:\t")
	mask, _, _ := strings.Cut(rest, "\n")
	caught, _ := strconv.ParseUint(mask, 16, 64)
	return caught&(1<<(unix.SIGTERM-1)) != 0
}

// socketIn makes a TCP socket, which stays in the namespace where it was made.
func (s *supervisor) socketIn(network *os.File) message {
	var fd int
	err := s.within(network, func() (err error) {
		fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		return err
	})
	if err != nil {
		return message{kind: msgSocket, text: err.Error()}
	}
	return message{kind: msgSocket, files: []*os.File{os.NewFile(uintptr(fd), "socket")}}
}

// within calls do on a thread that is in a sandbox's network namespace.
func (s *supervisor) within(network *os.File, do func() error) error {
	runtime.LockOSThread()
	if err := unix.Setns(int(network.Fd()), unix.CLONE_NEWNET); err != nil {
		runtime.UnlockOSThread()
		return err
	}
	err := do()
	// A thread that cannot come back stays locked, and ends with its goroutine.
	if unix.Setns(int(s.network.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}
