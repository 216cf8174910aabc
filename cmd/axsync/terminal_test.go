package main

import (
	"bufio"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/testbed"
)

// use-terminal axsync ARGS... types at the shell that the command opens.
func useTerminal(ts *testscript.TestScript, _ bool, args []string) {
	command := exec.Command(binary, args[1:]...)
	command.Env = []string{"AXSYNC_LOCAL=true", "AXSYNC_HOME=" + ts.Getenv("AXSYNC_HOME"), "TERM=dumb"}
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Rows: 30, Cols: 100})
	ts.Check(err)
	defer terminal.Close()
	defer time.AfterFunc(testbed.Patience, func() { _ = command.Process.Kill() }).Stop()
	screen := bufio.NewScanner(terminal)
	typeAndSee := func(keys, want string) {
		fmt.Fprint(terminal, keys)
		for screen.Scan() {
			ts.Logf("%q", screen.Text())
			if strings.Contains(screen.Text(), want) {
				return
			}
		}
		ts.Fatalf("the terminal never showed %q", want)
	}
	typeAndSee("echo $TERM $(stty size)\n", "dumb 30 100")
	ts.Check(pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 120}))
	typeAndSee("until [ \"$(stty size)\" != '30 100' ]; do sleep 0.01; done; stty size\n", "40 120")
	typeAndSee("sh -c 'echo wait$((1+1)); exec sleep 600'\n", "wait2")
	typeAndSee("\x03", "^C")
	typeAndSee("echo code $?\n", "code 130")
	fmt.Fprint(terminal, "exit 7\n")
	_ = command.Wait()
	if command.ProcessState.ExitCode() != 7 {
		ts.Fatalf("it ended with %v", command.ProcessState)
	}
}
