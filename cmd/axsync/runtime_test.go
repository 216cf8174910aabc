package main

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/runtime/local"
)

func TestRuntime(t *testing.T) {
	runScripts(t, "testdata/runtime", map[string]scriptCommand{"start-upstream": startUpstream})
}

// kill-runtime sends SIGKILL to the script's runtime, and waits until it is gone.
func killRuntime(ts *testscript.TestScript, _ bool, _ []string) {
	ctx, home := testOf(ts).Context(), local.Home(ts.Getenv("AXSYNC_HOME"))
	before, err := local.Inspect(ctx, home)
	if !before.Running {
		ts.Fatalf("no runtime is running: %v", err)
	}
	ts.Check(syscall.Kill(before.PID, syscall.SIGKILL))
	waitFor(ts, func() error {
		now, err := local.Inspect(ctx, home)
		if now.PID == before.PID {
			return fmt.Errorf("process %d still answers", now.PID)
		}
		return err
	})
}
