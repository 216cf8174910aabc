package sync

import (
	"context"
	"errors"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

const (
	announceInterval = 10 * time.Second
	// unknownStamp is no store's, so the next pass looks at the whole fleet.
	unknownStamp = "unknown"
)

// applier is the worker that holds leases. The others only add to its queues, and each of
// its passes works from the fleet as it is then.
type applier struct {
	loop       *Loop
	wake       chan struct{}
	narrowings queue[narrowing]
	findings   queue[findings]
	approvals  queue[state.Approval]

	snapshot *snapshot
	// good is the revision in force, and reported the last one whose pass has ended.
	good, reported *Loaded
	// reconciler is nil until the fleet has a name.
	reconciler *Reconciler
	tracker    *tracker
	backlog    backlog
	// keys are the objects to plan next. Stamp is that of our last write: another one in the
	// store means another writer, or that it was emptied.
	keys  map[manifest.Key]bool
	stamp string

	// leader is the other replica that leads, and ledSince when this one began to.
	leader   string
	ledSince time.Time

	passes, announcements, checks schedule
	reviewers                     reviewers
	promoter                      promoter
}

func newApplier(loop *Loop, first *snapshot) *applier {
	a := &applier{loop: loop, wake: newSignal(), snapshot: first, backlog: newBacklog(), keys: map[manifest.Key]bool{}, stamp: unknownStamp}
	a.narrowings.wake, a.findings.wake, a.approvals.wake = a.wake, a.wake, a.wake
	a.tracker = newTracker(loop.Target, loop.Log, a.wake)
	a.reviewers = reviewers{loop: loop, approvals: &a.approvals}
	return a
}

func (a *applier) run(ctx context.Context) {
	defer a.reviewers.asking.Wait()
	defer a.loop.lead.resign(ctx)
	defer a.withdraw(ctx)
	for ctx.Err() == nil {
		a.advance()
		pause := electionInterval
		if a.reconciler != nil {
			pause = min(pause, a.work(ctx))
		}
		select {
		case <-ctx.Done():
		case <-a.wake:
		case <-time.After(pause):
		}
	}
}

// advance takes in the snapshots that have been published.
func (a *applier) advance() {
	for next := range a.snapshot.later() {
		if a.reconciler == nil && next.Fleet != "" {
			a.reconciler = a.loop.newReconciler(next.Identity)
		}
		if next.Good != a.snapshot.Good {
			a.good = next.Good
			a.retryRemovals()
		}
		a.followHistory(next)
		if next.Whole {
			a.stamp = unknownStamp
		}
		for _, key := range next.Changed {
			a.keys[key] = true
			delete(a.backlog.retries, key)
		}
		a.snapshot, a.passes = next, schedule{}
	}
}

// retryRemovals looks again at the objects that were not removed for lack of proof. What mends
// that, such as deleting a stray copy, changes no object.
func (a *applier) retryRemovals() {
	for key, retry := range a.backlog.retries {
		if retry.change == nil && a.good != nil && a.good.Fleet.Tasks.Get(key) == nil {
			a.keys[key] = true
			delete(a.backlog.retries, key)
		}
	}
}

// followHistory tells the history of the snapshot that follows the applier's.
func (a *applier) followHistory(next *snapshot) {
	if a.reconciler == nil {
		return
	}
	switch history := &a.reconciler.History; {
	case next.Rejected != nil && a.loop.followsGit():
		history.follow(next.Rejected.Commit, nil)
		history.accepted = [2]*Loaded{}
	case next.Good == a.snapshot.Good:
	case a.loop.followsGit():
		history.follow(next.Good.Commit, nil)
		history.accepted = [2]*Loaded{history.accepted[1], next.Good}
	default:
		history.follow(next.Good.Commit, next.Good)
	}
}

// work does what is due, and returns how long it is until more may be.
func (a *applier) work(ctx context.Context) time.Duration {
	a.reconciler.remember(a.narrowings.take())
	isLeading := a.elect(ctx)
	if a.good == nil && a.snapshot.Rejected != nil && a.checks.isDue() {
		a.recoverGood(ctx)
	}
	if !isLeading {
		a.findings.take()
		return electionInterval
	}
	if a.announcements.isDue() {
		_ = a.announce(ctx) // The outage says why.
	}
	if a.good == nil {
		return electionInterval
	}
	if a.checks.isDue() {
		a.checkStore(ctx)
	}
	wasStarting := a.tracker.isStarting()
	a.tracker.takeSettled()
	switch {
	case a.hasWork() && a.passes.isDue():
		a.runPass(ctx)
	case wasStarting && !a.tracker.isStarting() && !a.hasWork():
		a.report(nil, nil)
	}
	if a.hasWork() {
		return time.Until(a.passes.due)
	}
	if !a.takesPartInPromotion() {
		return time.Until(a.checks.due)
	}
	if a.promoter.checks.isDue() {
		a.promote(ctx)
	}
	return min(time.Until(a.checks.due), time.Until(a.promoter.checks.due))
}

func (a *applier) hasWork() bool {
	hasNews := !a.findings.isEmpty() || !a.approvals.isEmpty() || a.tracker.hasNews() || len(a.reconciler.unrecorded) > 0 ||
		a.tracker.timetable.isDue(a.reconciler.now())
	return hasNews || a.good != a.reported || a.stamp == unknownStamp || len(a.keys) > 0 || len(a.backlog.retries.due(time.Now())) > 0
}

// elect keeps the lead, or tries to take it.
func (a *applier) elect(ctx context.Context) (isLeading bool) {
	lead, began := &a.loop.lead, time.Now()
	if lead.check() == nil {
		return true
	}
	a.tracker.clear()
	lead.resign(ctx)
	err := lead.take(ctx, a.reconciler.Identity)
	if held, isHeld := errors.AsType[*state.HeldError](err); isHeld {
		a.standBy(ctx, held.Holder)
		return false
	}
	if err != nil {
		a.loop.outages.note(ctx, WriteState, began, err)
		return false
	}
	if a.leader != "" {
		a.loop.Log.Info("leading")
	}
	// The last leader may have seen a later commit, and left work half done.
	a.leader, a.ledSince, a.backlog, a.stamp, a.reported, a.passes = "", began, newBacklog(), unknownStamp, nil, schedule{}
	a.announcements = schedule{}
	parallel.Wake(a.loop.follower.wake)
	lead.reportRejected(a.loop.follower.latest.Load())
	return true
}

// standBy leaves it to the leader to record what this replica narrows.
func (a *applier) standBy(ctx context.Context, leader string) {
	clear(a.keys)
	clear(a.reconciler.unrecorded)
	for _, duty := range []Duty{WriteState, Apply} {
		a.loop.outages.note(ctx, duty, time.Now(), nil)
	}
	if leader != a.leader {
		a.leader = leader
		a.loop.Log.Info("standing by", "leader", leader)
		a.loop.tellRole(false)
	}
}

// recoverGood finds the last good commit for a loop that has started on a broken tip.
func (a *applier) recoverGood(ctx context.Context) {
	head, err := a.loop.Target.State.Head(ctx, a.reconciler.Owner())
	if err == nil && a.loop.followsGit() && head.Attempted != "" {
		err = a.enforce(head.Attempted)
	}
	if a.good == nil {
		a.checks.after(err, max(a.loop.Interval, firstDelay), maxOutageDelay)
	}
}

// enforce reads an earlier commit from the history, to stand in for a tip that is not valid.
func (a *applier) enforce(commit string) error {
	loaded, err := a.reconciler.History.At(commit)
	if err != nil {
		return err
	}
	a.loop.Log.Info("enforcing the last good commit", "commit", display.ShortCommit(commit))
	a.good, a.stamp = loaded, unknownStamp
	a.loop.tellLoaded(loaded)
	return nil
}

// announce tells `apply` that a loop would undo it. As a write, it also shows that the state can be written.
func (a *applier) announce(ctx context.Context) error {
	began := time.Now()
	err := a.loop.Target.State.Announce(ctx, a.reconciler.Owner(), a.loop.Holder, 3*announceInterval)
	a.loop.outages.note(ctx, WriteState, began, err)
	a.announcements.after(err, announceInterval, announceInterval)
	return err
}

func (a *applier) withdraw(ctx context.Context) {
	if a.loop.lead.check() == nil {
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = a.loop.Target.State.Announce(bounded, a.reconciler.Owner(), "", 0) // It expires anyway.
	}
}

// checkStore looks for what others have written: records, the findings of standbys, and reviews.
func (a *applier) checkStore(ctx context.Context) {
	if head, err := a.loop.Target.State.Head(ctx, a.reconciler.Owner()); err == nil && head.Stamp != a.stamp {
		a.stamp = unknownStamp
	}
	a.loop.sweeper.collectNotes(ctx, a.reconciler.Owner())
	a.reviewers.ask(ctx, a.backlog.reviews)
	a.checks.after(nil, a.loop.Interval, 0)
}
