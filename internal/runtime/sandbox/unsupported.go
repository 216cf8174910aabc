//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"

	"github.com/charmbracelet/log"
)

var errUnsupported = errors.New("tasks need Linux namespaces, which this system lacks: " +
	"use a Linux machine or VM, or --sandbox simulated, which runs nothing")

// Host cannot be opened on this system.
type Host struct{}

// Sandbox cannot be started on this system.
type Sandbox struct{}

// Reexec returns at once, since this package starts no process on this system.
func Reexec() {}

// Check says why sandboxes cannot be had.
func Check() error { return errUnsupported }

// Unenforced fails as Check does.
func Unenforced() (string, error) { return "", errUnsupported }

// Open fails as Check does.
func Open(string, func() []byte, *log.Logger, ...string) (*Host, error) { return nil, errUnsupported }

// Start fails as Check does.
func (*Host) Start(context.Context, Spec) (*Sandbox, error) { return nil, errUnsupported }

// Unenforced is the reason of Check.
func (*Host) Unenforced() string { return errUnsupported.Error() }

// UseProxy has no pull to send through one.
func (*Host) UseProxy(func(*http.Request) (*url.URL, error)) {}

// Trusts has no image.
func (*Host) Trusts(string) bool { return false }

// CollectImages has none to remove.
func (*Host) CollectImages([]string) error { return nil }

// Close has nothing to release.
func (*Host) Close() error { return nil }

// Dial fails as Check does.
func (*Sandbox) Dial(context.Context, int) (net.Conn, error) { return nil, errUnsupported }

// DialFromOutside fails as Check does.
func (*Sandbox) DialFromOutside(context.Context, int) (net.Conn, error) { return nil, errUnsupported }

// Terminate has nothing to signal.
func (*Sandbox) Terminate() {}

// Freeze fails as Check does.
func (*Sandbox) Freeze() error { return errUnsupported }

// Thaw fails as Check does.
func (*Sandbox) Thaw() error { return errUnsupported }

// Stop has nothing to stop.
func (*Sandbox) Stop(context.Context) error { return nil }

// Spoke is never closed.
func (*Sandbox) Spoke() <-chan struct{} { return nil }

// Done is never closed.
func (*Sandbox) Done() <-chan struct{} { return nil }

// Err is the error of Check.
func (*Sandbox) Err() error { return errUnsupported }

// Unenforced is the reason of Check.
func (*Sandbox) Unenforced() string { return errUnsupported.Error() }

// CopyInto has nothing to copy where no task runs.
func CopyInto(_, _ string) error { return errors.ErrUnsupported }
