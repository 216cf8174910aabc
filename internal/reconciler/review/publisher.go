// Package review tells GitHub about a fleet: plans on pull requests, outcomes on commits and
// merged pull requests, and drift in an issue.
package review

import (
	"cmp"
	"context"
	"slices"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// Publisher writes one fleet's comments and its issue, the same for the loop and for CI.
// Each call can be repeated, and writes only what has changed.
type Publisher struct {
	Client *github.Client
	plan.Identity
}

// The suffixes of the status contexts. No fleet or environment has a name like them.
const (
	planContext  = " (plan)"
	driftContext = " (drift)"
)

func statusOf(identity plan.Identity, suffix, commit string, state github.State, description string) github.Status {
	return github.Status{Commit: commit, Context: "axsync/" + string(identity.Owner()) + suffix, State: state, Description: description}
}

var (
	stageStates = map[sync.Stage]github.State{
		sync.Applying: github.Pending, sync.Synced: github.Success,
		sync.Invalid: github.Failure, sync.Incomplete: github.Failure, sync.Unavailable: github.Error,
	}
	gradeStates = map[report.Grade]github.State{report.Passed: github.Success, report.Waiting: github.Pending, report.Failed: github.Failure}
)

// SyncStatus says how far a commit has been applied.
func (p Publisher) SyncStatus(outcome Outcome) github.Status {
	return statusOf(p.Identity, "", outcome.Commit, stageStates[outcome.Stage], outcome.Message)
}

// PlanStatus is the verdict, for the commit that was reviewed.
func (p Publisher) PlanStatus(review report.Review) github.Status {
	verdict := review.Verdict()
	return statusOf(p.Identity, planContext, review.Commit, gradeStates[verdict.Grade], verdict.String())
}

// DriftStatus says whether the fleet differs from a commit.
func (p Publisher) DriftStatus(commit string, changes []*plan.Change) github.Status {
	if len(changes) == 0 {
		return statusOf(p.Identity, driftContext, commit, github.Success, "no drift")
	}
	first := changes[0]
	return statusOf(p.Identity, driftContext, commit, github.Failure,
		"differs from Git: "+display.Count(len(changes), "object")+", first "+first.FullName())
}

// draft is a review as it is shown. Its size is bounded, which a plan's is not.
type draft struct {
	status  github.Status
	verdict report.Verdict
	isEmpty bool
	// body is the comment, and text what a terminal shows.
	body, text string
}

func (p Publisher) draft(review report.Review) *draft {
	next := comment{memory: memory{Head: review.Commit}, plan: review.Markdown(PlanLimit)}
	if review.Plan != nil {
		next.Reviewed = snapshotOf(report.FromGit(review.Plan.Changes))
	}
	return &draft{p.PlanStatus(review), review.Verdict(), review.IsEmpty(), next.body(p.Identity), terminalText(review)}
}

// Plan puts a review in a pull request's comment, and returns the comment's URL. An empty
// review makes no comment, but corrects one that is there.
func (p Publisher) Plan(ctx context.Context, pull int, review report.Review) (string, error) {
	return p.send(ctx, pull, p.draft(review))
}

func (p Publisher) send(ctx context.Context, pull int, d *draft) (string, error) {
	found, err := p.Client.FindComment(ctx, pull, marker("comment", p.Identity))
	// A plan that comes late must not replace the one that was reviewed.
	if err != nil || found.ID == 0 && d.isEmpty || parseComment(found.Body).Applied != "" {
		return found.URL, err
	}
	found, err = p.Client.PutComment(ctx, pull, found, d.body)
	return found.URL, err
}

// Outcome tells a merged pull request what became of it.
func (p Publisher) Outcome(ctx context.Context, pull github.Pull, outcome Outcome) error {
	found, err := p.Client.FindComment(ctx, pull.Number, marker("comment", p.Identity))
	if err != nil || found.ID == 0 && (len(outcome.Changes) == 0 || outcome.Shared) {
		return err
	}
	_, err = p.Client.PutComment(ctx, pull.Number, found, parseComment(found.Body).with(outcome, p.Identity, pull.Head.Commit).body(p.Identity))
	return err
}

// Drift opens, updates or closes the fleet's issue. It returns the URL of an open one.
func (p Publisher) Drift(ctx context.Context, changes []*plan.Change) (string, error) {
	if len(changes) == 0 {
		return "", p.Client.CloseIssue(ctx, marker("drift", p.Identity), "### ✅ The fleet matches Git again\nThis is what differed.\n\n---")
	}
	const frame = 1 << 10
	return p.Client.OpenIssue(ctx, marker("drift", p.Identity), "axsync: fleet "+string(p.Owner())+" differs from Git",
		report.DriftMarkdown(p.Identity, changes, github.MaxBody-frame))
}

// IsApproved reports whether a plan asks for approvals, and the pull request has them all.
func (p Publisher) IsApproved(ctx context.Context, pull github.Pull, planned *plan.Plan) (bool, error) {
	return p.hasApprovals(ctx, pull, approversAsked(planned))
}

// approversAsked has each distinct list of which someone must approve.
func approversAsked(planned *plan.Plan) (asked [][]string) {
	for _, approval := range cmp.Or(planned, &plan.Plan{}).Unapproved() {
		for _, list := range approval.Approvers {
			if !slices.ContainsFunc(asked, func(known []string) bool { return slices.Equal(known, list) }) {
				asked = append(asked, list)
			}
		}
	}
	return asked
}

func (p Publisher) hasApprovals(ctx context.Context, pull github.Pull, asked [][]string) (bool, error) {
	names, err := p.Client.ApprovedByAll(ctx, pull, asked)
	return names != nil, err
}
