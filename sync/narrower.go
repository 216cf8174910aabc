package sync

import (
	"context"
	"maps"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
)

// forgetInterval is how often the narrower drops the tasks that have left Git and lost all their reach.
const forgetInterval = 10 * time.Minute

// narrower takes reach away as soon as a revision does. It waits for nothing but Substrate,
// and works on every replica, since nobody leads while the state store is away.
type narrower struct {
	loop *Loop
	wake chan struct{}
	// flushes get the outcome of the next round.
	flushes chan chan error
	// done is what the applier is to record.
	done *queue[narrowing]

	snapshot *snapshot
	// reconciler is nil until the losses of the first revision are known.
	reconciler *Reconciler
	losses     losses
	retry      schedule
	err        error
}

func (n *narrower) run(ctx context.Context) {
	for forget := time.Tick(forgetInterval); ; {
		var retry <-chan time.Time
		if n.err != nil {
			retry = time.After(time.Until(n.retry.due))
		}
		select {
		case <-ctx.Done():
			return
		case <-forget:
			n.forgetClosed(ctx)
		case <-retry:
			n.round(ctx)
		case <-n.wake:
			n.round(ctx)
		case outcome := <-n.flushes:
			n.round(ctx)
			outcome <- n.err
		}
	}
}

// flush returns once each revocation that the follower has read was tried, and says if one is left.
func (n *narrower) flush(ctx context.Context) error {
	outcome := make(chan error, 1)
	select {
	case n.flushes <- outcome:
		return <-outcome
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *narrower) round(ctx context.Context) {
	began, hasNews := time.Now(), n.advance()
	if n.snapshot.Readable == nil || !hasNews && (n.err == nil || !n.retry.isDue()) {
		return
	}
	n.err = n.narrow(ctx, began)
	n.retry.after(n.err, 0, maxNarrowingDelay)
	n.loop.outages.note(ctx, Revoke, began, n.err)
}

func (n *narrower) advance() (hasNews bool) {
	for next := range n.snapshot.later() {
		if before := n.snapshot.Readable; n.reconciler != nil && next.Readable != before {
			keys := next.Changed
			if next.Whole {
				keys = next.Readable.Keys()
				keys = append(keys, missingFrom(next.Readable, before)...)
			}
			n.losses.addBetween(before, next.Readable, keys)
		}
		n.snapshot, hasNews = next, true
	}
	return hasNews
}

func missingFrom(fleet, earlier *manifest.Fleet) (keys []manifest.Key) {
	for key := range earlier.Tasks.All() {
		if fleet.Tasks.Get(key) == nil {
			keys = append(keys, key)
		}
	}
	return keys
}

func (n *narrower) narrow(ctx context.Context, began time.Time) (err error) {
	if n.reconciler == nil {
		reconciler := n.loop.newReconciler(n.snapshot.Identity)
		if n.losses, err = reconciler.firstLosses(ctx, n.snapshot.Readable); err != nil {
			return err
		}
		n.reconciler = reconciler
		n.advance()
	}
	if len(n.losses.byTask) == 0 {
		return nil
	}
	narrowing, span := tracer.Start(ctx, "narrow")
	result := n.reconciler.narrow(narrowing, n.losses.events(n.snapshot.Readable, n.snapshot.Part), false)
	endSpan(span, result.err)
	maps.DeleteFunc(n.losses.byTask, func(key manifest.Key, _ []loss) bool { return !result.failed[key] })
	if len(result.done) > 0 {
		n.loop.Log.Info("revoked", "from", display.Count(len(result.done), "task"), "took", time.Since(began).Round(time.Millisecond))
		if n.loop.Revoked != nil {
			n.loop.Revoked(time.Since(n.snapshot.Read))
		}
	}
	n.done.add(result.done...)
	return result.err
}

func (n *narrower) forgetClosed(ctx context.Context) {
	for key := range n.losses.unread {
		if n.snapshot.next.Load() != nil {
			return
		}
		if policy, err := n.loop.Target.Substrate.Policy(ctx, key); err == nil && len(policy.Rules) == 0 {
			delete(n.losses.unread, key)
		}
	}
}
