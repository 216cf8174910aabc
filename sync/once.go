package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// Once plans and applies the files of a checkout, for a command.
type Once struct {
	*Reconciler
	// Loaded may be invalid, and then only its revocations are applied.
	Loaded *Loaded
	// Request has the command's choices. What Loaded decides is filled in.
	Request Request
	Lock    Lock
	// AllowOlder allows a commit that is an ancestor of the one applied.
	AllowOlder bool
	// Settle is how long Wait wants a task to stay Ready; zero is DefaultSettle.
	Settle time.Duration
	// Saved is the fingerprint of a saved plan, if one is applied.
	Saved string

	// Show is given a plan before it is applied, maybe more than once.
	Show func(*plan.Plan) error
	// Confirm asks a person, and is nil if nobody is asked.
	Confirm func(question string) error
	// Wake is called once the revocations have landed, before any task is started.
	Wake     func(context.Context) error
	Warn     func(format string, values ...any)
	Progress func(done, total int)

	// Plan and Result are what it has come to so far, and Follower is the loop that follows the fleet.
	Plan     *plan.Plan
	Result   *apply.Result
	Follower string

	tracker *tracker
	fleet   *manifest.Fleet
}

// Refusal is an error by which a rule or a guard stops a command.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

func refuse(format string, values ...any) error { return Refusal{fmt.Errorf(format, values...)} }

var errStale = refuse("the plan is stale: the manifests or the live fleet moved since it was made; plan again")

// MakePlan shows what Apply would do, and writes nothing.
func (o *Once) MakePlan(ctx context.Context) (*plan.Plan, error) {
	head, err := o.State.Head(ctx, o.Owner())
	if err != nil {
		return nil, err
	}
	o.Follower, _ = o.State.Follower(ctx, o.Owner()) // Planning says why the state cannot be read.
	request, err := o.request(head)
	if err != nil {
		return nil, err
	}
	request.IsPreview = true
	_, judged, err := o.planInForce(ctx, request)
	return judged, err
}

func (o *Once) request(head state.Head) (Request, error) {
	o.History.follow(o.Loaded.Commit, o.Loaded)
	request, whole := o.Request, o.Loaded.Request()
	request.Fleet, request.Commit, request.Partial, request.Narrowed, request.Keys = whole.Fleet, whole.Commit, whole.Partial, whole.Narrowed, whole.Keys
	byTrailer, err := TrailerAllowsPrune(o.History.Repository, head.FullyApplied, o.Loaded.Commit)
	request.AllowPrune, request.AllOrNothing = request.AllowPrune || byTrailer && o.isCommitted(), true
	request.Unfollowed = o.Follower == ""
	return request, err
}

// Apply narrows first. If an obstacle then keeps the rest from being applied, the error says so.
func (o *Once) Apply(ctx context.Context) error {
	o.History.follow(o.Loaded.Commit, o.Loaded)
	head, stateErr := o.State.Head(ctx, o.Owner())
	if err := o.checkCommit(head); err != nil {
		return err
	}
	obstacle := cmp.Or(o.Loaded.Invalid(), stateErr)
	if stateErr == nil {
		o.warnOfLoop(ctx)
	}
	// No lease is held while a person reads, so the plan is made again afterwards.
	var agreed *plan.Plan
	if obstacle == nil && (o.Confirm != nil || o.Saved != "") {
		if agreed, obstacle = o.MakePlan(ctx); obstacle == nil {
			if err := o.agree(agreed); err != nil {
				return err
			}
		}
	}
	if obstacle != nil && o.Saved != "" {
		return obstacle
	}

	found, err := o.firstLosses(ctx, o.Loaded.Readable)
	if err != nil {
		return cmp.Or(obstacle, err)
	}
	events := found.events(o.Loaded.Readable, o.Loaded.Below)
	if obstacle != nil && o.Confirm != nil {
		if err := o.agreeToRevoke(ctx, events, obstacle); err != nil {
			return err
		}
	}
	began := time.Now()
	narrowed := o.narrow(ctx, events, false)
	o.remember(narrowed.done)
	if obstacle == nil {
		obstacle = o.applyAll(ctx, agreed)
	}
	if obstacle == nil || o.Result != nil {
		return obstacle
	}
	return o.endWithRevocations(ctx, events, narrowed, time.Since(began), obstacle)
}

func (o *Once) warnOfLoop(ctx context.Context) {
	o.Follower, _ = o.State.Follower(ctx, o.Owner()) // The pass says why the state cannot be read.
	if o.Follower != "" {
		o.Warn("Warning: a loop follows this fleet, and will undo what its source does not have: %s. "+
			"To take a host away for good, commit that or use `axsync block`.", o.Follower)
	}
}

// agree has a person, or the saved plan, agree to a plan.
func (o *Once) agree(judged *plan.Plan) error {
	o.Plan = judged
	if o.Saved != "" && o.Saved != judged.Fingerprint() {
		return refuse("nothing was applied: %w", errStale)
	}
	if err := o.present(judged); err != nil {
		return refuse("nothing was applied: %w", err)
	}
	switch {
	case o.Saved != "" || len(judged.Allowed.Changes) == 0:
		return nil
	case judged.Refusal() != nil:
		return o.Confirm("Apply the revocations, which nothing defers?")
	}
	return o.Confirm("Apply these changes?")
}

// present shows a plan, and refuses one that removes too much.
func (o *Once) present(judged *plan.Plan) error {
	if err := o.Show(judged); err != nil {
		return err
	}
	if guard := judged.Violation(plan.PruneRule); guard != nil {
		return refuse("%s", guard.Message)
	}
	return nil
}

func (o *Once) agreeToRevoke(ctx context.Context, events map[manifest.Key]lifecycle.Narrow, obstacle error) error {
	found := o.narrow(ctx, events, true)
	if len(found.done) == 0 {
		return obstacle
	}
	if err := o.Show(o.revocationsOf(ctx, found)); err != nil {
		return err
	}
	return o.Confirm(fmt.Sprintf("Only these revocations can be applied: %s. Apply them?", obstacle))
}

func (o *Once) revocationsOf(ctx context.Context, narrowed narrowings) *plan.Plan {
	steps := make([]*plan.Step, len(narrowed.done))
	for i, one := range narrowed.done {
		steps[i] = one.step
	}
	return o.markEnds(ctx, plan.OfRevocations(o.Identity, o.Loaded.Commit, o.Loaded.Readable, steps))
}

// endWithRevocations records and shows the narrowing of an apply that got no further.
func (o *Once) endWithRevocations(ctx context.Context, events map[manifest.Key]lifecycle.Narrow, narrowed narrowings, took time.Duration, obstacle error) error {
	if len(events) > 0 {
		lock := o.Lock
		lock.Timeout = min(lock.Timeout, urgentLockTimeout)
		// If this fails, the next apply records them.
		_ = o.Locked(ctx, lock, func(writer *apply.Applier) error { return o.recordNarrowings(ctx, writer, events, lock.Holder) })
	}
	if len(narrowed.done) == 0 {
		if _, isRefusal := errors.AsType[Refusal](obstacle); isRefusal {
			obstacle = fmt.Errorf("nothing was applied: %w", obstacle)
		}
		return errors.Join(obstacle, narrowed.err)
	}
	o.Plan, o.Result = o.revocationsOf(ctx, narrowed), &apply.Result{Elapsed: took}
	for _, step := range o.Plan.Steps {
		o.Result.Outcomes = append(o.Result.Outcomes, apply.Outcome{Step: step})
	}
	return errors.Join(fmt.Errorf("only revocations were applied: %w", obstacle), narrowed.err, o.Show(o.Plan))
}

func (o *Once) applyAll(ctx context.Context, agreed *plan.Plan) error {
	if err := o.Wake(ctx); err != nil {
		return err
	}
	return o.Locked(ctx, o.Lock, func(writer *apply.Applier) error {
		if err := o.checkCommit(writer.Head()); err != nil {
			return err
		}
		request, err := o.request(writer.Head())
		if err != nil {
			return err
		}
		return o.pass(ctx, writer, request, o.Loaded.Subject, agreed)
	})
}

// pass also does the housekeeping of a loop, once.
func (o *Once) pass(ctx context.Context, writer *apply.Applier, request Request, subject string, agreed *plan.Plan) error {
	passed, err := o.Reconciler.pass(ctx, writer, passOptions{
		request: request, by: o.Lock.Holder, subject: subject, progress: o.Progress, agreed: agreed,
		review: func(judged *plan.Plan) (bool, error) { return o.review(ctx, writer, judged) },
		admit:  func(_ Request, judged *plan.Plan) (*plan.Plan, error) { return judged.Allowed, o.present(judged) },
	})
	o.Plan, o.Result = cmp.Or(passed.judged, o.Plan), passed.result
	if err != nil || o.Router == nil {
		return err
	}
	o.tracker, o.fleet = newTracker(o.Target, log.New(io.Discard), newSignal()), passed.request.Fleet
	o.tracker.follow(passed, false)
	active := make([]manifest.Key, len(o.Plan.Allowed.Active))
	for i, task := range o.Plan.Allowed.Active {
		active[i] = task.Key
	}
	sightings, err := o.LookAt(ctx, active)
	// A timer that is deferred suspends no task.
	sightings = slices.DeleteFunc(sightings, func(sighting lifecycle.Sighting) bool {
		if sighting.Actor == nil {
			return false
		}
		_, isDeferred := o.Plan.Allowed.Timers[sighting.Actor.Key]
		return isDeferred && sighting.Outcome() == nil
	})
	if err == nil {
		var ended []*plan.Step
		ended, err = o.Tend(ctx, writer, o.fleet, sightings)
		o.tracker.noteEnds(ended)
	}
	return cmp.Or(err, o.tracker.startDependents(ctx, o.Reconciler, writer, o.fleet))
}

// Refused says why a pass that has ended applied only a part, or is nil.
func (o *Once) Refused() error {
	switch violation := o.Plan.Refusal(); {
	case violation == nil:
		return nil
	case o.Plan.IsRollback:
		return refuse("the fleet is rolled back, but a part of that is deferred: %s", violation.Message)
	case len(o.Result.Outcomes) > 0:
		return refuse("only revocations were applied: %s", violation.Message)
	default:
		return refuse("nothing was applied: %s", violation.Message)
	}
}

// Report says how the commit stands after Apply has returned err. An error can name the
// target's addresses, so failure is what to say if nothing was applied.
func (o *Once) Report(err error, failure string) Report {
	report := Report{Identity: o.Identity, Commit: o.Loaded.Commit, Result: o.Result, Stage: Incomplete, Message: failure}
	switch {
	case o.Result == nil || o.Plan.FromEvents:
	case o.Plan.Refusal() != nil && o.Plan.Refusal().Rule == plan.PromotionRule:
		report.Stage, report.Message, report.Deferred = Applying, "deferred: "+o.Plan.Refusal().Message, true
	case err != nil:
		report.Message = err.Error()
	case o.Plan.IsRollback:
		report.Stage, report.Message, report.Deferred = Applying, "deferred: "+o.orders().current().Rollback.String(), true
	default:
		report.Stage, report.Message = Synced, o.Loaded.inSync()
	}
	return report
}
