package guest

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/launch/ateenv"
)

const (
	// lastOutputWait is for how long a background process may keep a terminal open after the command.
	lastOutputWait = 500 * time.Millisecond
	endOfInput     = "\x04"
)

// openTerminal returns the process's end of a new terminal.
func (e *execution) openTerminal(size *ateenv.TerminalSize) (*os.File, error) {
	blocking, theirs, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	// Only a file that does not block can be closed during a read, and the close is what hangs up.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, errors.Join(err, theirs.Close())
	}
	_ = unix.SetNonblock(fd, true) // fails only for a bad descriptor
	e.stdin, e.terminalRead = os.NewFile(uintptr(fd), "terminal"), make(chan struct{})
	go func() {
		defer close(e.terminalRead)
		_, _ = io.Copy(outputWriter{e, &e.stdout}, e.stdin) // a terminal ends with an error
	}()
	return theirs, resize(e.stdin, size)
}

func resize(terminal *os.File, size *ateenv.TerminalSize) error {
	raw, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(size.GetRows()), Col: uint16(size.GetColumns())})
	})
}

func (e *execution) endInput() {
	if e.terminalRead == nil {
		_ = e.stdin.Close()
		return
	}
	_, _ = e.stdin.WriteString(endOfInput)
}

func (e *execution) drainTerminal() {
	if e.terminalRead == nil {
		return
	}
	select {
	case <-e.terminalRead:
	case <-time.After(lastOutputWait):
	}
}
