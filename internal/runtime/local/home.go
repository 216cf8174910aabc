// Package local is the embedded runtime: a durable server of the Substrate v1 API and its
// router, for one machine and one user.
package local

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/runtime/secrets"
	"github.com/axsync/axsync/manifest"
)

// The image references that the runtime serves without a registry.
const (
	HostImage   = sandbox.HostImage
	RunnerImage = sandbox.RunnerImage
)

const homeVariable = "AXSYNC_HOME"

// Home is the absolute path of the directory that holds a runtime's sockets and data.
type Home string

// DefaultHome is $AXSYNC_HOME, or else axsync in $XDG_STATE_HOME or ~/.local/state.
func DefaultHome() (Home, error) {
	if dir := os.Getenv(homeVariable); dir != "" {
		dir, err := filepath.Abs(dir)
		return Home(dir), err
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return Home(filepath.Join(dir, "axsync")), nil
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w: set %s to a directory for the embedded runtime", err, homeVariable)
	}
	return Home(filepath.Join(dir, ".local", "state", "axsync")), nil
}

// ControlSocket serves the Control API over gRPC.
func (h Home) ControlSocket() string { return h.path("substrate.sock") }

// HomeAround returns the home whose Control API is at socket, or "".
func HomeAround(socket string) Home {
	home := Home(filepath.Dir(socket))
	if home.ControlSocket() != socket {
		return ""
	}
	return home
}

// RouterSocket serves the router over HTTP/1.1 and cleartext HTTP/2.
func (h Home) RouterSocket() string { return h.path("router.sock") }

// StateFile is where the reconciler keeps its SQLite file.
func (h Home) StateFile() string { return h.path("state.db") }

// logFile holds the output of a runtime that Ensure started.
func (h Home) logFile() string { return h.path("runtime.log") }

// Secrets are the credentials that the gateway adds to requests.
func (h Home) Secrets() secrets.Store { return secrets.Store(h.path("secrets")) }

// SetSecret stores a credential, whether or not the runtime runs.
func (h Home) SetSecret(ref secrets.Ref, value string) error {
	if err := h.prepare(); err != nil {
		return err
	}
	return h.Secrets().Set(ref, value)
}

func (h Home) denialsDir() string      { return h.path("denials") }
func (h Home) adminSocket() string     { return h.path("admin.sock") }
func (h Home) path(name string) string { return filepath.Join(string(h), name) }

// runtimeLock is held by the one process that serves the home.
func (h Home) runtimeLock() *flock.Flock { return flock.New(h.path("runtime.lock")) }

func (h Home) isServed() (bool, error) {
	lock := h.runtimeLock()
	free, err := lock.TryRLock()
	return !free, errors.Join(err, lock.Close())
}

// prepare creates the home, and refuses one in which another user could plant a socket.
func (h Home) prepare() error {
	if limit := len(syscall.RawSockaddrUnix{}.Path) - 1; len(h.ControlSocket()) > limit {
		return fmt.Errorf("the path %s is too long for a socket, which allows %d bytes: set %s to a shorter directory",
			h.ControlSocket(), limit, homeVariable)
	}
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return fmt.Errorf("creating the runtime's home: %w", err)
	}
	info, err := os.Stat(string(h))
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o002 != 0 {
		return fmt.Errorf("other users can change %s: set %s to a directory that you own and that only you can write", h, homeVariable)
	}
	// A home may lie inside a fleet's directory, and must not be read with it.
	if _, err := os.Lstat(h.path(manifest.HomeMarker)); err != nil {
		return os.WriteFile(h.path(manifest.HomeMarker), nil, 0o600)
	}
	return nil
}

// listen binds in a private directory and then moves the socket to path. So nobody else can
// ever open it, and it replaces what a killed runtime left. The caller holds the runtime lock.
func (h Home) listen(path string) (net.Listener, error) {
	private := h.path(".bind")
	if err := errors.Join(os.RemoveAll(private), os.Mkdir(private, 0o700)); err != nil {
		return nil, err
	}
	defer os.Remove(private)
	staged := filepath.Join(private, "s")
	listener, err := net.Listen("unix", staged)
	if err != nil {
		return nil, err
	}
	if err = os.Chmod(staged, 0o600); err == nil {
		err = os.Rename(staged, path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
