package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const (
	maxLogBytes      = 8 << 20
	logCheckInterval = 10 * time.Second
)

// inheritedVariables are what pulling an image and verifying a server need. A runtime outlives
// the command that started it, and must not keep that command's tokens.
var inheritedVariables = []string{
	"PATH", "HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DOCKER_CONFIG", "SSL_CERT_FILE", "SSL_CERT_DIR",
	"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy", ClusterVariable,
}

// Ensure returns once a runtime serves the home. If none does, it starts this program with
// serveArgs, detached and with AXSYNC_HOME set; they must lead to Serve with the same options.
// A runtime that already runs takes on the options' Settings.
func Ensure(ctx context.Context, home Home, options Options, serveArgs []string) (started bool, err error) {
	if err := cmp.Or(options.check(), home.prepare()); err != nil {
		return false, err
	}
	status, err := home.call(ctx, helloPath)
	if err != nil {
		if status, started, err = home.startOnce(ctx, serveArgs); err != nil {
			return false, err
		}
	}
	if options.Sandbox != "" && options.Sandbox != status.Sandbox {
		return started, fmt.Errorf("the runtime in %s uses the %s sandbox, not %s: stop it with `axsync local down`, or set %s to another directory",
			home, status.Sandbox, options.Sandbox, homeVariable)
	}
	return started, home.configure(ctx, status.Settings, options.Settings)
}

// startOnce lets one of several racing commands start the runtime.
func (h Home) startOnce(ctx context.Context, serveArgs []string) (status Status, started bool, err error) {
	turn := flock.New(h.path("start.lock"))
	if _, err := turn.TryLockContext(ctx, pollInterval); err != nil {
		return status, false, fmt.Errorf("waiting for another command to start the runtime: %w", err)
	}
	defer turn.Close()
	if status, err = h.ask(ctx, helloPath); err != nil || status.Running {
		return status, false, err
	}
	process, exited, err := h.spawn(serveArgs)
	if err != nil {
		return status, false, fmt.Errorf("starting the embedded runtime: %w", err)
	}
	err = poll(ctx, settleTimeout, func() (bool, error) {
		select {
		case exit := <-exited:
			// A runtime started by hand may have won the home.
			if status, _ = h.ask(ctx, helloPath); !status.Running {
				return false, h.startFailure(exit)
			}
		default:
			status, _ = h.call(ctx, helloPath)
		}
		return status.Running, nil
	})
	if err != nil {
		_ = process.Signal(syscall.SIGTERM)
		return status, false, fmt.Errorf("the embedded runtime did not start: %w", err)
	}
	return status, status.PID == process.Pid, nil
}

func (h Home) spawn(serveArgs []string) (*os.Process, <-chan error, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	if err := os.Rename(h.logFile(), h.olderLogFile()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	output, err := os.OpenFile(h.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, nil, err
	}
	defer output.Close()
	command := exec.Command(program, serveArgs...)
	command.Dir, command.Stdout, command.Stderr = "/", output, output
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	command.Env = []string{homeVariable + "=" + string(h)}
	for _, name := range inheritedVariables {
		if value, ok := os.LookupEnv(name); ok {
			command.Env = append(command.Env, name+"="+anchored(name, value))
		}
	}
	if err := command.Start(); err != nil {
		return nil, nil, err
	}
	exited := make(chan error, 1)
	go func() { exited <- command.Wait() }()
	return command.Process, exited, nil
}

// anchored makes the paths to certificates absolute, since the runtime works in another directory.
func anchored(name, value string) string {
	if !strings.HasPrefix(name, "SSL_CERT_") {
		return value
	}
	paths := filepath.SplitList(value)
	for i, path := range paths {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			paths[i] = absolute
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}

func (h Home) startFailure(exit error) error {
	output, _ := os.ReadFile(h.logFile())
	if cause := strings.TrimSpace(string(output[max(0, len(output)-4096):])); cause != "" {
		return errors.New(cause)
	}
	return cmp.Or(exit, errors.New("it ended without a message"))
}

func (h Home) olderLogFile() string { return h.logFile() + ".1" }

// trimLog copies and truncates, because the file is this process's standard error.
func (h Home) trimLog() error {
	info, err := os.Stat(h.logFile())
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() < maxLogBytes {
		return nil
	}
	output, err := os.ReadFile(h.logFile())
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(h.olderLogFile(), output, 0o600), os.Truncate(h.logFile(), 0))
}
