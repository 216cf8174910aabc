package apply

import (
	"context"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/substrate"
)

// A cluster's gateway keeps a policy under the actor's name for up to egressLag after it was
// last asked, and no write, suspend or delete makes it forget. These waits keep a task from
// booting under such a policy.

// lastUse is the latest time at which the gateway may have been asked about the task.
func (t *task) lastUse() time.Time {
	switch found := t.Actor; {
	case t.suspended:
		return t.saved
	case found == nil || found.State == substrate.Suspended && !found.HasSnapshot:
		return time.Time{}
	case found.HasWorker() && t.crash != nil:
		return t.crash.Time
	case found.HasWorker():
		return time.Now()
	default:
		return found.Updated
	}
}

// staleFor is how long a boot could still meet an earlier policy. A process that only goes on
// after a cycle has had that policy anyway.
func (t *task) staleFor() time.Duration {
	boots := t.Has(lifecycle.OpMove) || t.Move.Course == lifecycle.Start
	if !boots || t.actor.IsUp() || t.Move.Holds.Any() {
		return 0
	}
	return min(t.leftOfLag(t.policy.Written), t.leftOfLag(t.lastUse()))
}

// leftOfLag is bounded, since a time may be by Substrate's clock.
func (t *task) leftOfLag(since time.Time) time.Duration {
	return min(time.Until(since.Add(t.egressLag)), t.egressLag)
}

func wait(ctx context.Context, length time.Duration) error {
	if length <= 0 {
		return nil
	}
	return parallel.Pause(ctx, length)
}
