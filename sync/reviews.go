package sync

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	stdsync "sync"
	"sync/atomic"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// maxWaiting bounds the approvals that the head lists. The others follow as those are given.
const maxWaiting = 200

// Review asks whether reviewers have approved all that a change came from.
type Review struct {
	state.Approval
	// Commits made the change. Line has them, oldest first, among the others of the branch.
	Commits, Line []string
}

// Reviews knows a repository's pull requests.
type Reviews interface {
	// Approvers returns who approved, or "".
	Approvers(context.Context, Review) (by string, err error)
	// PullOf returns the pull request that brought the first commit of a line, or 0.
	PullOf(ctx context.Context, line []string) (int, error)
}

// Approve gives an approval that waits, which the next plan then finds.
func Approve(ctx context.Context, writer *apply.Applier, id, by string) (state.Approval, error) {
	waiting := writer.Head().Approvals.Waiting().Find(id)
	if waiting == nil {
		return state.Approval{}, fmt.Errorf("the change %s no longer waits for an approval", id)
	}
	waiting.By = by
	return *waiting, writer.Approve(ctx, *waiting)
}

// noteApprovals has the head list what a plan asks for, so that `approve` can show it. One
// that was given for a change that is no longer wanted ends here.
func (r *Reconciler) noteApprovals(ctx context.Context, writer *apply.Applier, judged *plan.Plan) error {
	var listed state.Approvals
	if judged.Narrowed {
		listed = slices.DeleteFunc(slices.Clone(writer.Head().Approvals), func(other state.Approval) bool {
			return slices.ContainsFunc(judged.Approvals, func(own *plan.Approval) bool { return own.ID == other.ID })
		})
	}
	waiting := 0
	for _, approval := range judged.Approvals {
		if approval.By == "" {
			waiting++
		}
		if approval.By != "" || waiting <= maxWaiting {
			listed = append(listed, approval.Approval)
		}
	}
	if known := writer.Head().Approvals; len(known)+len(listed) == 0 || reflect.DeepEqual(known, listed) {
		return nil
	}
	return writer.Edit(ctx, func(head *state.Head) {
		// The store may have been emptied.
		head.Approvals, head.Policy, head.Emptied = listed, r.recordedPolicy, r.emptied
	})
}

// useApprovals ends those whose change has gone ahead.
func useApprovals(ctx context.Context, writer *apply.Applier, judged *plan.Plan) error {
	isUsed := map[string]bool{}
	for _, approval := range judged.Approvals {
		if approval.Used {
			isUsed[approval.ID] = true
		}
	}
	if len(isUsed) == 0 {
		return nil
	}
	return writer.Edit(ctx, func(head *state.Head) {
		head.Approvals = slices.DeleteFunc(slices.Clone(head.Approvals), func(approval state.Approval) bool { return isUsed[approval.ID] })
	})
}

// reviewsFor lists the questions to ask about a plan. No pull request has reviewed a rollback.
func (r *Reconciler) reviewsFor(head state.Head, judged *plan.Plan) (reviews []Review) {
	if r.Reviews == nil || judged.IsRollback {
		return nil
	}
	for _, approval := range judged.Unapproved() {
		if review := r.History.reviewOf(head.FullyChecked, judged, approval, r.digestInForce); len(review.Commits) > 0 {
			reviews = append(reviews, review)
		}
	}
	return reviews
}

// approvalsFrom returns those that reviewers have given. One that cannot be read holds up no other.
func approvalsFrom(ctx context.Context, source Reviews, reviews []Review) (given []state.Approval, err error) {
	type answer struct {
		by  string
		err error
	}
	// One pull request may make many changes.
	answers := map[string]answer{}
	for _, review := range reviews {
		question := fmt.Sprint(review.Commits, review.Approvers)
		found, isKnown := answers[question]
		if !isKnown {
			found.by, found.err = source.Approvers(ctx, review)
			answers[question], err = found, errors.Join(err, found.err)
		}
		if found.by != "" {
			review.By = found.by
			given = append(given, review.Approval)
		}
	}
	return given, err
}

func recordApprovals(ctx context.Context, writer *apply.Applier, given []state.Approval) error {
	for _, approval := range given {
		if known := writer.Head().Approvals.Find(approval.ID); known == nil || known.By == "" {
			if err := writer.Approve(ctx, approval); err != nil {
				return err
			}
		}
	}
	return nil
}

// reviewers asks for approvals beside the applier, so that a slow GitHub delays nothing.
type reviewers struct {
	loop      *Loop
	approvals *queue[state.Approval]
	// latest has the questions of the last pass, until they are asked.
	latest   atomic.Pointer[[]Review]
	isAsking atomic.Bool
	asking   stdsync.WaitGroup
}

// ask has the questions asked soon, in place of any that still wait for their turn.
func (r *reviewers) ask(ctx context.Context, reviews []Review) {
	r.latest.Store(&reviews)
	if len(reviews) == 0 {
		return
	}
	r.asking.Go(func() {
		for r.latest.Load() != nil && r.isAsking.CompareAndSwap(false, true) {
			if next := r.latest.Swap(nil); next != nil {
				given, err := approvalsFrom(ctx, r.loop.Reviews, *next)
				if err != nil && ctx.Err() == nil {
					r.loop.Log.Error("cannot read the reviews of a deferred change", "error", err)
				}
				r.approvals.add(given...)
			}
			r.isAsking.Store(false)
		}
	})
}

// record drops an answer that came too late for its change.
func (r *reviewers) record(ctx context.Context, writer *apply.Applier, asked []Review) error {
	given := slices.DeleteFunc(r.approvals.take(), func(approval state.Approval) bool {
		return !slices.ContainsFunc(asked, func(review Review) bool { return review.ID == approval.ID })
	})
	for _, approval := range given {
		r.loop.Log.Info("approved", "change", approval.ID, "by", approval.By)
	}
	return recordApprovals(ctx, writer, given)
}
