package sandbox

import (
	"fmt"
	"os"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Terminate sends SIGTERM to PID 1, and leaves the rest to that.
func (s *Sandbox) Terminate() { _ = send(s.line, message{kind: msgTerminate}) }

// Freeze returns once every process has been sent SIGSTOP, which none can notice.
func (s *Sandbox) Freeze() error { return s.signalAll(unix.SIGSTOP) }

// Thaw undoes Freeze.
func (s *Sandbox) Thaw() error { return s.signalAll(unix.SIGCONT) }

func (s *Sandbox) signalAll(number unix.Signal) error {
	_, err := s.request(message{kind: msgSignalAll, text: strconv.Itoa(int(number))})
	return err
}

// signalNamespace runs in the supervisor. It goes round until no process has been born meanwhile.
func signalNamespace(init *os.Process, number string) {
	signal, _ := strconv.Atoi(number)
	namespaceOf := func(pid int) string {
		namespace, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", pid))
		return namespace
	}
	namespace, told := namespaceOf(init.Pid), map[int]bool{}
	for more := namespace != ""; more; {
		more = false
		all, _ := procfs.AllProcs()
		for _, process := range all {
			if !told[process.PID] && namespaceOf(process.PID) == namespace {
				_ = unix.Kill(process.PID, unix.Signal(signal)) // it may have ended
				told[process.PID] = true
				more = unix.Signal(signal) == unix.SIGSTOP
			}
		}
	}
}
