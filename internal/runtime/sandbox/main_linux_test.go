package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/log"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

const daemonName = "test-daemon"

func TestMain(m *testing.M) {
	Reexec()
	switch filepath.Base(os.Args[0]) {
	case runnerName:
		serveAsRunner()
	case daemonName:
		serveAsDaemon(os.Args[1])
	}
	os.Exit(m.Run())
}

// serveAsRunner does inside a sandbox what a test asks over HTTP.
func serveAsRunner() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGTERM)
	handle := func(path string, do func(argument string) (string, error)) {
		http.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			argument, _ := io.ReadAll(r.Body)
			output, err := do(string(argument))
			if err != nil {
				output += "failed: " + err.Error()
			}
			fmt.Fprint(w, output)
		})
	}
	handle("/sh", func(script string) (string, error) {
		output, err := exec.Command("/bin/sh", "-c", script).CombinedOutput()
		return string(output), err
	})
	handle("/tcp", func(address string) (string, error) { return exchange("tcp", address) })
	handle("/udp", func(address string) (string, error) { return exchange("udp", address) })
	handle("/call", func(name string) (string, error) { return "", kernelCalls[name]() })
	go func() { panic(http.ListenAndServe(":80", nil)) }()
	<-stop
	fmt.Fprintln(os.Stderr, "told to stop")
	unix.Exit(0)
}

var kernelCalls = map[string]func() error{
	"keyctl": func() error {
		_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, true)
		return err
	},
	"vsock": func() error {
		_, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)
		return err
	},
	"userns": func() error {
		cmd := exec.Command("/bin/true")
		cmd.SysProcAttr = &unix.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	},
}

func exchange(network, address string) (string, error) {
	conn, err := net.DialTimeout(network, address, time.Minute)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "ping\r\n\r\n"); err != nil {
		return "", err
	}
	reply := make([]byte, 100)
	n, err := conn.Read(reply)
	return string(reply[:n]), err
}

// serveAsDaemon runs a task that holds a lock on dir/workspace/lock, until it is killed.
func serveAsDaemon(dir string) {
	host, err := Open(dir, noAuthorities, log.New(io.Discard))
	if err == nil {
		_, err = host.Start(context.Background(), Spec{
			Dir: dir, Image: HostImage, Mounts: []Mount{{Path: "/workspace", HostDir: filepath.Join(dir, "workspace")}},
			Command: []string{"sh", "-c", "setsid flock /workspace/lock sleep 600 & sleep 600"},
		})
	}
	if err != nil {
		panic(err)
	}
	time.Sleep(time.Hour)
}

func noAuthorities() []byte { return nil }

func needNamespaces(t testing.TB) {
	t.Helper()
	if err := Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
}

func openHost(t testing.TB, hidden ...string) *Host {
	t.Helper()
	needNamespaces(t)
	host, err := Open(t.TempDir(), noAuthorities, log.New(io.Discard), hidden...)
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, host.Close()) })
	return host
}

func runnerSpec(t testing.TB) Spec {
	return Spec{
		Dir: t.TempDir(), Hostname: "triage", Image: HostImage, Command: []string{launch.RunnerPath},
		Mounts: []Mount{{Path: launch.RunnerDir, Image: RunnerImage}, {Path: launch.DurableDir, HostDir: t.TempDir()}},
	}
}

func start(t testing.TB, host *Host, spec Spec) *Sandbox {
	t.Helper()
	s, err := host.Start(t.Context(), spec)
	testbed.Check(t, err)
	t.Cleanup(s.kill)
	return s
}

func startRunner(t testing.TB, host *Host, spec Spec) *Sandbox {
	t.Helper()
	s := start(t, host, spec)
	awaitRunner(t, s)
	return s
}

func awaitRunner(t testing.TB, s *Sandbox) {
	t.Helper()
	testbed.Eventually(t, func() error {
		testbed.Check(t, s.Err())
		conn, err := s.Dial(t.Context(), launch.Port)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func ask(t testing.TB, s *Sandbox, what, argument string) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return s.Dial(ctx, launch.Port) },
	}}
	response, err := client.Post("http://sandbox/"+what, "text/plain", strings.NewReader(argument))
	testbed.Check(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	testbed.Check(t, err)
	return strings.TrimSpace(string(answer))
}

func wantEqual(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func wantPart(t testing.TB, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Errorf("got %q, want it to contain %q", got, part)
	}
}
