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
	o.History.follow(o.Loaded.Commit, o.Loaded)
	return o.History.isCommitted()
}

func (h *History) isCommitted() bool {
	if h.Repository == nil || h.files.LoneFile {
		return false
	}
	committed := h.loadTip()
	if committed.FS == nil || len(committed.Errors) != len(h.files.Errors) {
		return false
	}
	signed, _ := committed.Settings()
	onDisk, _ := h.files.Settings()
	samePolicy := signed.Policy != nil && onDisk.Policy != nil && signed.Policy.Digest == onDisk.Policy.Digest
	signed.Policy = onDisk.Policy
	return samePolicy && signed == onDisk && committed.Readable.SameTasks(h.files.Readable) && len(changedReach(committed.Readable, h.files.Readable)) == 0
}

// review records the approvals that a plan needs, as far as reviewers have given them.
func (o *Once) review(ctx context.Context, writer *apply.Applier, judged *plan.Plan) (anyGiven bool, err error) {
	reviews := o.reviewsFor(writer.Head(), judged)
	if len(reviews) == 0 || !o.isCommitted() {
		return false, nil
	}
	given, err := approvalsFrom(ctx, o.Reviews, reviews)
	if err != nil {
		o.Warn("Warning: the reviews cannot be read: %s.", err)
	}
	return len(given) > 0, recordApprovals(ctx, writer, given)
}
