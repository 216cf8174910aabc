// Package batch carries many unary gRPC calls on one stream. Over a local socket, opening and
// closing a stream costs several times what the call itself does.
//
// Nothing waits for a batch to fill, and no reply waits for another. After a change to
// batch.proto, run `buf generate` in this directory.
package batch

import (
	"context"
	"runtime"
	"sync"

	"github.com/axsync/axsync/internal/parallel"
)

// maxBytes closes a batch, and bounds a request, so that the two stay within gRPC's default limit of 4 MiB.
const maxBytes = 256 << 10

// outbox has the parts that are yet to be sent.
type outbox struct {
	wake  chan struct{}
	mutex sync.Mutex
	parts []*Part
}

func newOutbox() *outbox { return &outbox{wake: make(chan struct{}, 1)} }

func (o *outbox) add(part *Part) {
	o.mutex.Lock()
	o.parts = append(o.parts, part)
	o.mutex.Unlock()
	parallel.Wake(o.wake)
}

// drain sends what is added, until ctx ends or a send fails.
func (o *outbox) drain(ctx context.Context, send func(*Batch) error) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-o.wake:
		}
		// Goroutines that are ready to run may have parts too.
		runtime.Gosched()
		for parts := o.take(); len(parts) > 0; parts = o.take() {
			if send(&Batch{Parts: parts}) != nil {
				return
			}
		}
	}
}

func (o *outbox) take() []*Part {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	count := 0
	for size := 0; count < len(o.parts) && size < maxBytes; count++ {
		size += len(o.parts[count].Method) + len(o.parts[count].Body)
	}
	taken := o.parts[:count:count]
	o.parts = append([]*Part(nil), o.parts[count:]...)
	return taken
}
