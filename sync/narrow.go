package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
)

// Narrowing needs nothing but Substrate: no lease, no state store and no valid revision. It
// only ever takes reach away, under the guard of the policy's version, so it is safe beside
// any other writer. It is recorded afterwards.

// narrowing is reach that has been taken from one task.
type narrowing struct {
	// step is how it was planned, with no record.
	step          *plan.Step
	before, after egress.Policy
}

// narrowings is what came of narrowing several tasks.
type narrowings struct {
	done []narrowing
	// failed has the tasks to try again, and err the first cause.
	failed map[manifest.Key]bool
	err    error
}

// narrow carries Narrow events out. With dryRun it only finds what they would do.
func (r *Reconciler) narrow(ctx context.Context, events map[manifest.Key]lifecycle.Narrow, dryRun bool) narrowings {
	keys := slices.SortedFunc(maps.Keys(events), manifest.Key.Compare)
	urgent, mark := apply.NewUrgent(r.Substrate), r.mark()
	found, failures, isDone := make([]narrowing, len(keys)), make([]error, len(keys)), make([]bool, len(keys))
	one := func(i int) error {
		step, err := r.planNarrowing(ctx, mark, keys[i], events[keys[i]])
		if step == nil || err != nil {
			return err
		}
		written := substrate.Policy{Rules: step.Move.Egress}
		if !dryRun {
			if written, err = urgent.Narrow(ctx, step); err != nil {
				return err
			}
		}
		found[i] = narrowing{step, step.Policy.Rules, written.Rules}
		return nil
	}
	stopped := parallel.Each(ctx, len(keys), substrate.Concurrency, func(i int) error {
		failures[i] = one(i)
		isDone[i] = failures[i] == nil
		if errors.Is(failures[i], substrate.ErrUnreachable) {
			return failures[i]
		}
		return nil
	})

	result := narrowings{failed: map[manifest.Key]bool{}, err: stopped}
	for i, key := range keys {
		switch {
		case !isDone[i]:
			result.failed[key] = true
			if result.err == nil {
				result.err = fmt.Errorf("%s: %w", key, failures[i])
			}
		case found[i].step != nil:
			result.done = append(result.done, found[i])
		}
	}
	return result
}

// planNarrowing returns nil for a task that has nothing to lose, or is not ours.
func (r *Reconciler) planNarrowing(ctx context.Context, mark string, key manifest.Key, event lifecycle.Narrow) (_ *plan.Step, err error) {
	// The policy is read before the actor, so it cannot be that of a later namesake.
	sides := diff.Sides{Key: key}
	if sides.Policy, err = r.Substrate.Policy(ctx, key); err != nil {
		return nil, err
	}
	sides.Allowed = event.Limit(sides.Policy.Rules)
	if sides.Allowed.Equal(sides.Policy.Rules) {
		return nil, nil
	}
	if sides.Actor, err = r.Substrate.Actor(ctx, key); err != nil {
		return nil, err
	}
	return plan.StepFor(diff.Compare(mark, sides), event, time.Now())
}

// remember keeps narrowings until they are recorded, so that a plan can still show them.
func (r *Reconciler) remember(done []narrowing) {
	if r.unrecorded == nil {
		r.unrecorded = map[manifest.Key]narrowing{}
	}
	for _, next := range done {
		if earlier, isKnown := r.unrecorded[next.step.Key]; isKnown && earlier.after.Equal(next.before) {
			next.before = earlier.before
		}
		r.unrecorded[next.step.Key] = next
	}
}

// narrowedFrom is for diff.Sides, whose policy has been read.
func (r *Reconciler) narrowedFrom(sides diff.Sides) *egress.Policy {
	if known, isKnown := r.unrecorded[sides.Key]; isKnown && known.after.Equal(sides.Policy.Rules) {
		return &known.before
	}
	return nil
}

// recordNarrowings brings the records up to date with Narrow events that were carried out.
func (r *Reconciler) recordNarrowings(ctx context.Context, writer *apply.Applier, narrowed map[manifest.Key]lifecycle.Narrow, by string) error {
	events := make(Events, len(narrowed))
	for key, event := range narrowed {
		event.CutConnections = writer.Head().CutOpenConnections
		events[key] = event
	}
	_, err := r.Do(ctx, writer, events, by)
	for key := range narrowed {
		delete(r.unrecorded, key)
	}
	return err
}
