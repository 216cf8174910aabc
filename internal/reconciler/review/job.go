package review

import (
	"cmp"
	"context"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

// Job is how one command in CI went.
type Job struct {
	report.Review
	// ChecksDrift is set for `drift`, and Applied for `apply`.
	ChecksDrift bool
	Applied     *Outcome
	// Pull is nil outside a pull request. URL is the job's own, and may be empty.
	Pull *github.Pull
	URL  string
	// IsQueued says that the head of Pull is a commit of the merge queue.
	IsQueued bool
}

// OutcomeOf is a command's report, as its commit's outcome.
func OutcomeOf(r sync.Report) *Outcome {
	landed := landing{Outcome: Outcome{Commit: r.Commit}, tried: map[manifest.Key]bool{}}
	landed.note(r)
	return &landed.Outcome
}

func (o Job) isDrift() bool { return o.ChecksDrift && o.Plan != nil }

// Headline agrees with the first line of Summary.
func (o Job) Headline() string {
	switch {
	case o.isDrift() && len(o.Plan.Changes) > 0:
		return "Differs from Git"
	case o.isDrift():
		return "No drift"
	case o.Applied != nil && o.Applied.Deferred:
		return "Deferred"
	case o.Applied != nil && o.Applied.Stage != sync.Synced:
		return "The apply failed"
	}
	return o.Verdict().Headline
}

// Summary is the job in Markdown, within limit bytes.
func (o Job) Summary(limit int) string {
	switch {
	case o.isDrift():
		return report.DriftMarkdown(o.Identity, o.Plan.Changes, limit)
	case o.Applied == nil:
		return o.Markdown(limit)
	case o.Applied.Deferred:
		return "### ✋ Deferred\n" + report.Code(o.Applied.Message) + "\n\n---\n" + o.Markdown(limit)
	case o.Applied.Stage == sync.Synced:
		return "### ✅ Applied\n" + report.Code(o.Applied.Message) + "\n\n---\n" + o.Markdown(limit)
	}
	return "### ❌ The apply failed\n" + report.Code(o.Applied.Message) + "\n\n---\n" + o.Markdown(limit)
}

// Publish tells GitHub of a job. It can be repeated.
func (p Publisher) Publish(ctx context.Context, job Job) (err error) {
	var status github.Status
	switch {
	case job.Applied != nil:
		status, err = p.SyncStatus(*job.Applied), p.publishOutcome(ctx, *job.Applied)
	case job.isDrift():
		status = p.DriftStatus(job.Commit, job.Plan.Changes)
		// A plan of a part of the fleet cannot tell that all drift is gone.
		if job.Pull == nil && (len(job.Plan.Changes) > 0 || !job.Plan.Narrowed) {
			status.URL, err = p.Drift(ctx, job.Plan.Changes)
		}
	case job.ChecksDrift:
		status = p.DriftStatus(job.Commit, nil)
		status.State, status.Description = github.Error, job.Verdict().String()
	case job.Pull == nil:
		status = p.PlanStatus(job.Review)
	case job.IsQueued:
		status, err = p.queueStatus(ctx, job.Pull.Number, job.Review)
	default:
		status, err = p.publishPlan(ctx, *job.Pull, job.Review)
	}
	// A token that may not comment can still set the status. Any other failure is tried again first.
	if err != nil && github.Fix(err) == "" {
		return err
	}
	status.URL = cmp.Or(status.URL, job.URL)
	return cmp.Or(p.Client.SetStatus(ctx, status), err)
}

func (p Publisher) publishPlan(ctx context.Context, pull github.Pull, r report.Review) (status github.Status, err error) {
	r.Approved, err = p.IsApproved(ctx, pull, r.Plan)
	status = p.PlanStatus(r)
	now, readErr := p.Client.Pull(ctx, pull.Number)
	// A slow job must not replace the plan of a later push.
	if readErr == nil && now.Head.Commit == pull.Head.Commit {
		status.URL, readErr = p.Plan(ctx, pull.Number, r)
	}
	return status, cmp.Or(err, readErr)
}

// queueStatus goes by the reviews of the pull request's own head, and leaves its comment alone.
func (p Publisher) queueStatus(ctx context.Context, number int, r report.Review) (status github.Status, err error) {
	if approversAsked(r.Plan) != nil {
		var pull github.Pull
		if pull, err = p.Client.Pull(ctx, number); err == nil {
			r.Approved, err = p.IsApproved(ctx, pull, r.Plan)
		}
	}
	return p.PlanStatus(r), err
}

func (p Publisher) publishOutcome(ctx context.Context, outcome Outcome) error {
	pull, err := p.Client.MergedAs(ctx, outcome.Commit)
	if pull == nil {
		return err
	}
	return p.Outcome(ctx, *pull, outcome)
}
