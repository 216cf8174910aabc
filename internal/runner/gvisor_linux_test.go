package runner

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

// suiteCommand leaves out this test, and the one that mounts a disk, which no task may. The
// shell is PID 1 and reaps orphans, as a runner does on a cluster.
const suiteCommand = launch.RunnerDir + "/suite -test.v -test.skip 'InGVisor|FillsTheDisk'; exit $?"

// bundleConfig takes the arguments, the mounts and the capabilities. Those are what
// a template has on a cluster.
const bundleConfig = `{
  "ociVersion": "1.0.0",
  "root": {"path": "root"},
  "process": {
    "args": ARGS, "cwd": "/", "user": {"uid": 0, "gid": 0},
    "env": ["PATH=/usr/local/bin:/usr/bin:/bin", "HOME=/tmp"],
    "capabilities": {"bounding": CAPS, "effective": CAPS, "permitted": CAPS}
  },
  "mounts": MOUNTS
}`

func TestTheSuitePassesInGVisor(t *testing.T) {
	runsc, err := exec.LookPath("runsc")
	if err != nil {
		testbed.Skip(t, "runsc is not installed (on Debian: apt-get install runsc)")
	}
	t.Parallel()
	bundle, programs := t.TempDir(), t.TempDir()
	// A release is static, and has no race detector.
	build := exec.Command("go", "test", "-c", "-trimpath", "-vet=off", "-o", filepath.Join(programs, "suite"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}

	type mount struct {
		Destination string   `json:"destination"`
		Type        string   `json:"type"`
		Source      string   `json:"source"`
		Options     []string `json:"options,omitempty"`
	}
	mounts := []mount{{"/tmp", "tmpfs", "tmpfs", nil}, {launch.RunnerDir, "bind", programs, []string{"rbind", "ro"}}}
	testbed.Check(t, os.Mkdir(filepath.Join(bundle, "root"), 0o755))
	for _, dir := range []string{"/usr", "/etc", "/bin", "/lib", "/lib64"} {
		if _, err := os.Stat(dir); err == nil {
			mounts = append(mounts, mount{dir, "bind", must(filepath.EvalSymlinks(dir)), []string{"rbind", "ro"}})
		}
	}
	asJSON := func(value any) string { return string(must(json.Marshal(value))) }
	config := strings.NewReplacer(
		"ARGS", asJSON([]string{"sh", "-c", suiteCommand}), "MOUNTS", asJSON(mounts),
		"CAPS", asJSON(strings.Fields("CAP_AUDIT_WRITE CAP_KILL CAP_NET_BIND_SERVICE CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_SETGID CAP_SETUID")),
	).Replace(bundleConfig)
	testbed.Check(t, os.WriteFile(filepath.Join(bundle, "config.json"), []byte(config), 0o644))

	output, err := exec.Command(runsc, "--rootless", "--network=none", "--ignore-cgroups", "--root", t.TempDir(), "run", "--bundle", bundle, "suite").CombinedOutput()
	if err != nil || !strings.HasSuffix(string(output), "\nPASS\n") {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Log(string(output))
}
