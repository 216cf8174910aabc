package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func (r *applying) check(ctx context.Context) error {
	if err := r.planner.connection.checkWritable(); err != nil {
		return err
	}
	if r.options.wait && r.planner.Router == nil {
		return errors.New("--wait needs --router, to ask the tasks how they are")
	}
	follower, err := r.planner.State.Follower(ctx, r.planner.Owner())
	if follower != "" {
		r.say("Warning: a loop follows this fleet, and will undo what its source does not hold: %s.", follower)
	}
	return err
}

// catchUp plans again if there is news that a plan cannot see: a task that is to restart
// has finished, or reviewers have approved. A plan that was agreed to stays as it is.
func (r *applying) catchUp(ctx context.Context, applier *apply.Applier) error {
	stamp, fleet := applier.Head().Stamp, r.planner.fleet
	if approval := r.plan.Approval; approval != nil && approval.By == "" && r.fleet.reviews != nil && r.planner.isCommitted() {
		reviews := r.fleet.reviews(func() *source.Repository { return r.planner.repository })
		by, err := reviews(ctx, sync.Review{Approval: approval, Since: applier.Head().Judged, Tip: fleet.Commit, Root: r.planner.prefix})
		if err != nil {
			r.say("Warning: the reviews cannot be read: %s.", err)
		} else if by != "" {
			if err := sync.Approve(ctx, applier, state.Approval{ID: approval.ID, Summary: approval.Summary, By: by}); err != nil {
				return err
			}
		}
	}
	var restarting []manifest.Key
	for _, step := range r.plan.Steps {
		if r.agreed == "" && step.Rolls() && step.Record.Task.Run == step.Intent.Task.Run {
			restarting = append(restarting, step.Key)
		}
	}
	sightings, err := r.planner.LookAt(ctx, restarting)
	if err = cmp.Or(err, r.planner.Tend(ctx, applier, &manifest.Fleet{}, sightings)); err == nil && applier.Head().Stamp != stamp {
		r.plan, err = r.planner.plan(ctx)
	}
	return err
}

func (r *applying) checkCommit(head state.Head) error {
	return cmp.Or(r.refuseRollback(head.Commit), r.planner.checkSignature(head))
}

// refuseRollback stops a slow CI job from undoing a later one.
func (r *applying) refuseRollback(applied string) error {
	commit := r.planner.fleet.Commit
	if r.options.allowRollback || r.planner.repository == nil || commit == "" || applied == "" {
		return nil
	}
	older, err := r.planner.repository.IsStrictAncestor(commit, applied)
	if older {
		return refuse("commit %.7s is an ancestor of %.7s, which is already applied; pull, commit a revert, or give --allow-rollback", commit, applied)
	}
	return err
}
