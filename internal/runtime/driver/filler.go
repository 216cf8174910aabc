package driver

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/internal/runtime/gateway"
	"github.com/axsync/axsync/internal/runtime/room"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/launch"
)

const runnerPatience = 2 * time.Second

var errFilledDisk = errors.New("it was stopped because it filled the runtime's disk")

// confined is a sandbox that is stopped if it fills the disk.
type confined struct {
	*sandbox.Sandbox
	name   string
	link   *gateway.Link
	filled atomic.Bool
}

// track shows a sandbox to the disk's guard until it ends.
func (n *namespaces) track(uid string, box *confined) {
	n.live.Store(box, uid)
	go func() {
		<-box.Done()
		n.live.Delete(box)
	}()
}

func (n *namespaces) tasks() (tasks []room.Task) {
	for key, uid := range n.live.Range {
		box := key.(*confined)
		tasks = append(tasks, room.Task{Name: box.name, Dir: filepath.Join(n.actors, uid.(string)), Stop: box.stopFilling})
	}
	return tasks
}

// stopFilling has the runner end the run, which then stays failed and keeps its log. A sandbox
// whose runner does not, or that goes on writing, is killed.
func (c *confined) stopFilling() {
	ctx, cancel := context.WithTimeout(context.Background(), runnerPatience)
	toldBefore := c.filled.Swap(true)
	told := !toldBefore && ask(ctx, c, launch.MetadataPort, http.MethodPost, launch.DiskFullPath) == nil
	cancel()
	if !told {
		_ = c.Stop(ctx) // with an ended context, it grants no grace and cannot fail
	}
}

func (c *confined) Err() error {
	if c.filled.Load() && c.Sandbox.Err() != nil {
		return errFilledDisk
	}
	return c.Sandbox.Err()
}
