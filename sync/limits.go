package sync

import (
	"cmp"
	"context"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
)

// limits are what outranks the manifests of a request: standing orders, and the revocations
// of later revisions. A plan obeys them, and so does each write of a policy.
type limits struct {
	orders  *orderBook
	request Request
}

// of returns what stays of a policy for a task, which is nil if no manifest is at hand.
func (l limits) of(task *manifest.Task, policy egress.Policy) egress.Policy {
	if task != nil && l.request.Newest != nil {
		since, newest := cmp.Or(l.request.Since, l.request.Fleet), l.request.Newest()
		if newest != nil && newest != since {
			before := cmp.Or(since.Tasks.Get(task.Key), task)
			after := cmp.Or(newest.Tasks.Get(task.Key), before)
			policy = egress.Take(policy, since.EgressOf(before), newest.EgressOf(after))
		}
	}
	return l.orders.current().Unblocked(policy)
}

func (l limits) Allow(step *plan.Step, policy egress.Policy) (egress.Policy, error) {
	if len(policy) > 0 && l.orders.current().QuarantineOf(step.Atespace, step.Change.Egress.Gateway) != nil {
		return nil, substrate.ErrQuarantined
	}
	var task *manifest.Task
	if l.request.Fleet != nil {
		task = l.request.Fleet.Tasks.Get(step.Key)
	}
	return l.of(task, policy), nil
}

func (l limits) Refresh(ctx context.Context, atespace string) error {
	return l.orders.refresh(ctx, atespace)
}
