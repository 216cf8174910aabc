package sync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// lockTimeout is short, so that a loop that waits for another writer still fetches.
const lockTimeout = 10 * time.Second

// pass plans and applies the pending work. After an error, the work is still pending.
func (l *Loop) pass(ctx context.Context) error {
	ctx, span := tracer.Start(ctx, "pass", trace.WithAttributes(attribute.String("commit", l.good.Commit)))
	var result *apply.Result
	good := l.good
	lock := Lock{Holder: l.Holder, Timeout: lockTimeout}
	err := l.reconciler.Locked(ctx, lock, func(applier *apply.Applier) (err error) {
		if err := l.mayWrite(applier.Head()); err != nil {
			return err
		}
		good = l.good
		l.work.whole = l.work.whole || applier.Head().Stamp != l.work.stamp
		if err := l.recordReview(ctx, applier); err != nil {
			return err
		}
		l.tend(ctx, applier)
		if result, err = l.reconcile(ctx, applier); err == nil && l.good == good {
			err = l.startUnblocked(ctx, applier)
		}
		l.work.stamp, l.work.judged = applier.Head().Stamp, applier.Head().Judged
		return err
	})
	endSpan(span, err)
	switch {
	case ctx.Err() != nil || l.good == nil:
	case l.good.Commit == good.Commit && (err != nil || !l.work.commit):
		l.reportPass(result, err)
	case l.good.Commit != good.Commit:
		l.report(Report{Commit: good.Commit, Stage: Synced, Message: "applied in part; a later commit took over", Result: result, Drift: l.work.unhealed()})
	}
	return err
}

// tend comes before planning, so that the plan knows which tasks are done.
func (l *Loop) tend(ctx context.Context, applier *apply.Applier) {
	err := l.reconciler.Tend(ctx, applier, l.good.Fleet, l.work.ended)
	if l.work.routine {
		err = errors.Join(err, l.reconciler.evacuate(ctx, applier))
		// Drift that was left may have been undone by hand.
		for key := range l.work.drift {
			l.work.keys[key] = true
		}
	}
	if l.work.routine && len(l.work.unused) > 0 {
		err = errors.Join(err, l.reconciler.collect(ctx, applier, l.good.Fleet, slices.Collect(maps.Keys(l.work.unused))))
		clear(l.work.unused)
	}
	l.work.routine = false
	if err != nil {
		l.Log.Error("housekeeping failed", "error", err)
	}
	for i, sighting := range l.work.ended {
		// Planning the task heals a crash, and watches it again if it still runs.
		l.work.keys[sighting.Actor.Key] = true
		if i < maxLoggedLines {
			l.logEnd(sighting)
		}
	}
	l.work.ended = nil
}

func (l *Loop) reconcile(ctx context.Context, applier *apply.Applier) (*apply.Result, error) {
	started, w := time.Now(), &l.work
	request, err := l.request(applier.Head(), started)
	if err != nil {
		return nil, err
	}
	judged, err := l.reconciler.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	admitted := l.admit(request, judged, started)
	if w.commit && len(admitted.Changes) > 0 {
		l.report(Report{Commit: l.good.Commit, Stage: Applying, Message: plan.Summary(admitted.Changes)})
	}

	// A rollout may take in the next revision, so the work is handed over before it begins.
	isCommit, isWhole, keys := w.commit, w.whole, w.keys
	w.commit, w.whole, w.keys = false, false, map[manifest.Key]bool{}
	result, err := l.reconciler.Apply(ctx, applier, judged, admitted, ApplyOptions{
		By: l.Holder, Subject: l.good.Subject, Whole: !request.Partial, Progress: l.Progress, PutOff: len(w.putOff) > 0,
		Meanwhile: func() bool { return l.revokeMeanwhile(ctx, applier) },
	})
	l.learn(request.Fleet, judged.Allowed, result, started)
	l.logResult(result, request.Commit, isCommit, time.Since(started))
	if err != nil {
		w.commit, w.whole = w.commit || isCommit, w.whole || isWhole
		maps.Copy(w.keys, keys)
	}
	return result, err
}

// revokeMeanwhile keeps a slow rollout from delaying a revocation. It reports whether a
// new revision has come, whose other changes the next pass applies.
func (l *Loop) revokeMeanwhile(ctx context.Context, applier *apply.Applier) bool {
	select {
	case <-l.Source.Hints():
		l.fetching.due = time.Time{}
	default:
	}
	l.work.stamp = applier.Head().Stamp
	if !l.fetchIfDue(ctx) || !l.work.commit || l.good == nil {
		return false
	}
	request := Request{Fleet: l.good.Fleet, Commit: l.good.Commit, Partial: true, Narrowed: true, onlyRevoke: true}
	request.Keys = slices.Collect(maps.Keys(l.work.keys))
	judged, err := l.reconciler.Plan(ctx, request)
	if err == nil {
		revocations := judged.Allowed.Select(func(step *plan.Step) bool {
			return step.Goal != nil && step.Change.Egress.Revokes() && !step.Removal
		})
		_, err = l.reconciler.Apply(ctx, applier, judged, revocations, ApplyOptions{By: l.Holder, Subject: l.good.Subject})
	}
	l.logFailure(ctx, "cannot revoke during a rollout", err, 0)
	return true
}

func (l *Loop) startUnblocked(ctx context.Context, applier *apply.Applier) error {
	started, err := l.reconciler.Unblock(ctx, applier, l.good.Fleet, slices.Collect(maps.Keys(l.work.waiting)))
	for _, key := range started {
		delete(l.work.waiting, key)
		l.watcher.addStarted(l.good.Fleet.Tasks.Get(key))
	}
	l.work.unblock = err != nil
	return err
}

func (l *Loop) request(head state.Head, now time.Time) (request Request, err error) {
	request = l.good.Request()
	if request.AllowPrune = l.AllowPrune; !request.AllowPrune {
		if request.AllowPrune, err = TrailerAllowsPrune(l.Repository(), head.Settled, l.good.Commit); err != nil {
			return request, err
		}
	}
	if l.work.whole || request.Narrowed {
		return request, nil
	}
	for _, key := range slices.Concat(l.work.withheld, l.work.retries.due(now)) {
		l.work.keys[key] = true
	}
	request.Partial, request.Keys = true, slices.Collect(maps.Keys(l.work.keys))
	return request, nil
}

// TrailerAllowsPrune reports whether a commit after applied, up to tip, lifts the prune
// guard. A trailer that was already applied allows nothing more. Repository may be nil.
func TrailerAllowsPrune(repository *source.Repository, applied, tip string) (bool, error) {
	if repository == nil || tip == "" || tip == applied {
		return false, nil
	}
	// After a rewrite of history, commits that were applied long ago look new.
	if follows, err := repository.IsStrictAncestor(applied, tip); err != nil {
		return false, err
	} else if !follows {
		applied = ""
	}
	return repository.HasTrailer(applied, tip, plan.PruneTrailer, "true")
}
