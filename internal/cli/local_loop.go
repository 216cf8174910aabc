package cli

import (
	"context"
	"errors"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runtime/local"
)

// follow keeps `local down` from stopping the embedded runtime under a loop.
func (c *connection) follow(loop string) (leave func(), err error) {
	if c.home == "" {
		return func() {}, nil
	}
	return c.home.Follow(loop)
}

// keepRuntime starts the embedded runtime again when it has died. This loop then owns it.
func (a *app) keepRuntime(ctx context.Context, c *connection, logger *log.Logger) {
	for parallel.Pause(ctx, time.Second) == nil {
		_, started, err := a.ensureRuntime(ctx)
		if started != "" {
			c.started = started
			logger.Warn("the embedded runtime was gone, and was started again")
		}
		// Another command may have started it first, and left it paused.
		if err == nil {
			err = c.wakeTasks(ctx)
		}
		if err != nil && ctx.Err() == nil {
			logger.Error("cannot start the embedded runtime", "error", err)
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
