package sync

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Adopt takes over those of another fleet's tasks that the manifests name, as they are. What the
// manifests say of them is left to the next apply, so that rules judge it. A task has exactly one
// owner at any time, and calling Adopt again finishes one that was cut short.
func (o *Once) Adopt(ctx context.Context, from plan.Identity) error {
	if from == o.Identity {
		return fmt.Errorf("this is fleet %s already; name the adopting one with --fleet or --env", from.Owner())
	}
	former := &Reconciler{Target: o.Target, Identity: from}
	if _, err := o.planAdoption(ctx, former); err != nil {
		return err
	}
	if len(o.Plan.Steps) == 0 {
		return o.explainNoAdoption(ctx, former)
	}
	if err := o.Show(o.Plan); err != nil {
		return err
	}
	if o.Confirm != nil {
		if err := o.Confirm(fmt.Sprintf("Take these tasks from fleet %s?", from.Owner())); err != nil {
			return err
		}
	}
	if err := o.Wake(ctx); err != nil {
		return err
	}
	if follower, _ := o.State.Follower(ctx, from.Owner()); follower != "" {
		o.Warn("Warning: a loop follows fleet %s, and reports an error for as long as its manifests name these tasks: %s.", from.Owner(), follower)
	}
	return lockBoth(ctx, o.Lock, o.Reconciler, former, func(ours, theirs *apply.Applier) error { return o.adopt(ctx, former, ours, theirs) })
}

// lockBoth takes the leases in the order of the owners' names, so that two callers cannot block each other.
func lockBoth(ctx context.Context, lock Lock, a, b *Reconciler, write func(a, b *apply.Applier) error) error {
	if b.Owner() < a.Owner() {
		return lockBoth(ctx, lock, b, a, func(b, a *apply.Applier) error { return write(a, b) })
	}
	return a.Locked(ctx, lock, func(first *apply.Applier) error {
		return b.Locked(ctx, lock, func(second *apply.Applier) error { return write(first, second) })
	})
}

func (o *Once) adopt(ctx context.Context, former *Reconciler, ours, theirs *apply.Applier) error {
	shared, err := o.planAdoption(ctx, former)
	if err != nil {
		return err
	}
	if err := o.Project.claim(ctx, ours); err != nil {
		return err
	}
	if err := o.inheritOrders(ctx, former, ours); err != nil {
		return err
	}
	adoption := plan.OfSteps(o.Identity, lifecycle.Adopt{}.Name(), slices.Concat(o.Plan.Steps, shared))
	options := o.applyOptions(o.Lock.Holder, Request{})
	options.Progress = o.Progress
	o.Result, err = ours.Apply(ctx, adoption, options)
	if err != nil {
		return err
	}
	var forgotten []*plan.Step
	for _, change := range o.Result.Done() {
		forgotten = append(forgotten, &plan.Step{Key: change.Key})
	}
	if _, err := theirs.Apply(ctx, plan.OfSteps(former.Identity, "", forgotten), apply.Options{}); err != nil {
		return err
	}
	return theirs.CollectTemplates(ctx, former.Owner(), o.Result.LeftTemplates())
}

// planAdoption sets Plan. It also returns steps that copy the records of what the tasks use.
func (o *Once) planAdoption(ctx context.Context, former *Reconciler) (shared []*plan.Step, err error) {
	if err := o.checkAdoption(ctx, former); err != nil {
		return nil, err
	}
	keys := o.Loaded.Fleet.Under(o.Loaded.Below)
	ours, ourErr := o.State.Lookup(ctx, o.Owner(), keys)
	theirs, theirErr := o.State.Lookup(ctx, former.Owner(), keys)
	if err := errors.Join(ourErr, theirErr); err != nil {
		return nil, err
	}
	steps := make([]*plan.Step, len(keys))
	err = parallel.Each(ctx, len(keys), substrate.Concurrency, func(i int) (err error) {
		if keys[i].Kind == manifest.KindTask {
			steps[i], err = o.planAdoptionOf(ctx, former, keys[i], ours[keys[i]], theirs[keys[i]])
		}
		return err
	})
	o.Plan = plan.OfAdoption(o.Identity, former.Identity, slices.DeleteFunc(steps, func(step *plan.Step) bool { return step == nil }))
	for _, key := range keys {
		if key.Kind != manifest.KindTask && ours[key] == nil && theirs[key] != nil {
			shared = append(shared, &plan.Step{Key: key, Record: theirs[key]})
		}
	}
	return shared, err
}

func (o *Once) checkAdoption(ctx context.Context, former *Reconciler) error {
	for _, fleet := range []*Reconciler{o.Reconciler, former} {
		head, err := o.State.Head(ctx, fleet.Owner())
		if err != nil {
			return err
		}
		if head.Freeze.By != "" {
			return refuse("nothing was adopted: fleet %s is frozen; end that with `axsync unfreeze`", fleet.Owner())
		}
		if err := fleet.Project.check(fleet.Owner(), head, o.Loaded.Fleet.Settings); err != nil {
			return err
		}
	}
	return nil
}

// planAdoptionOf returns nil for a task that is not the former owner's. Either record may be nil.
func (o *Once) planAdoptionOf(ctx context.Context, former *Reconciler, key manifest.Key, ours, theirs *state.Record) (*plan.Step, error) {
	actor, err := o.Substrate.Actor(ctx, key)
	if err != nil || actor == nil || actor.State == substrate.Deleting {
		return nil, err
	}
	sides, mark := diff.Sides{Key: key, Actor: actor, Record: theirs}, former.mark()
	// An adoption that was cut short has left a record of its own, and may have moved the task.
	wasBegun := ours != nil && ours.Task.UID == actor.UID
	if actor.Template.IsFor(key, o.mark()) && (theirs != nil || wasBegun && ours.Task.Template != actor.Template.Name) {
		mark = o.mark()
	}
	if wasBegun {
		sides.Record = ours
	}
	if err := o.readLive(ctx, &sides, mark, func() bool { return true }); err != nil || !sides.Owned(mark) {
		return nil, err
	}
	step, err := plan.StepFor(diff.Compare(mark, sides), lifecycle.Adopt{Owner: string(o.Owner()), Template: sides.Template}, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	desired := o.Loaded.Fleet.Tasks.Get(key)
	step.Change.Position = desired.Position
	for _, record := range []*state.Record{step.Intent, step.Record} {
		record.File, record.Labels = desired.File, desired.Labels
	}
	return step, nil
}

func (o *Once) explainNoAdoption(ctx context.Context, former *Reconciler) error {
	tasks, err := former.Tasks(ctx)
	if err != nil {
		return err
	}
	head, err := o.State.Head(ctx, former.Owner())
	switch {
	case err != nil:
		return err
	case len(tasks) == 0 && head.Stamp == "":
		return o.noSuchFleet(ctx, former.Owner())
	}
	o.Warn("Nothing to adopt: fleet %s has no task that these manifests name.", former.Owner())
	return nil
}

// inheritOrders comes before any task moves, or the next apply would give back what is blocked.
func (o *Once) inheritOrders(ctx context.Context, former *Reconciler, writer *apply.Applier) error {
	theirs, theirErr := former.Tasks(ctx)
	ours, ourErr := o.Tasks(ctx)
	if err := errors.Join(theirErr, ourErr); err != nil {
		return err
	}
	for _, step := range o.Plan.Steps {
		theirs, ours = append(theirs, step.Key), append(ours, step.Key)
	}
	inherited, err := former.Orders(ctx, atespacesOf(theirs))
	if err != nil {
		return err
	}
	atespaces := atespacesOf(ours)
	own, err := o.Orders(ctx, atespaces)
	if err != nil {
		return err
	}
	lacking := func(orders *state.Orders) ([]state.Block, []state.GatewayQuarantine) {
		blocks := slices.DeleteFunc(slices.Clone(inherited.Blocks), func(block state.Block) bool {
			return slices.ContainsFunc(orders.Blocks, func(other state.Block) bool { return other.Endpoint == block.Endpoint })
		})
		return blocks, slices.DeleteFunc(slices.Clone(inherited.Quarantines), func(order state.GatewayQuarantine) bool {
			return orders.QuarantineOf(order.Gateway.Atespace, order.Gateway.Name) != nil
		})
	}
	if blocks, quarantines := lacking(own); len(blocks)+len(quarantines) == 0 || len(atespaces) == 0 {
		return o.orders().spread(ctx, atespaces)
	}
	entry := state.Apply{By: o.Lock.Holder, Summary: "took over the blocks and quarantines of fleet " + string(former.Owner())}
	err = o.orders().give(ctx, atespaces, entry, func(orders *state.Orders) error {
		blocks, quarantines := lacking(orders)
		orders.Blocks, orders.Quarantines = append(orders.Blocks, blocks...), append(orders.Quarantines, quarantines...)
		return nil
	})
	if err != nil {
		return err
	}
	return writer.RecordOrders(ctx, o.orders().current())
}
