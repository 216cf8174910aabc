package review

import (
	"context"
	"errors"
	"slices"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/report"
)

// visitQueue gives the (plan) status to each commit of the merge queue, which waits for that.
// Each is judged for what its own pull request adds, and by that pull request's reviews.
func (p *pulls) visitQueue(ctx context.Context, listed []github.Pull) error {
	fleet := p.current()
	if _, ready := p.baseOf(fleet); !ready || len(listed) == 0 {
		return nil
	}
	entries, err := p.config.Client.Queue(ctx, listed[0].Base.Name)
	planned := map[string]report.Review{}
	for _, entry := range entries {
		i := slices.IndexFunc(listed, func(pull github.Pull) bool { return pull.Number == entry.Number() })
		if i < 0 {
			continue
		}
		review, failure := p.planEntry(ctx, fleet, entry, listed[i])
		if failure == nil {
			planned[entry.Commit] = review
			publisher := Publisher{p.config.Client, fleet.Identity}
			review.Approved, failure = publisher.IsApproved(ctx, listed[i], review.Plan)
			if failure == nil {
				p.statuses.Post(publisher.PlanStatus(review))
			}
		}
		err = errors.Join(err, failure)
	}
	p.queued = planned
	return err
}

func (p *pulls) planEntry(ctx context.Context, fleet fleetState, entry github.QueueEntry, pull github.Pull) (report.Review, error) {
	if review, isKnown := p.queued[entry.Commit]; isKnown {
		return review, nil
	}
	bounded, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	pull.Head.Commit = entry.Commit
	return p.planner.plan(bounded, fleet.Identity, base{tip: entry.Base, good: entry.Base, queueRef: entry.Ref}, pull)
}
