package sync

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// passOptions are all that differs between a pass of the loop and one of a command.
type passOptions struct {
	request     Request
	by, subject string
	// review may record an approval, and reports whether it did. It may be nil.
	review func(*plan.Plan) (bool, error)
	// admit says what of a plan to apply, or why not to.
	admit func(Request, *plan.Plan) (*plan.Plan, error)
	// agreed is the plan that a person has seen, if any. Only a task's end may change it afterwards.
	agreed *plan.Plan

	// These are as for ApplyOptions, and may be nil.
	progress              func(done, total int)
	unchecked, superseded func() bool
}

// passed is what a pass came to. Judged is nil if nothing was planned, and result if nothing was applied.
type passed struct {
	// request is what was planned, which a rollback may have changed.
	request       Request
	judged        *plan.Plan
	result        *apply.Result
	wasSuperseded bool
}

// pass plans a request and applies it. `apply`, `rollback` and the loop all run this one.
func (r *Reconciler) pass(ctx context.Context, writer *apply.Applier, options passOptions) (p passed, err error) {
	if p.request, p.judged, err = r.planInForce(ctx, options.request); err != nil {
		return p, err
	}
	planAgainIf := func(isOutdated bool, err error) error {
		if err == nil && isOutdated {
			p.request, p.judged, err = r.planInForce(ctx, options.request)
		}
		return err
	}
	if options.review != nil {
		if err := planAgainIf(options.review(p.judged)); err != nil {
			return p, err
		}
	}
	if options.agreed != nil && !p.judged.DoesTheSameAs(options.agreed) {
		return p, errStale
	}
	if err := planAgainIf(r.recordEnds(ctx, writer, p.judged, p.request.Unfollowed)); err != nil {
		return p, err
	}
	if err := r.noteApprovals(ctx, writer, p.judged); err != nil {
		return p, err
	}
	admitted, err := options.admit(p.request, p.judged)
	if err == nil {
		err = writer.RecordOrders(ctx, r.orders().current())
	}
	if err == nil {
		err = r.Project.claim(ctx, writer)
	}
	if err != nil {
		return p, err
	}

	applying := ApplyOptions{By: options.by, Subject: options.subject, Progress: options.progress, Request: p.request}
	if p.request.IsRollback {
		applying.Subject = "(rolled back)"
	}
	applying.Unchecked = options.unchecked != nil && options.unchecked()
	if options.superseded != nil {
		applying.Superseded = func() bool {
			p.wasSuperseded = p.wasSuperseded || options.superseded()
			return p.wasSuperseded
		}
	}
	p.result, err = r.Apply(ctx, writer, p.judged, admitted, applying)
	if err == nil {
		clear(r.unrecorded)
	}
	return p, err
}

// recordEnds records what a plan cannot see, that a task has finished, and reports whether any
// has. It asks about each task that is to restart and, with no loop to watch them, about all that change.
func (r *Reconciler) recordEnds(ctx context.Context, writer *apply.Applier, judged *plan.Plan, isUnfollowed bool) (bool, error) {
	restarting := map[manifest.Key]bool{}
	for _, step := range judged.Allowed.Steps {
		if step.Rolls() {
			restarting[step.Key] = true
		}
	}
	sightings, err := r.LookAt(ctx, slices.Collect(maps.Keys(restarting)))
	if err != nil {
		return false, err
	}
	if isUnfollowed {
		ended, _ := r.findEnds(ctx, slices.DeleteFunc(slices.Clone(judged.Changes), func(change *plan.Change) bool { return restarting[change.Key] }))
		sightings = slices.AppendSeq(sightings, maps.Values(ended))
	}
	done, err := r.Tend(ctx, writer, &manifest.Fleet{}, sightings)
	return len(done) > 0, err
}

// Tend does what sightings call for: a task that has finished or idles gives its worker back,
// and one that is evicted or whose runner has died gets another.
func (r *Reconciler) Tend(ctx context.Context, writer *apply.Applier, fleet *manifest.Fleet, sightings []lifecycle.Sighting) ([]*plan.Step, error) {
	sightings = slices.Clone(sightings)
	if err := r.lookAgain(ctx, sightings); err != nil {
		return nil, err
	}
	events := Events{}
	for _, sighting := range sightings {
		if sighting.Actor == nil {
			continue
		}
		if event := sighting.Event(fleet.Tasks.Get(sighting.Actor.Key), time.Time{}, time.Now()); event != nil {
			events[sighting.Actor.Key] = event
		}
	}
	return r.Do(ctx, writer, events, "")
}

// collect deletes what a sweep found unused. A record may have come to need it since, as the
// way back of a rollout.
func (r *Reconciler) collect(ctx context.Context, writer *apply.Applier, fleet *manifest.Fleet, candidates plan.Unused) error {
	if len(candidates.Templates)+len(candidates.Policies) == 0 {
		return nil
	}
	records, err := r.State.Records(ctx, r.Owner())
	if err != nil {
		return err
	}
	return writer.Collect(ctx, r.Owner(), fleet, usesOf(records).Leave(candidates))
}

func usesOf(records map[manifest.Key]*state.Record) plan.Uses {
	uses := plan.NewUses()
	for key, record := range records {
		if record.Task != nil {
			uses.AddRecord(key.Atespace, record.Task)
		}
	}
	return uses
}
