package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func shellSpec(t testing.TB, script string) Spec {
	spec := runnerSpec(t)
	spec.Command = []string{"sh", "-c", script}
	return spec
}

// awaitLock waits until a task's process holds, or no longer holds, the lock in a workspace.
func awaitLock(t *testing.T, workspace string, held bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if locked(t, workspace) != held {
			return fmt.Errorf("the lock being held is not %v", held)
		}
		return nil
	})
}

func locked(t *testing.T, workspace string) bool {
	t.Helper()
	lock := flock.New(filepath.Join(workspace, "lock"), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryLock()
	return err == nil && !free
}

func TestLifecycle(t *testing.T) {
	host := openHost(t)
	t.Run("a restart keeps the workspace and nothing else", func(t *testing.T) {
		spec := runnerSpec(t)
		first := startRunner(t, host, spec)
		ask(t, first, "sh", "echo kept >/workspace/a; echo lost >/b; mkdir -p /c/d; chmod 0 /c/d /c")
		testbed.Check(t, first.Stop(t.Context()))
		wantPart(t, first.Err(), "exit status 0; its last output: told to stop")
		if _, err := first.Dial(t.Context(), launch.Port); !errors.Is(err, errEnded) {
			t.Errorf("Dial after Stop: %v", err)
		}
		wantEqual(t, ask(t, startRunner(t, host, spec), "sh", "cat /workspace/a /b 2>/dev/null; true"), "kept")
	})
	t.Run("an ending has its status and the end of stderr", func(t *testing.T) {
		s := start(t, host, shellSpec(t, "seq 100000 >&2; exit 42"))
		<-s.Done()
		wantPart(t, s.Err(), "exit status 42")
		if text := s.Err().Error(); !strings.HasSuffix(text, "\n100000") || len(text) > 4096 {
			t.Errorf("got %d bytes: %s", len(text), text)
		}
	})
	t.Run("SIGTERM reaches a PID 1 that was still starting", func(t *testing.T) {
		s := start(t, host, shellSpec(t, "sleep 0.1; trap 'exit 7' TERM; sleep 600 & wait"))
		testbed.Check(t, s.Stop(t.Context()))
		wantPart(t, s.Err(), "exit status 7")
	})
	t.Run("a PID 1 that will not stop is killed with its children", func(t *testing.T) {
		spec := shellSpec(t, "setsid flock /workspace/lock sleep 600 & wait")
		s := start(t, host, spec)
		awaitLock(t, spec.Mounts[1].HostDir, true)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		testbed.Check(t, s.Stop(ctx))
		wantPart(t, s.Err(), "killed")
		if locked(t, spec.Mounts[1].HostDir) {
			t.Error("a child is left")
		}
	})
	t.Run("a closed port refuses", func(t *testing.T) {
		if _, err := start(t, host, shellSpec(t, "sleep 600")).Dial(t.Context(), 81); !errors.Is(err, unix.ECONNREFUSED) {
			t.Errorf("got %v", err)
		}
	})
	t.Run("the largest launch spec arrives", func(t *testing.T) {
		spec := shellSpec(t, `echo ${#V0} ${#V31} >&2`)
		for i := range 32 {
			spec.Env = append(spec.Env, fmt.Sprintf("V%d=%s", i, strings.Repeat("x", 32<<10)))
		}
		s := start(t, host, spec)
		<-s.Done()
		wantPart(t, s.Err(), "32768 32768")
	})
	t.Run("only limits that were asked for can be unenforced", func(t *testing.T) {
		spec := shellSpec(t, "true")
		wantEqual(t, start(t, host, spec).Unenforced(), "")
		spec = shellSpec(t, "true")
		spec.CPUMillis = 1000
		if reason := start(t, host, spec).Unenforced(); (reason == "") != host.supervisor.cgroups.hasCPU {
			t.Errorf("the reason is %q with %+v", reason, host.supervisor.cgroups)
		}
	})
}

func TestABadSpecNamesItsFault(t *testing.T) {
	host := openHost(t)
	for want, spoil := range map[string]func(*Spec){
		`"no-such-program": executable file not found`: func(s *Spec) { s.Command = []string{"no-such-program"} },
		"no command":                    func(s *Spec) { s.Command = nil },
		"no scratch directory":          func(s *Spec) { s.Dir = "" },
		"not a reference with a digest": func(s *Spec) { s.Image = "agent:v1" },
		"must be absolute":              func(s *Spec) { s.Mounts[1].Path = "workspace" },
		"no such file":                  func(s *Spec) { s.Mounts[1].HostDir += "/gone" },
		"read-only file system":         func(s *Spec) { s.Mounts[1].Path = "/usr/workspace" },
	} {
		t.Run(want, func(t *testing.T) {
			spec := runnerSpec(t)
			spoil(&spec)
			_, err := host.Start(t.Context(), spec)
			wantPart(t, err, want)
		})
	}
}

func TestSandboxesStartedTogetherEachHaveTheirOwnPorts(t *testing.T) {
	host := openHost(t)
	sandboxes := make([]*Sandbox, 8)
	var group errgroup.Group
	for i := range sandboxes {
		spec := runnerSpec(t)
		spec.Hostname = fmt.Sprint("task-", i)
		group.Go(func() (err error) {
			sandboxes[i], err = host.Start(t.Context(), spec)
			return err
		})
	}
	testbed.Check(t, group.Wait())
	for i, s := range sandboxes {
		awaitRunner(t, s)
		wantEqual(t, ask(t, s, "sh", "hostname"), fmt.Sprint("task-", i))
	}
	testbed.Check(t, host.Close())
	for _, s := range sandboxes {
		<-s.Done()
		wantPart(t, s.Err(), "PID 1 ended")
	}
	_, err := host.Start(t.Context(), runnerSpec(t))
	wantPart(t, err, "shutting down")
}

func TestALostSupervisorIsReplaced(t *testing.T) {
	host := openHost(t)
	s := start(t, host, shellSpec(t, "sleep 600"))
	host.supervisor.stop()
	<-s.Done()
	wantPart(t, s.Err(), "supervisor is gone")
	wantEqual(t, ask(t, startRunner(t, host, runnerSpec(t)), "sh", "echo back"), "back")
}

func TestNoProcessOutlivesAKilledDaemon(t *testing.T) {
	needNamespaces(t)
	dir := t.TempDir()
	workspace := filepath.Join(dir, "workspace")
	testbed.Check(t, os.Mkdir(workspace, 0o700))
	daemon := &exec.Cmd{Path: "/proc/self/exe", Args: []string{daemonName, dir}, Stderr: os.Stderr}
	testbed.Check(t, daemon.Start())
	t.Cleanup(func() {
		_ = daemon.Process.Kill()
		_ = daemon.Wait()
	})
	awaitLock(t, workspace, true)
	testbed.Check(t, daemon.Process.Kill())
	awaitLock(t, workspace, false)
}

func TestADiagnosisNamesTheSettingToChange(t *testing.T) {
	for setting, want := range map[string]string{
		"user.max_user_namespaces=0":                     "user.max_user_namespaces=15000",
		"kernel.unprivileged_userns_clone=0":             "kernel.unprivileged_userns_clone=1",
		"kernel.apparmor_restrict_unprivileged_userns=1": "kernel.apparmor_restrict_unprivileged_userns=0",
		"unrelated=1": "in a container",
	} {
		name, value, _ := strings.Cut(setting, "=")
		wantPart(t, diagnose(unix.EPERM, func(asked string) string { return map[string]string{name: value}[asked] }), want)
	}
}

// The directory stands in for a cgroup: this shows what is written, not that a kernel enforces it.
func TestLimitsAreWrittenInCgroupUnits(t *testing.T) {
	dir := t.TempDir()
	testbed.Check(t, setCgroup(dir, "cgroup.procs", ""))
	procs, err := cgroups{hasCPU: true}.limit(dir, Spec{CPUMillis: 1500, MemoryBytes: 1 << 20})
	testbed.Check(t, err)
	defer procs.Close()
	for file, want := range map[string]string{"cpu.max": "150000 100000", "memory.max": "1048576", "pids.max": "4096"} {
		got, err := os.ReadFile(filepath.Join(dir, file))
		testbed.Check(t, err)
		wantEqual(t, string(got), want)
	}
}

func BenchmarkStartAndEnd(b *testing.B) {
	host := openHost(b)
	for name, withEgress := range map[string]bool{"offline": false, "egress": true} {
		b.Run(name, func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				spec := runnerSpec(b)
				spec.Command = []string{"true"}
				for pb.Next() {
					if withEgress {
						spec.Egress = echoEgress{make(chan struct{}, 2)}
					}
					s, err := host.Start(b.Context(), spec)
					if err != nil {
						b.Error(err)
						return
					}
					<-s.Done()
				}
			})
		})
	}
}
