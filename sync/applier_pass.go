package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// lockTimeout is short, so that a loop that waits for another writer still takes in new commits.
const lockTimeout = 10 * time.Second

// errOvertaken ends a pass that has written nothing yet, because there is a newer revision.
var errOvertaken = errors.New("a newer revision has arrived")

// runPass does one pass and reports it. After a failure, the next one looks at everything.
func (a *applier) runPass(ctx context.Context) {
	_ = a.loop.narrower.flush(ctx) // The pass tries what is left, too.
	a.reconciler.remember(a.narrowings.take())

	began := time.Now()
	passing, span := tracer.Start(ctx, "pass", trace.WithAttributes(attribute.String("commit", a.good.Commit)))
	var result *apply.Result
	err := a.reconciler.Locked(passing, Lock{Holder: a.loop.Holder, Timeout: lockTimeout}, func(writer *apply.Applier) (err error) {
		result, err = a.pass(passing, writer)
		return err
	})
	if errors.Is(err, errOvertaken) || ctx.Err() != nil {
		span.End()
		return
	}
	endSpan(span, err)
	a.passes.after(err, 0, maxOutageDelay)
	if err != nil {
		a.stamp = unknownStamp
	}
	if err == nil || a.announce(ctx) == nil {
		a.loop.outages.note(ctx, Apply, began, err)
	}
	a.report(result, err)
	a.reviewers.ask(ctx, a.backlog.reviews)
}

func (a *applier) pass(ctx context.Context, writer *apply.Applier) (*apply.Result, error) {
	if err := a.mayWrite(ctx, writer.Head()); err != nil {
		return nil, err
	}
	if writer.Head().Stamp != a.stamp {
		a.stamp = unknownStamp
		_ = a.announce(ctx) // An emptied store has lost that too. The outage says why it fails.
	}
	if err := a.reviewers.record(ctx, writer, a.backlog.reviews); err != nil {
		return nil, err
	}
	a.tend(ctx, writer)

	began := time.Now()
	request, err := a.request(writer.Head(), began)
	if err != nil {
		return nil, err
	}
	passed, err := a.reconciler.pass(ctx, writer, passOptions{
		request: request, by: a.loop.Holder, subject: a.good.Subject, progress: a.loop.Progress,
		admit: func(request Request, judged *plan.Plan) (*plan.Plan, error) {
			return a.admit(ctx, request, judged, began)
		},
		unchecked:  func() bool { return len(a.backlog.unchecked) > 0 },
		superseded: func() bool { return a.loop.follower.latest.Load().Good != a.snapshot.Good || a.hasEvictions() },
	})
	if passed.result == nil {
		return nil, err
	}
	a.keys = a.backlog.learn(a.loop.Log, passed, began)
	a.tracker.follow(passed, true)
	a.loop.logResult(passed, len(a.backlog.deferred), a.good != a.reported, time.Since(began))
	if err == nil {
		err = a.tracker.startDependents(ctx, a.reconciler, writer, passed.request.Fleet)
	}
	a.backlog.reviews = a.reconciler.reviewsFor(writer.Head(), passed.judged)
	if len(a.backlog.deferred) > 0 {
		// While this commit's fleets are at hand, it costs only what it changes.
		a.reconciler.History.trailSince(writer.Head().FullyChecked)
	}
	a.stamp, a.backlog.rollback = writer.Head().Stamp, a.reconciler.orders().current().Rollback
	return passed.result, err
}

// hasEvictions reports whether a worker is about to go. A rollout can outlast it, and so must give way.
func (a *applier) hasEvictions() bool {
	return a.findings.has(func(found findings) bool { return len(found.Draining) > 0 }) ||
		a.tracker.watcher.seen.has(func(one seen) bool {
			_, isEvicted := one.event.(lifecycle.Evicted)
			return isEvicted
		})
}

// mayWrite is asked under the fleet's lease. A new leader whose fetch fails, or brings an
// invalid tip, could hold an older commit than the one applied, and must not go back to it.
func (a *applier) mayWrite(ctx context.Context, head state.Head) error {
	if err := a.loop.lead.check(); err != nil || head.Attempted == a.good.Commit {
		return err
	}
	history := &a.reconciler.History
	if isNewer, _ := history.isBefore(head.Attempted, a.good.Commit); isNewer {
		return nil
	}
	if !a.loop.follower.refresh(ctx, a.ledSince) {
		return errors.New("the source cannot be read, and the commit at hand is not the one last applied")
	}
	if a.snapshot.next.Load() != nil {
		return errOvertaken
	}
	// Later on, only a person can have applied another commit, and that is undone.
	if a.snapshot.Rejected == nil || a.reported != nil || !a.loop.followsGit() {
		return nil
	}
	if wasMissed, err := history.isBefore(a.good.Commit, head.Attempted); !wasMissed {
		return err
	}
	if err := a.enforce(head.Attempted); err != nil {
		return fmt.Errorf("the tip is invalid, and the commit last applied cannot be read: %w", err)
	}
	return nil
}

// tend does what the other workers have found to do. It comes before planning, so that the
// plan knows which tasks have finished. What fails here is found again.
func (a *applier) tend(ctx context.Context, writer *apply.Applier) {
	var found findings
	for _, more := range a.findings.take() {
		found.add(more)
		// Drift that was left may have been undone by hand.
		for key := range a.backlog.drift {
			a.keys[key] = true
		}
	}
	for _, key := range found.Suspects {
		a.keys[key] = true
	}
	a.tracker.watchActive(a.good.Fleet, found.Active)
	seen, done, err := a.tracker.act(ctx, a.reconciler, writer, found.Draining)
	due, ended, alarmErr := a.tracker.ringAlarms(ctx, a.reconciler, writer, a.good.Fleet)
	for _, key := range slices.Concat(seen, due) {
		// Planning the task heals a crash, and watches it again if it still runs.
		a.keys[key] = true
	}
	a.backlog.noteFailedRuns(slices.Concat(done, ended))
	err = errors.Join(err, alarmErr, a.recordUndone(ctx, writer), a.reconciler.collect(ctx, writer, a.good.Fleet, found.Unused))
	if err != nil && ctx.Err() == nil {
		a.loop.Log.Error("housekeeping failed", "error", err)
	}
}

// recordUndone records the narrowings that no plan will show, since a later revision has
// given that reach back. The plan then has the grant, for the rules to judge.
func (a *applier) recordUndone(ctx context.Context, writer *apply.Applier) error {
	newest, undone := a.loop.follower.latest.Load().Readable, map[manifest.Key]lifecycle.Narrow{}
	// Most tasks of a large narrowing are alike, so the last that was not undone answers for them.
	var standing [3]egress.Policy
	for key, narrowed := range a.reconciler.unrecorded {
		a.keys[key] = true
		task := newest.Tasks.Get(key)
		if task == nil {
			continue
		}
		wanted := newest.EgressOf(task)
		policies := [...]egress.Policy{narrowed.before, narrowed.after, wanted}
		if slices.EqualFunc(policies[:], standing[:], egress.Policy.Equal) || !egress.Compare(narrowed.after, egress.Within(narrowed.before, wanted)).Grants() {
			standing = policies
			continue
		}
		limit := func(policy egress.Policy) egress.Policy { return egress.Take(policy, narrowed.before, narrowed.after) }
		// The task may have had another policy written since.
		if live, err := a.loop.Target.Substrate.Policy(ctx, key); err == nil && live.Rules.Equal(narrowed.after) {
			undone[key] = lifecycle.Narrow{Verb: "revoke", Limit: limit}
		}
	}
	return a.reconciler.recordNarrowings(ctx, writer, undone, a.loop.Holder)
}

func (a *applier) request(head state.Head, now time.Time) (request Request, err error) {
	request = a.good.Request()
	request.Newest = func() *manifest.Fleet { return a.loop.follower.latest.Load().Readable }
	// An invalid commit that this loop never saw may have revoked what this one still has.
	request.GrantNothing = a.good != a.snapshot.Good
	request.AllowPrune = a.loop.AllowPrune
	if !request.AllowPrune {
		if request.AllowPrune, err = TrailerAllowsPrune(a.reconciler.History.Repository, head.FullyApplied, a.good.Commit); err != nil {
			return request, err
		}
	}
	denied, needsWhole := a.backlog.rechecks(a.good.Fleet)
	if a.stamp == unknownStamp || request.Narrowed || needsWhole {
		return request, nil
	}
	for _, key := range slices.Concat(a.backlog.deferred, denied, a.backlog.retries.due(now)) {
		a.keys[key] = true
	}
	request.Partial, request.Keys = true, slices.Collect(maps.Keys(a.keys))
	return request, nil
}

// admit says what of a plan the loop applies now.
func (a *applier) admit(ctx context.Context, request Request, judged *plan.Plan, now time.Time) (*plan.Plan, error) {
	// What looks like drift may be another replica's narrowing, by a commit that is not here yet.
	if slices.ContainsFunc(judged.Allowed.Changes, healsByGranting) {
		a.loop.follower.refresh(ctx, now)
		if a.snapshot.next.Load() != nil {
			a.stamp = unknownStamp
			return nil, errOvertaken
		}
	}
	// A newer commit's revocations are in this plan, so a deferred change that it takes back would pass for applied.
	if len(a.backlog.deferred) > 0 && a.good == a.reported && a.loop.follower.latest.Load().Good != a.snapshot.Good {
		return nil, errOvertaken
	}
	admitted := a.backlog.admit(a.loop, request, judged, a.good != a.reported, now)
	if a.good != a.reported && len(admitted.Changes) > 0 {
		a.loop.lead.report(Report{Commit: a.good.Commit, Stage: Applying, Message: plan.Summary(admitted.Changes)})
	}
	return admitted, nil
}

func healsByGranting(change *plan.Change) bool {
	return change.Cause == plan.Drift && change.Action == plan.Update && change.Egress.Grants()
}

// report says how the revision in force stands. Result is nil if no pass has run.
func (a *applier) report(result *apply.Result, err error) {
	report := a.backlog.report(a.good, a.tracker.isStarting())
	report.Result = result
	switch isNew := a.good != a.reported; {
	case err != nil && !isNew:
		return // An outage says nothing new about a commit that was applied.
	case err != nil:
		report.Stage, report.Message, report.Deferred = Unavailable, "not applied yet: the target is unavailable; see axsync's log", false
	case len(a.keys) > 0 && a.loop.follower.latest.Load().Good != a.snapshot.Good:
		report.Stage, report.Message, report.Deferred = Synced, "applied in part; a later commit took over", false
	case len(a.keys) > 0:
		return // The next pass, which follows at once, says how those tasks stand.
	default:
		a.reported = a.good
	}
	a.backlog.failedRuns = nil
	a.loop.lead.report(report)
}
