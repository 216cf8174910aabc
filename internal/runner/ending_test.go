package runner

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func onMachine(t *testing.T, root, machine string, spec launch.Spec) *booted {
	variables := launch.Assignment{Run: "a", Spec: spec}.Encode()
	return startWith(t, root, append(variables, launch.Variable{Name: launch.MachineVariable, Value: machine}))
}

func TestAnExitCountsBeforeTheFilesAreOnDisk(t *testing.T) {
	for machine, reasons := range map[string]string{"first": "", "second": filesUnsure.reason} {
		root := t.TempDir()
		testbed.Check(t, os.Mkdir(filepath.Join(root, "workspace"), 0o755))
		store := must(durable.Open(filepath.Join(root, "workspace")))
		testbed.Check(t, durable.Save(store, runRecordName, runRecord{Run: "a", Started: &startRecord{Machine: "first"}}))
		testbed.Check(t, durable.Jot(store, exitNoteName, exitNote{"a", launch.Status{Stage: launch.Exited, ExitCode: 7}, "first"}))
		for range 2 {
			b := onMachine(t, root, machine, shell("true", &launch.Workspace{}))
			status := b.await(launch.Exited)
			testbed.Equal(t, status.ExitCode, 7)
			wantReasons(t, status, reasons)
			b.stop()
		}
	}
}

func TestACommandThatACrashRepeatsSaysSo(t *testing.T) {
	root := t.TempDir()
	// The command ends with its runner, as it would in a sandbox.
	spec := shell("while kill -0 $PPID; do sleep 0.05; done", &launch.Workspace{})
	for _, step := range [][2]string{{"first", ""}, {"first", interrupted.reason}, {"second", machineCrashed.reason}} {
		b := onMachine(t, root, step[0], spec)
		wantReasons(t, b.await(launch.Running), step[1])
		b.kill()
	}
}
