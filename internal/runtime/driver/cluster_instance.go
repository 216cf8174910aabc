package driver

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/axsync/axsync/launch"
)

// Evictable is an Instance on a worker that can be drained.
type Evictable interface {
	// Evict sends SIGTERM to the main process.
	Evict()
	// LoseWorker kills the sandbox, as the end of its worker's pod does.
	LoseWorker()
}

var errWorkerGone = errors.New("its worker is gone")

// hosted is one stay of a sandbox on a worker of a cluster, which does not notice when the
// main process ends.
type hosted struct {
	box         *confined
	templateUID string
	stay        context.Context
	// leave ends the stay, and cuts the router's connections.
	leave func(cause error)
}

func newHosted(box *confined, templateUID string, down func()) *hosted {
	stay, cancel := context.WithCancelCause(context.Background())
	down = sync.OnceFunc(down)
	return &hosted{box, templateUID, stay, func(cause error) {
		cancel(cause)
		down()
	}}
}

func (h *hosted) Dial(ctx context.Context, port int) (net.Conn, error) {
	connection, err := h.box.DialFromOutside(ctx, port)
	if err == nil {
		context.AfterFunc(h.stay, func() { _ = connection.Close() })
	}
	return connection, err
}

func (h *hosted) kill() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	_ = h.box.Freeze()    // so that nothing hears the SIGTERM of Stop
	_ = h.box.Stop(ended) // it cannot fail
}

func (h *hosted) Stop(context.Context) error {
	h.kill()
	h.leave(nil)
	return nil
}

func (h *hosted) Evict() { h.box.Terminate() }

func (h *hosted) LoseWorker() {
	h.kill()
	h.leave(errWorkerGone)
}

func (h *hosted) Done() <-chan struct{} { return h.stay.Done() }
func (h *hosted) Err() error            { return context.Cause(h.stay) }
func (h *hosted) Amend(*launch.Status)  {}
