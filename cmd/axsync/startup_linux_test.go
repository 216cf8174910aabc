package main

import (
	"os/exec"
	"strings"
	"testing"
)

func TestASandboxsProcessesInitialiseOnlyWhatTheyCall(t *testing.T) {
	const policy, runner, server = "init cel.dev/cel-go/cel ", "init github.com/axsync/axsync/launch ", "init net/http "
	for name, want := range map[string]map[string]bool{
		"axsync":              {policy: true, runner: true, server: true},
		"ax-task-runner":      {policy: false, runner: true, server: true},
		"axsync-sandbox-init": {policy: false, runner: false, server: false},
	} {
		// An init has no socket here, and ends at once.
		trace, _ := (&exec.Cmd{Path: binary, Args: []string{name, "--help"}, Env: []string{"GODEBUG=inittrace=1"}}).CombinedOutput()
		for line, isWanted := range want {
			if strings.Contains(string(trace), line) != isWanted {
				t.Errorf("%s: %q in its trace should be %v", name, line, isWanted)
			}
		}
	}
}
