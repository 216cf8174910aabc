package runner

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/axsync/axsync/launch"
)

// asUser repeats the test as a user of a namespace of its own, and reports whether this is that
// repeat. User 0 may mount, and any other is bound by modes.
func asUser(t *testing.T, id int) bool {
	if os.Getenv(roleVariable) == "repeat" {
		return true
	}
	again := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), roleVariable+"=repeat")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: id, HostID: os.Getegid(), Size: 1}},
	}
	if output, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

// wantOneRun boots a run twice, as reading a finished task's log does, and then a fresh one.
func wantOneRun(t *testing.T, root, script, reasons string) {
	t.Helper()
	spec := shell("printf x >>../runs; cat ../runs; echo; "+script, &launch.Workspace{})
	for range 2 {
		wantReasons(t, wantLine(t, root, "a", spec, "x"), reasons)
	}
	wantLineOf(t, root, launch.Assignment{Run: "b", Handover: launch.Handover{Fresh: true}, Spec: shell("echo files: $(ls)", &launch.Workspace{})}, "files:")
}

func TestARunThatLocksOrRemovesTheStoreStaysFinished(t *testing.T) {
	if !asUser(t, 1000) {
		return
	}
	for _, script := range []string{
		"chmod a-w .axsync", "touch f; chmod -R a-w .", "chmod 0 .axsync/* .axsync .", "rm -r .axsync", "rm -r .axsync; chmod a-w .",
	} {
		t.Run(script, func(t *testing.T) { wantOneRun(t, t.TempDir(), script, "") })
	}
}

func TestARunThatFillsTheDiskStaysFinished(t *testing.T) {
	if !asUser(t, 0) {
		return
	}
	root := t.TempDir()
	volume := filepath.Join(root, "workspace")
	if err := os.Mkdir(volume, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := syscall.Mount("tmpfs", volume, "tmpfs", 0, "size=256k"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(volume, syscall.MNT_DETACH) })
	wantOneRun(t, root, "head -c 1000000 /dev/zero >big 2>/dev/null", diskFull.reason)
}
