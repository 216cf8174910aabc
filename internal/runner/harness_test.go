package runner

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

// roleVariable makes the test binary a runner, or a task's web server.
const roleVariable = "RUNNER_TEST_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "runner":
		os.Exit(Main(os.Args[1:]))
	case "server":
		serveEcho(os.Args[1:])
	}
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type booted struct {
	t          *testing.T
	cmd        *exec.Cmd
	address    string
	stopSignal syscall.Signal
}

func start(t *testing.T, root string, assignment launch.Assignment) *booted {
	t.Helper()
	return startWith(t, root, assignment.Encode())
}

func startWith(t *testing.T, root string, env []launch.Variable) *booted {
	t.Helper()
	cmd := exec.Command(must(os.Executable()), "--root", root, "--host", "127.0.0.1", "--port", "0", "--metadata-port", "0")
	cmd.Env = []string{"GORACE=atexit_sleep_ms=0 halt_on_error=1", roleVariable + "=runner", launch.StopVariable + "=SIGTERM"}
	for _, v := range env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	stderr := bufio.NewReader(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_, address, _ := strings.Cut(strings.TrimSpace(must(stderr.ReadString('\n'))), "listening on ")
	b := &booted{t, cmd, address, syscall.SIGTERM}
	t.Cleanup(b.stop)
	return b
}

func (b *booted) stop() {
	if b.cmd.Process.Signal(b.stopSignal) != nil {
		return
	}
	if err := b.cmd.Wait(); err != nil {
		b.t.Errorf("stopping: %v", err)
	}
}

func (b *booted) kill() {
	_ = b.cmd.Process.Kill()
	_ = b.cmd.Wait()
}

func fetch(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return strings.TrimSpace(string(must(io.ReadAll(response.Body))))
}

func (b *booted) get(path string) string { return fetch(b.t, "http://"+b.address+path) }
func (b *booted) lastLine() string       { return b.get(launch.LogsPath + "?tail=1") }

func (b *booted) until(holds func(launch.Status) bool) (status launch.Status) {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		status = launch.Status{}
		if err := json.Unmarshal([]byte(b.get(launch.StatusPath)), &status); err != nil || holds(status) {
			return err
		}
		return fmt.Errorf("the status is %+v", status)
	})
	return status
}

func (b *booted) await(stage launch.Stage) launch.Status {
	b.t.Helper()
	status := b.until(func(s launch.Status) bool { return s.Stage == stage || !s.FinishedAt.IsZero() })
	if status.Stage != stage {
		b.t.Fatalf("got %+v, want %s", status, stage)
	}
	return status
}

func (b *booted) awaitLine(want string) {
	b.t.Helper()
	b.until(func(launch.Status) bool { return b.lastLine() == want })
}

// boot runs a runner until it reaches stage, stops it, and returns its status.
func boot(t *testing.T, root, run string, spec launch.Spec, stage launch.Stage) launch.Status {
	t.Helper()
	b := start(t, root, launch.Assignment{Run: run, Spec: spec})
	defer b.stop()
	return b.await(stage)
}

func shell(script string, workspace *launch.Workspace) launch.Spec {
	return launch.Spec{Command: []string{"sh", "-c", script}, Workspaces: []launch.Binding{{Path: "/workspace", Workspace: workspace}}}
}

func wantLine(t *testing.T, root, run string, spec launch.Spec, want string) launch.Status {
	t.Helper()
	return wantLineOf(t, root, launch.Assignment{Run: run, Spec: spec}, want)
}

func wantLineOf(t *testing.T, root string, assignment launch.Assignment, want string) launch.Status {
	t.Helper()
	b := start(t, root, assignment)
	defer b.stop()
	status := b.await(launch.Exited)
	if line := b.lastLine(); line != want {
		t.Errorf("run %s printed %q, want %q", assignment.Run, line, want)
	}
	return status
}

func wantReasons(t *testing.T, status launch.Status, want string) {
	t.Helper()
	var reasons []string
	for _, condition := range status.Conditions {
		reasons = append(reasons, condition.Reason)
	}
	if strings.Join(reasons, " ") != want {
		t.Errorf("the conditions are %+v, want %q", status.Conditions, want)
	}
}

func serveHTTP(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func put(t *testing.T, root, path, content string) {
	t.Helper()
	file := filepath.Join(root, path)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(file, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}

func read(root, path string) string { return string(must(os.ReadFile(filepath.Join(root, path)))) }

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s\nlacks %s", text, part)
		}
	}
}
