package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Destroy shows what the fleet has, asks, and deletes it from Substrate and then from the state.
// It reads no manifest. Calling it again finishes one that was cut short.
func (o *Once) Destroy(ctx context.Context) error {
	// The lead is held throughout, so that no loop starts to follow the fleet meanwhile.
	lead, err := o.State.Acquire(ctx, leadOf(o.Identity), o.Lock.Holder)
	if held, isHeld := errors.AsType[*state.HeldError](err); isHeld {
		return refuse("nothing was deleted: a loop follows fleet %s, and would make it again; stop it first: %s", o.Owner(), held.Holder)
	} else if err != nil {
		return err
	}
	defer func() { _ = lead.Release(ctx) }() // A lease that cannot be released expires.

	if _, err := o.planDestruction(ctx); err != nil {
		return err
	}
	agreed := o.markEnds(ctx, o.Plan)
	if err := o.Show(agreed); err != nil {
		return err
	}
	if o.Confirm != nil {
		if err := o.Confirm(fmt.Sprintf("Delete fleet %s, and the files of its tasks, for good?", o.Owner())); err != nil {
			return err
		}
	}
	return o.Locked(ctx, o.Lock, func(writer *apply.Applier) error {
		atespaces, err := o.planDestruction(ctx)
		if err != nil {
			return err
		}
		if o.Confirm != nil && !slices.EqualFunc(o.Plan.Changes, agreed.Changes, func(a, b *plan.Change) bool { return a.Key == b.Key }) {
			return refuse("nothing was deleted: the fleet's tasks have changed since they were shown; run this again")
		}
		o.Result, err = writer.Apply(ctx, o.Plan, apply.Options{By: o.Lock.Holder, Progress: o.Progress})
		if err != nil || len(o.Result.Failed()) > 0 {
			return err
		}
		// The gateway keeps a policy under a task's name, and no record will tell the next one of that name to wait.
		if len(o.Result.Outcomes) > 0 {
			if err := parallel.Pause(ctx, o.EgressLag); err != nil {
				return err
			}
		}
		return writer.Erase(ctx, o.Owner(), atespaces)
	})
}

// planDestruction sets Plan, and returns the atespaces in which the fleet may have left something.
func (o *Once) planDestruction(ctx context.Context) ([]string, error) {
	head, err := o.State.Head(ctx, o.Owner())
	if err != nil {
		return nil, err
	}
	if other := o.Project.other(head); other != "" && !o.Project.IsNamed {
		return nil, fmt.Errorf("fleet %s was last applied from %s, which may be another project; run this there, or name it with --fleet", o.Owner(), other)
	}
	records, err := o.State.Records(ctx, o.Owner())
	if err != nil {
		return nil, err
	}
	tasks, err := o.Tasks(ctx)
	if err != nil {
		return nil, err
	}
	recorded := slices.Collect(maps.Keys(records))
	events := Each(slices.Concat(tasks, slices.DeleteFunc(slices.Clone(recorded), func(key manifest.Key) bool { return key.Kind != manifest.KindTask })), lifecycle.Destroy{})
	atespaces, err := o.everyAtespace(ctx, slices.Concat(tasks, recorded))
	if err != nil {
		return nil, err
	}
	templates, err := substrate.ListEach(ctx, atespaces, o.Substrate.Templates)
	if err != nil {
		return nil, err
	}
	mark := o.mark()
	if head.Stamp == "" && len(events) == 0 && !slices.ContainsFunc(templates, func(template substrate.TemplateRef) bool { return template.BelongsTo(mark) }) {
		return nil, o.noSuchFleet(ctx, o.Owner())
	}
	orders, err := o.Orders(ctx, atespaces)
	if err != nil {
		return nil, err
	}
	steps, err := o.planEvents(ctx, events, records)
	o.Plan = plan.OfDestruction(o.Identity, steps, orders)
	return atespaces, err
}

// everyAtespace falls back on those of the keys, without the global viewer role.
func (r *Reconciler) everyAtespace(ctx context.Context, keys []manifest.Key) ([]string, error) {
	atespaces, err := r.Substrate.Atespaces(ctx)
	if !substrate.HasCode(err, codes.PermissionDenied) {
		return atespaces, err
	}
	atespaces = slices.Clone(r.Atespaces)
	for _, key := range keys {
		if key.Atespace != "" {
			atespaces = append(atespaces, key.Atespace)
		}
	}
	slices.Sort(atespaces)
	return slices.Compact(atespaces), nil
}

func (t Target) noSuchFleet(ctx context.Context, owner state.Owner) error {
	const maxListed = 200
	owners, _ := t.State.Owners(ctx) // They only help to find the right name.
	if len(owners) == 0 {
		return fmt.Errorf("there is no fleet %s on this target", owner)
	}
	return fmt.Errorf("there is no fleet %s on this target, which has %s", owner, display.Shorten(fmt.Sprint(owners), maxListed))
}
