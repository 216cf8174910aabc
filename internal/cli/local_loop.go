package cli

import (
	"context"
	"errors"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/sync"
)

// stopsTogether is for how long a loop that is stopped with its runtime may outlive it.
const stopsTogether = 500 * time.Millisecond

// follow keeps `local down` from stopping the embedded runtime under a loop.
func (c *connection) follow(loop string) (leave func(), err error) {
	if c.home == "" {
		return func() {}, nil
	}
	return c.home.Follow(loop)
}

// keepRuntime has a paused runtime bring its tasks back, once they have lost what the source
// takes from them. With --local it also starts one that has died, which this loop then owns.
func (a *app) keepRuntime(ctx context.Context, c *connection, loop *sync.Loop) {
	for {
		began := time.Now()
		// The loop says why it cannot revoke.
		if loop.AwaitRevocations(ctx, time.Time{}) == nil {
			if err := c.wakeTasks(ctx); err != nil && ctx.Err() == nil {
				loop.Log.Debug("cannot bring the embedded runtime's tasks back", "error", err)
			}
		}
		local.AwaitEnd(ctx, c.home)
		if parallel.Pause(ctx, max(stopsTogether, time.Second-time.Since(began))) != nil {
			return
		}
		if !a.target.local {
			continue
		}
		if _, started, err := a.ensureRuntime(ctx); started != "" {
			c.started = started
			loop.Log.Warn("the embedded runtime was gone, and was started again")
		} else if err != nil && ctx.Err() == nil {
			loop.Log.Error("cannot start the embedded runtime", "error", err)
		}
	}
}

// stopOwnRuntime ends the runtime that this loop started, unless another loop uses it.
func (c *connection) stopOwnRuntime(ctx context.Context, logger *log.Logger) error {
	if c.started == "" {
		logger.Info("stopped; the tasks go on")
		return nil
	}
	logger.Info("suspending the tasks; the next start brings them back with their files")
	err := local.Down(ctx, c.started)
	if errors.Is(err, local.ErrFollowed) {
		logger.Info("the tasks go on after all, since another loop uses the embedded runtime")
		return nil
	}
	return err
}
