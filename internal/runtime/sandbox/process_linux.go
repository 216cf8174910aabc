package sandbox

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/slack"
)

// supervisorName is its argv[0].
const supervisorName = "axsync-sandbox-supervisor"

const nobody = 65534

var reexecCalled bool

// Reexec must be called first in main or TestMain. It does not return in a supervisor.
func Reexec() {
	reexecCalled = true
	if os.Args[0] != supervisorName {
		return
	}
	conn, err := unixConn(os.NewFile(inheritedFD, "inherited"))
	if err != nil {
		fmt.Fprintln(os.Stderr, os.Args[0]+":", err)
	} else if err := supervise(conn); err != nil {
		_ = send(conn, message{kind: msgFailed, text: err.Error()})
	}
	os.Exit(1)
}

// Check says why sandboxes cannot be had on this machine and how to fix it, or returns nil.
func Check() error {
	probe, err := startSupervisor("")
	if err != nil {
		return err
	}
	probe.stop()
	return nil
}

// Unenforced says what Host.Unenforced would in a runtime that this process started.
func Unenforced() (string, error) {
	probe, err := startSupervisor("")
	if err != nil {
		return "", err
	}
	defer probe.stop()
	return claimCgroups(probe.pid).shortfall, nil
}

// supervisorProcess is the daemon's hold on a supervisor.
type supervisorProcess struct {
	control *net.UnixConn
	exited  chan struct{}
	pid     int
	cgroups cgroups
}

func (p *supervisorProcess) claimCgroups() { p.cgroups = claimCgroups(p.pid) }

func startSupervisor(runnerDir string) (*supervisorProcess, error) {
	if !reexecCalled {
		return nil, errors.New("this program did not call sandbox.Reexec first")
	}
	control, theirs, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	cmd := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{supervisorName, runnerDir}, Env: []string{}, Dir: "/",
		ExtraFiles: []*os.File{theirs}, SysProcAttr: supervisorAttributes(),
	}
	undo := slack.Set(slack.Wide)
	err = cmd.Start()
	undo()
	closeAll(theirs)
	if err != nil {
		_ = control.Close()
		return nil, diagnose(err, readSysctl)
	}
	process := &supervisorProcess{control: control, exited: make(chan struct{}), pid: cmd.Process.Pid}
	go func() {
		_ = cmd.Wait()
		close(process.exited)
	}()
	reply, err := receive(control)
	if err == nil && reply.kind != msgReady {
		err = errors.New(reply.text)
	}
	if err != nil {
		process.stop()
		return nil, diagnose(err, readSysctl)
	}
	return process, nil
}

// stop returns when the supervisor and every task process are gone.
func (p *supervisorProcess) stop() {
	_ = p.control.Close()
	<-p.exited
}

func startedByRoot() bool { return os.Geteuid() == 0 }

// supervisorAttributes makes the user the root of a new user namespace. The real root is
// replaced by nobody, because even with no capability it owns the host's files and settings.
// The host's other ids stay mapped so that set-up can pass through their directories; a task
// has no way to take them on.
func supervisorAttributes() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET,
		Setsid:      true,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if startedByRoot() {
		ids := []syscall.SysProcIDMap{{HostID: nobody, Size: 1}, {ContainerID: 1, Size: nobody}}
		attributes.UidMappings, attributes.GidMappings = ids, ids
		attributes.GidMappingsEnableSetgroups = true
		attributes.Credential = &syscall.Credential{}
	}
	return attributes
}

func readSysctl(name string) string {
	value, _ := os.ReadFile(sysctlPath(name)) // most kernels lack some of them
	return strings.TrimSpace(string(value))
}

func writeSysctl(name, value string) error {
	return os.WriteFile(sysctlPath(name), []byte(value), 0)
}

func sysctlPath(name string) string { return "/proc/sys/" + strings.ReplaceAll(name, ".", "/") }

func diagnose(cause error, sysctl func(name string) string) error {
	fix := "they need Linux 5.14 or later; in a container, allow them with " +
		"`--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
	switch {
	case sysctl("user.max_user_namespaces") == "0":
		fix = "they are turned off; run `sudo sysctl -w user.max_user_namespaces=15000`"
	case sysctl("kernel.unprivileged_userns_clone") == "0":
		fix = "only root may make them; run `sudo sysctl -w kernel.unprivileged_userns_clone=1`"
	case sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		fix = "AppArmor restricts them; give axsync a profile with the rule `userns,` " +
			"or run `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`"
	}
	return fmt.Errorf("cannot make namespaces for tasks (%w): %s; or use --sandbox simulated, which runs nothing", cause, fix)
}
