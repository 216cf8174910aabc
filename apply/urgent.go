package apply

import (
	"context"
	"errors"

	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
)

// Urgent writes with no lease, and records nothing. That is safe for what only takes
// something away, and for standing orders, whose numbers keep writers apart.
type Urgent struct{ substrate *substrate.Writer }

// NewUrgent returns an Urgent, which any goroutine may use.
func NewUrgent(client *substrate.Client) Urgent {
	return Urgent{client.Writer(func() error { return nil })}
}

// Narrow does the part of a step that takes reach away, and returns the policy that results.
func (u Urgent) Narrow(ctx context.Context, step *plan.Step) (substrate.Policy, error) {
	t := newTask(u.substrate, step, nil)
	err := t.narrow(ctx)
	return t.policy, err
}

// Quarantine closes the egress first, for speed, and again once the hold tells every other
// writer to keep off.
func (u Urgent) Quarantine(ctx context.Context, step *plan.Step) error {
	t := newTask(u.substrate, step, nil)
	var narrowErr error
	if step.Has(lifecycle.OpNarrow) {
		narrowErr = t.narrow(ctx)
	}
	// A hold would crash an actor whose resume was cut short. If this fails, the hold matters more.
	_ = t.finishResume(ctx)
	if err := t.follow(t.substrate.Update(ctx, t.actor, func(actor *substrate.Actor) error {
		actor.Holds = actor.Holds.Union(step.Move.Holds.Quarantines())
		return nil
	})); err != nil {
		return errors.Join(narrowErr, err)
	}
	_, err := t.substrate.CloseEgress(ctx, t.actor, t.policy)
	return errors.Join(err, t.suspend(ctx))
}

// AppendOrders is as for a substrate.Writer.
func (u Urgent) AppendOrders(ctx context.Context, journal substrate.Journal, number int, content []byte) error {
	return u.substrate.AppendOrders(ctx, journal, number, content)
}
