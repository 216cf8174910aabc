package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle"
)

// narrow takes reach away. Grants come with it in one write, unless they are meant for
// code that does not run yet.
func (t *task) narrow(ctx context.Context) error {
	switch limit := t.Move.Limit; {
	case limit != nil:
		return t.writePolicy(ctx, limit)
	case t.Has(lifecycle.OpGrant):
		return t.writePolicy(ctx, func(live egress.Policy) egress.Policy { return egress.Within(live, t.egress) })
	}
	return t.grant(ctx)
}

// grant writes the goal's policy. Others narrow with no lease, and must never be undone.
// One that wrote first is seen by the version guard. One that read first, and found nothing
// to take, has left its order or its commit where the look after the write finds it.
func (t *task) grant(ctx context.Context) error {
	for {
		if err := t.limit(ctx); err != nil {
			return err
		}
		before := t.policy.Rules
		if err := t.writePolicy(ctx, func(egress.Policy) egress.Policy { return t.egress }); err != nil {
			return err
		}
		if t.limits == nil || !egress.Compare(before, t.egress).Grants() {
			return nil
		}
		if err := t.limits.Refresh(ctx, t.Atespace); err != nil {
			return err
		}
		if allowed, err := t.limits.Allow(t.Step, t.egress); err == nil && allowed.Equal(t.egress) {
			return nil
		}
	}
}

// limit takes from the goal's policy what has been taken since the plan.
func (t *task) limit(ctx context.Context) (err error) {
	if t.limits == nil {
		return nil
	}
	if t.egress, err = t.limits.Allow(t.Step, t.egress); err != nil {
		_, closeErr := t.substrate.CloseEgress(ctx, t.actor, t.policy)
		return errors.Join(err, closeErr)
	}
	return nil
}

func (t *task) writePolicy(ctx context.Context, edit func(egress.Policy) egress.Policy) (err error) {
	known := t.policy.Rules
	t.policy, err = t.substrate.SetPolicy(ctx, t.actor, t.policy, func(live egress.Policy) egress.Policy {
		t.egress, known = egress.Take(t.egress, known, live), live
		return edit(live)
	})
	if err != nil {
		return fmt.Errorf("writing its egress policy: %w", err)
	}
	return nil
}
