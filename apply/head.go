package apply

import (
	"context"
	"time"

	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// These writes change the head and the history, and no task.

// Edit changes the head, and adds nothing to the history.
func (a *Applier) Edit(ctx context.Context, edit func(*state.Head)) error {
	head := a.head
	edit(&head)
	return a.write(ctx, state.Batch{Head: &head})
}

// Approve keeps an approval that is given until its change is applied, and in the history after that.
func (a *Applier) Approve(ctx context.Context, approval state.Approval) error {
	head := a.head
	head.Approvals = head.Approvals.With(approval)
	entry := &state.Apply{Time: time.Now().UTC(), By: approval.By, Summary: approval.Text(), Approval: &approval}
	return a.write(ctx, state.Batch{Head: &head, Apply: entry})
}

// RecordRules adds a change of the policy to the history.
func (a *Applier) RecordRules(ctx context.Context, by string, origin state.Origin, changes []plan.RuleChange) error {
	summary := "policy: " + changes[0].String()
	for _, change := range changes[1:] {
		summary += "; " + change.String()
	}
	return a.write(ctx, state.Batch{Apply: &state.Apply{Time: time.Now().UTC(), Origin: origin, By: by, Summary: summary}})
}

// Amend changes the head, and says in the history what was done.
func (a *Applier) Amend(ctx context.Context, by, summary string, edit func(*state.Head)) error {
	head := a.head
	edit(&head)
	return a.write(ctx, state.Batch{Head: &head, Apply: &state.Apply{Time: time.Now().UTC(), Origin: state.Origin{Commit: head.Applied}, By: by, Summary: summary}})
}

// RecordOrders adds to the history those standing orders that it lacks.
func (a *Applier) RecordOrders(ctx context.Context, orders *state.Orders) error {
	for i, entry := range orders.Recent {
		serial := orders.Serial - len(orders.Recent) + i + 1
		if serial <= a.head.Orders {
			continue
		}
		head := a.head
		head.Orders, entry.Commit = serial, head.Applied
		if err := a.write(ctx, state.Batch{Head: &head, Apply: &entry}); err != nil {
			return err
		}
	}
	return nil
}
