package cli

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/axsync/axsync/launch/ateenv"
)

// inputTerminal is nil unless a person types the input.
func (a *app) inputTerminal() *os.File {
	if file, isFile := a.stdin.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

func (a *app) terminalSize() *ateenv.TerminalSize {
	columns, rows, _ := term.GetSize(int(a.inputTerminal().Fd())) // without one, the classic size
	return &ateenv.TerminalSize{Rows: uint32(cmp.Or(rows, 24)), Columns: uint32(cmp.Or(columns, 80))}
}

// attachTerminal passes each key and each change of size on, until detach is called.
func (a *app) attachTerminal(ctx context.Context, remote remoteProcess) (detach func()) {
	fd := int(a.inputTerminal().Fd())
	state, err := term.MakeRaw(fd)
	if err != nil {
		return func() {} // the input is no terminal
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	go func() {
		for range resized {
			if call, err := remote.client.WriteProcessInput(ctx); err == nil {
				_ = call.Send(&ateenv.WriteProcessInputRequest{ProcessId: remote.id, Resize: a.terminalSize()})
				_, _ = call.CloseAndRecv() // the command may have ended
			}
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = term.Restore(fd, state)
	}
}
