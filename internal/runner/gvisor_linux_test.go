package runner

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

// suiteCommand leaves out these tests, and the one that mounts a disk, which no task may. The
// shell is PID 1 and reaps orphans, as a runner does on a cluster.
const suiteCommand = launch.RunnerDir + "/suite -test.v -test.skip 'InGVisor|FillsTheDisk'; exit $?"

// bundleConfig takes the arguments, the mounts and the capabilities.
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

// clusterCapabilities are root's on a cluster, unless the template adds more.
var clusterCapabilities = []string{"AUDIT_WRITE", "KILL", "NET_BIND_SERVICE"}

func TestTheSuitePassesInGVisor(t *testing.T) {
	needGVisor(t)
	programs := t.TempDir()
	// A release is static, and has no race detector.
	build := exec.Command("go", "test", "-c", "-trimpath", "-vet=off", "-o", filepath.Join(programs, "suite"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	output, err := inGVisor(t, programs, suiteCommand, launch.Capabilities)
	if err != nil || !strings.HasSuffix(output, "\nPASS\n") {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestAPackageManagersStepsNeedTheTemplatesCapabilitiesInGVisor(t *testing.T) {
	needGVisor(t)
	const steps = `cd /tmp; touch f; chmod 600 f; step() { "$@" 2>/dev/null && printf y || printf n; }
		step chown 42:42 f; step chmod 400 f; step cat f; step setpriv --reuid 42 --regid 42 --clear-groups true`
	for want, added := range map[string][]string{"nyyn": nil, "yyyy": launch.Capabilities} {
		testbed.Equal(t, must(inGVisor(t, t.TempDir(), steps, added)), want)
	}
}

func needGVisor(t *testing.T) {
	if _, err := exec.LookPath("runsc"); err != nil {
		testbed.Skip(t, "runsc is not installed (on Debian: apt-get install runsc)")
	}
	t.Parallel()
}

// inGVisor runs a script, with the directory programs read-only where a cluster has the runner.
func inGVisor(t *testing.T, programs, script string, added []string) (string, error) {
	bundle := t.TempDir()
	var capabilities []string
	for _, name := range slices.Concat(clusterCapabilities, added) {
		capabilities = append(capabilities, "CAP_"+name)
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
		"ARGS", asJSON([]string{"sh", "-c", script}), "MOUNTS", asJSON(mounts),
		"CAPS", asJSON(capabilities),
	).Replace(bundleConfig)
	testbed.Check(t, os.WriteFile(filepath.Join(bundle, "config.json"), []byte(config), 0o644))

	output, err := exec.Command("runsc", "--rootless", "--network=none", "--ignore-cgroups", "--root", t.TempDir(), "run", "--bundle", bundle, "test-"+rand.Text()).CombinedOutput()
	return string(output), err
}
