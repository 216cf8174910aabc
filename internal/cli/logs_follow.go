package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

const (
	followPause = 100 * time.Millisecond
	// followQuiet is how long a task may be out of reach before the follower says so.
	followQuiet = 5 * time.Second
)

// followLog goes on with a log whose first answer has ended, across the router's timeout and
// the task's restarts, until the command has ended or the task is removed. It wakes nothing.
func (a *app) followLog(ctx context.Context, target sync.Target, task reachedTask, log *substrate.LogReader, out io.Writer) error {
	for lastSeen, said := time.Now(), false; log.CanGoOn(); {
		sighting, err := target.Look(ctx, task.Key)
		switch actor := sighting.Actor; {
		case err != nil && !errors.Is(err, substrate.ErrUnreachable):
			return err
		case err != nil:
		case actor == nil || actor.UID != task.actor.UID || actor.Holds.Has(hold.Retired):
			return nil
		case actor.Holds.Has(hold.Finished):
			return a.readStoredLog(ctx, target, task, log, out)
		case sighting.Runner != nil:
			ended, answers := sighting.Outcome() != nil, log.Answers()
			if err := log.Read(ctx, out, !ended); ended && err == nil {
				return nil
			}
			if log.Answers() > answers {
				lastSeen, said = time.Now(), false
			}
		}
		if !said && time.Since(lastSeen) > followQuiet {
			a.say("%s is not running; waiting for it.", task.Key)
			said = true
		}
		if err := parallel.Pause(ctx, min(followPause+time.Since(lastSeen)/10, time.Second)); err != nil {
			return err
		}
	}
	return nil
}
