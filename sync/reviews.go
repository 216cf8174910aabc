package sync

import (
	"context"
	stdsync "sync"
	"sync/atomic"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// Review asks whether reviewers have approved all that a change came from.
type Review struct {
	*plan.Approval
	// Since is the last commit of which every change was judged. Root is the fleet's, in the repository.
	Since, Tip, Root string
}

// Reviews returns who approved, or "".
type Reviews func(context.Context, Review) (by string, err error)

// Approve records an approval, which the next plan finds.
func Approve(ctx context.Context, writer *apply.Applier, approval state.Approval) error {
	return writer.Amend(ctx, approval.By, approval.Text(), func(head *state.Head) { head.Approved = approval })
}

// reviewers asks for approvals beside the applier, so that a slow GitHub delays nothing.
type reviewers struct {
	loop      *Loop
	approvals *queue[state.Approval]
	isAsking  atomic.Bool
	asking    stdsync.WaitGroup
}

func (r *reviewers) ask(ctx context.Context, good *Loaded, backlog *backlog) {
	// No pull request has reviewed a rollback.
	isAsked := backlog.approval != nil && backlog.rollback.Commit == "" && !good.IsNarrowed()
	if r.loop.Reviews == nil || !isAsked || !r.isAsking.CompareAndSwap(false, true) {
		return
	}
	review := Review{Approval: backlog.approval, Since: backlog.checked, Tip: good.Commit, Root: good.Root}
	r.asking.Go(func() {
		defer r.isAsking.Store(false)
		by, err := r.loop.Reviews(ctx, review)
		if err != nil && ctx.Err() == nil {
			r.loop.Log.Error("cannot read the reviews of a deferred change", "error", err)
		}
		if by != "" {
			r.approvals.add(state.Approval{ID: review.ID, Summary: review.Summary, By: by})
		}
	})
}

func (r *reviewers) record(ctx context.Context, writer *apply.Applier) error {
	for _, approval := range r.approvals.take() {
		if head := writer.Head(); approval.ID == head.Awaiting.ID && approval.ID != head.Approved.ID {
			r.loop.Log.Info("approved", "change", approval.ID, "by", approval.By)
			return Approve(ctx, writer, approval)
		}
	}
	return nil
}
