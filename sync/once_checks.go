package sync

import (
	"context"
	"errors"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// checkCommit refuses files that must not even narrow: another project's, those of a slow CI
// job, which would undo a later one, and those that lack a signature.
func (o *Once) checkCommit(head state.Head) error {
	settings, _ := o.Loaded.Settings()
	if err := o.Project.check(o.Owner(), head, settings); err != nil {
		return err
	}
	if !o.AllowOlder {
		isOlder, err := o.History.isBefore(o.Loaded.Commit, head.Applied)
		if err != nil {
			return err
		}
		if isOlder {
			return refuse("commit %.7s is an ancestor of %.7s, which is already applied; pull, commit a revert, use `axsync rollback`, or give --allow-rollback",
				o.Loaded.Commit, head.Applied)
		}
	}
	// Files on disk pass for their commit only if they mean the same.
	err := o.checkSignature(o.Loaded, nil, head)
	if errors.Is(err, errNotACommit) && o.isCommitted() {
		err = o.checkSignature(o.Loaded, o.History.Repository, head)
	}
	if err != nil {
		return refuse("nothing was applied: %w", err)
	}
	return nil
}

// isCommitted reports whether the files on disk mean what HEAD does.
func (o *Once) isCommitted() bool {
	if o.Loaded.LoneFile {
		return false
	}
	committed, err := o.History.load(o.Loaded.Commit)
	if err != nil || len(committed.Errors) != len(o.Loaded.Errors) {
		return false
	}
	signed, _ := committed.Settings()
	onDisk, _ := o.Loaded.Settings()
	samePolicy := signed.Policy != nil && onDisk.Policy != nil && signed.Policy.Digest == onDisk.Policy.Digest
	signed.Policy = onDisk.Policy
	return samePolicy && signed == onDisk && committed.Readable.SameTasks(o.Loaded.Readable) && len(changedReach(committed.Readable, o.Loaded.Readable)) == 0
}

// review records the approval that a plan needs, if reviewers have given it.
func (o *Once) review(ctx context.Context, writer *apply.Applier, judged *plan.Plan) (isApproved bool, err error) {
	approval := judged.Approval
	if approval == nil || approval.By != "" || o.Reviews == nil || judged.IsRollback || !o.isCommitted() {
		return false, nil
	}
	by, err := o.Reviews(ctx, Review{Approval: approval, Since: writer.Head().FullyChecked, Tip: o.Loaded.Commit, Root: o.History.Prefix})
	if err != nil {
		o.Warn("Warning: the reviews cannot be read: %s.", err)
	}
	if by == "" {
		return false, nil
	}
	return true, Approve(ctx, writer, state.Approval{ID: approval.ID, Summary: approval.Summary, By: by})
}
