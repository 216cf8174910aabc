package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Quarantine closes the tasks' egress and holds them, at once. Only then does it wait for
// the lease, to record that and to undo what an apply may have written in between.
func (r *Reconciler) Quarantine(ctx context.Context, lock Lock, keys []manifest.Key, reason string) ([]*plan.Step, error) {
	order := given(lock.Holder, reason)
	event := lifecycle.Quarantine{Hold: hold.Quarantined, Why: order.Reason}
	done, err := r.quarantine(ctx, lock, keys, event)
	if !errors.Is(err, ErrNotRecorded) {
		return done, err
	}
	// The orders carry the entry to the history.
	entry := state.Apply{By: order.By, Summary: apply.CommandSummary(event.Name(), keys), Origin: state.Origin{Subject: order.Reason}}
	tasks, _ := r.Tasks(ctx) // They only add atespaces.
	return done, errors.Join(err, r.orders().give(ctx, atespacesOf(slices.Concat(tasks, keys)), entry, func(*state.Orders) error { return nil }))
}

func (r *Reconciler) quarantine(ctx context.Context, lock Lock, keys []manifest.Key, event lifecycle.Quarantine) (done []*plan.Step, err error) {
	// Substrate alone is enough for this part.
	bounded, cancel := context.WithTimeout(ctx, recordsTimeout)
	defer cancel()
	records, _ := r.State.Lookup(bounded, r.Owner(), keys)
	events := Each(keys, event)
	steps, _ := r.planEvents(ctx, events, records)
	urgent, failures := apply.NewUrgent(r.Substrate), make([]error, len(steps))
	stopped := parallel.Each(ctx, len(steps), substrate.Concurrency, func(i int) error {
		if err := urgent.Quarantine(ctx, steps[i]); err != nil {
			failures[i] = fmt.Errorf("%s: %w", steps[i].Key, err)
		}
		return nil
	})
	for _, step := range steps {
		event.Earlier = step.Record.Task.Quarantine
		events[step.Key] = event
	}

	// Whatever failed is tried again, and reported, under the lease.
	err = r.record(ctx, lock, func(writer *apply.Applier) (err error) {
		done, err = r.Do(ctx, writer, events, lock.Holder)
		return err
	})
	if !errors.Is(err, ErrNotRecorded) {
		return done, err
	}
	if failed := errors.Join(append(failures, stopped)...); failed != nil {
		return nil, failed
	}
	if len(steps) < len(keys) {
		return steps, fmt.Errorf("%d of the tasks could not be found in Substrate", len(keys)-len(steps))
	}
	return steps, err
}

// QuarantineGateway quarantines every task that has a Gateway, and each that comes to have
// it, until ReleaseGateway.
func (r *Reconciler) QuarantineGateway(ctx context.Context, lock Lock, gateway manifest.Key, reason string) ([]*plan.Step, error) {
	order := state.GatewayQuarantine{Gateway: gateway, Given: given(lock.Holder, reason)}
	if err := r.give(ctx, order.Given, "quarantined "+gateway.String(), func(orders *state.Orders) error {
		orders.Quarantines = append(withoutQuarantine(orders, gateway), order)
		return nil
	}); err != nil {
		return nil, err
	}
	// A task that is recorded after this list obeys the order by itself.
	keys, err := r.recordedTasks(ctx, func(key manifest.Key, task *state.Task) bool {
		return key.Atespace == gateway.Atespace && task.Gateway == gateway.Name
	})
	if err != nil {
		return nil, fmt.Errorf("the order stands, but only the state knows the Gateway's tasks; quarantine them by name: %w", err)
	}
	actors, err := r.listActors(ctx, []string{gateway.Atespace})
	if err != nil {
		return nil, err
	}
	// A list can skip an actor.
	for _, key := range keys {
		if actors[key] == nil {
			if actors[key], err = r.Substrate.Actor(ctx, key); err != nil {
				return nil, err
			}
		}
	}
	keys = slices.DeleteFunc(keys, func(key manifest.Key) bool { return actors[key] == nil })
	return r.quarantine(ctx, lock, keys, lifecycle.Quarantine{Hold: hold.GatewayQuarantined, Why: order.Reason})
}

func withoutQuarantine(orders *state.Orders, gateway manifest.Key) []state.GatewayQuarantine {
	return slices.DeleteFunc(orders.Quarantines, func(other state.GatewayQuarantine) bool { return other.Gateway == gateway })
}

func (r *Reconciler) recordedTasks(ctx context.Context, keep func(manifest.Key, *state.Task) bool) (keys []manifest.Key, err error) {
	records, err := r.State.Records(ctx, r.Owner())
	for key, record := range records {
		if record.Task != nil && keep(key, record.Task) {
			keys = append(keys, key)
		}
	}
	return keys, err
}

// ReleaseGateway ends a Gateway's quarantine. A task's own stays.
func (r *Reconciler) ReleaseGateway(ctx context.Context, lock Lock, gateway manifest.Key) (done []*plan.Step, err error) {
	// The order ends under the lease, so that no pass is still holding tasks by it.
	err = r.Locked(ctx, lock, func(writer *apply.Applier) error {
		orders, err := r.StandingOrders(ctx)
		if err == nil && orders.QuarantineOf(gateway.Atespace, gateway.Name) != nil {
			err = r.give(ctx, given(lock.Holder, ""), "released "+gateway.String(), func(orders *state.Orders) error {
				orders.Quarantines = withoutQuarantine(orders, gateway)
				return nil
			})
		}
		if err != nil {
			return err
		}
		orders = r.orders().current()
		keys, err := r.heldWithoutOrder(ctx, orders, gateway.Atespace)
		if err = cmp.Or(err, writer.RecordOrders(ctx, orders)); err != nil {
			return err
		}
		done, err = r.Do(ctx, writer, Each(keys, lifecycle.Release{Hold: hold.GatewayQuarantined}), lock.Holder)
		return err
	})
	return done, err
}

// heldWithoutOrder lists the tasks that are in quarantine with a Gateway that no longer is.
func (r *Reconciler) heldWithoutOrder(ctx context.Context, orders *state.Orders, atespace string) (keys []manifest.Key, err error) {
	records, err := r.State.Records(ctx, r.Owner())
	if err != nil {
		return nil, err
	}
	actors, err := r.listActors(ctx, []string{atespace})
	for key, record := range records {
		if record.Task == nil || key.Atespace != atespace || orders.QuarantineOf(atespace, record.Task.Gateway) != nil {
			continue
		}
		if actor := actors[key]; record.Task.Holds.Has(hold.GatewayQuarantined) || actor != nil && actor.Holds.Has(hold.GatewayQuarantined) {
			keys = append(keys, key)
		}
	}
	// With its record lost, a task's Gateway is known only if no other is in quarantine.
	if !slices.ContainsFunc(orders.Quarantines, func(other state.GatewayQuarantine) bool { return other.Gateway.Atespace == atespace }) {
		for key, actor := range actors {
			if records[key] == nil && actor.Holds.Has(hold.GatewayQuarantined) && actor.Template.IsFor(key, r.mark()) {
				keys = append(keys, key)
			}
		}
	}
	return keys, err
}
