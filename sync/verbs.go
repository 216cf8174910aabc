package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Events has one event for each task. They come from no manifest.
type Events map[manifest.Key]lifecycle.Event

// Each gives every task the same event.
func Each(keys []manifest.Key, event lifecycle.Event) Events {
	events := make(Events, len(keys))
	for _, key := range keys {
		events[key] = event
	}
	return events
}

func (e Events) keys() []manifest.Key { return slices.SortedFunc(maps.Keys(e), manifest.Key.Compare) }

// planEvents plans for tasks as they are now. The error joins those that refuse their event.
func (r *Reconciler) planEvents(ctx context.Context, events Events, records map[manifest.Key]*state.Record) ([]*plan.Step, error) {
	keys, mark := events.keys(), r.mark()
	steps, refusals := make([]*plan.Step, len(keys)), make([]error, len(keys))
	err := parallel.Each(ctx, len(keys), substrate.Concurrency, func(i int) error {
		event, sides := events[keys[i]], diff.Sides{Key: keys[i], Record: records[keys[i]]}
		fromTemplate, needsTemplate := event.(lifecycle.FromTemplate)
		if err := r.readLive(ctx, &sides, mark, func() bool { return needsTemplate }); err != nil {
			return err
		}
		if needsTemplate {
			event = fromTemplate.With(sides.Template)
		}
		if narrow, isNarrow := event.(lifecycle.Narrow); isNarrow {
			sides.Recorded, sides.Narrowed = recordedPolicy(sides.Record, records), r.narrowedFrom(sides)
			sides.Allowed = narrow.Limit(*cmp.Or(sides.Recorded, &sides.Policy.Rules))
		}
		var err error
		if steps[i], err = plan.StepFor(diff.Compare(mark, sides), event, r.now()); err != nil {
			refusals[i] = fmt.Errorf("%s: %w", keys[i], err)
		}
		return nil
	})
	return slices.DeleteFunc(steps, func(step *plan.Step) bool { return step == nil }), errors.Join(append(refusals, err)...)
}

// Do carries events out, and returns the steps that are done. A task that refuses or fails
// does not stop the others. Commands go into the history.
func (r *Reconciler) Do(ctx context.Context, writer *apply.Applier, events Events, by string) ([]*plan.Step, error) {
	if len(events) == 0 {
		return nil, nil
	}
	keys := events.keys()
	records, err := r.lookUp(ctx, keys)
	if err != nil {
		return nil, err
	}
	steps, refusals := r.planEvents(ctx, events, records)
	if slices.ContainsFunc(steps, func(step *plan.Step) bool { return step.Has(lifecycle.OpGrant) }) {
		if err := r.orders().refreshAll(ctx, atespacesOf(keys)); err != nil {
			return nil, err
		}
	}
	name := ""
	if command, isCommand := events[keys[0]].(lifecycle.Command); isCommand {
		name = command.Name()
	}
	planned := plan.OfSteps(r.Identity, name, steps)
	options := r.applyOptions(by, Request{})
	if quarantine, isQuarantine := events[keys[0]].(lifecycle.Quarantine); isQuarantine {
		options.Subject = quarantine.Why
	}
	if name == "revoke" {
		options.Trace = r.trace(ctx, writer.Head().FullyChecked, planned)
	}
	result, err := writer.Apply(ctx, planned, options)
	failures := []error{refusals, err}
	var done []*plan.Step
	for _, outcome := range result.Outcomes {
		if outcome.Err == nil {
			done = append(done, outcome.Step)
		} else {
			failures = append(failures, fmt.Errorf("%s: %w", outcome.Key, outcome.Err))
		}
	}
	return done, errors.Join(failures...)
}

// Command takes the lease for events, and is otherwise as Do.
func (r *Reconciler) Command(ctx context.Context, lock Lock, events Events) (done []*plan.Step, err error) {
	err = r.Locked(ctx, lock, func(writer *apply.Applier) (err error) {
		done, err = r.Do(ctx, writer, events, lock.Holder)
		return err
	})
	return done, err
}
