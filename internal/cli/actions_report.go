package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/actions"
	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/notify"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

const (
	// reportTimeout leaves room to wait out a secondary rate limit.
	reportTimeout   = 5 * time.Minute
	announceTimeout = 5 * time.Second
)

// jobOutcome is how a job went.
type jobOutcome struct {
	report.Review
	isDrift bool
	// applied is nil except for apply.
	applied *review.Outcome
}

func (j *job) outcome(err error) jobOutcome {
	c := j.checkout
	o := jobOutcome{Review: report.Review{Identity: c.identity, Commit: c.commit, Root: c.root, Plan: j.seen.plan}}
	if fleet := j.seen.fleet; fleet != nil {
		o.Errors, o.Warnings = fleet.Errors, fleet.Warnings
	}
	if o.Plan != nil {
		o.Identity, o.Commit = plan.IdentityOf(o.Plan.Owner()), o.Plan.Commit
		if c.base != nil {
			own := j.seen.fleet.Fleet.Settings
			o.RulesChange, o.SettingsChanges = review.RulesChange(*c.base, own), review.SettingsChanges(*c.base, own)
		}
	}
	if pull := j.pull(); pull != nil {
		o.Commit = pull.Head.Commit
	}
	// Other errors can name the target's addresses, and a comment may be public.
	o.Failure = "axsync " + j.command.Name() + " failed; see its log"
	if ending, hasCode := errors.AsType[*exit](err); hasCode && ending.cause != nil {
		o.Failure = ending.cause.Error()
	}
	o.isDrift = j.command.Name() == "drift" && o.Plan != nil
	if j.command.Name() == "apply" {
		o.applied = j.applied(o.Review, err)
	}
	return o
}

func (j *job) applied(r report.Review, err error) *review.Outcome {
	outcome, result := &review.Outcome{Commit: r.Commit, Stage: sync.Incomplete, Message: r.Failure}, j.seen.result
	switch {
	case len(r.Errors) > 0:
		outcome.Stage, outcome.Message = sync.Invalid, r.Verdict().Reason
	case result == nil:
	case err != nil:
		outcome.Message = err.Error()
	default:
		outcome.Stage, outcome.Message = sync.Synced, "in sync: "+display.Count(j.seen.fleet.Fleet.Tasks.Len(), "task")
	}
	if result != nil {
		for _, step := range result.Outcomes {
			outcome.Changes = append(outcome.Changes, step.Change)
		}
		outcome.Changes = report.FromGit(outcome.Changes)
	}
	return outcome
}

// headline agrees with the first line of markdown.
func (o jobOutcome) headline() string {
	switch {
	case o.isDrift && len(o.Plan.Changes) > 0:
		return "Differs from Git"
	case o.isDrift:
		return "No drift"
	case o.applied != nil && o.applied.Stage != sync.Synced:
		return "The apply failed"
	}
	return o.Verdict().Headline
}

func (o jobOutcome) markdown(limit int) string {
	switch {
	case o.isDrift:
		return report.DriftMarkdown(o.Identity, o.Plan.Changes, limit)
	case o.applied == nil:
		return o.Markdown(limit)
	case o.applied.Stage == sync.Synced:
		return "### ✅ Applied\n" + report.Code(o.applied.Message) + "\n\n---\n" + o.Markdown(limit)
	}
	return "### ❌ The apply failed\n" + report.Code(o.applied.Message) + "\n\n---\n" + o.Markdown(limit)
}

func (j *job) tellWorkflow(o jobOutcome) error {
	if j.workflow == nil {
		return nil
	}
	// The runner reads commands from stderr too, and stdout may be JSON.
	for _, finding := range o.Findings() {
		note := actions.Annotation{IsError: finding.IsError, Line: finding.Line, Column: finding.Column, Title: finding.Title, Message: finding.Message}
		if finding.File != "" {
			note.File = path.Join(o.Root, finding.File)
		}
		j.workflow.Annotate(j.stderr, note)
	}
	changes := len(cmp.Or(o.Plan, &plan.Plan{}).Changes)
	return errors.Join(
		j.workflow.Summarize(o.markdown(actions.SummaryLimit)),
		j.workflow.SetOutput("changes", strconv.Itoa(changes)),
		j.workflow.SetOutput("verdict", o.headline()),
	)
}

// announce marks the commit as being applied. The outcome reports any failure to reach GitHub.
func (j *job) announce(ctx context.Context) {
	if c := j.checkout; j.client != nil && j.command.Name() == "apply" && c.commit != "" && j.pull() == nil && !j.isSavedPlan() {
		bounded, cancel := context.WithTimeout(ctx, announceTimeout)
		defer cancel()
		publisher := review.Publisher{Client: j.client, Identity: c.identity}
		_ = j.client.SetStatus(bounded, publisher.SyncStatus(review.Outcome{Commit: c.commit, Stage: sync.Applying, Message: "applying"}))
	}
}

// isSavedPlan reports whether the fleet's name is yet to be read from a file.
func (j *job) isSavedPlan() bool {
	saved, _ := readSavedPlan(pathOf(j.command.Flags().Args()))
	return saved != nil
}

func (j *job) tellGitHub(ctx context.Context, o jobOutcome) error {
	if j.client == nil {
		return nil
	}
	if o.Commit == "" || o.Fleet == "" {
		return errors.New("--report needs a fleet with a name, in a Git checkout")
	}
	// An interrupted job must not leave its commit pending.
	timeout := reportTimeout
	if ctx.Err() != nil {
		timeout = announceTimeout
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	publisher := review.Publisher{Client: j.client, Identity: o.Identity}
	err := github.Retry(ctx, func() error { return j.publish(ctx, publisher, o) })
	switch {
	case github.IsForbidden(err) && j.pull() != nil && (j.pull().IsFork() || j.workflow.Actor == "dependabot[bot]"):
		j.say("This pull request's token is read-only, so the plan is only in the job's summary.")
		err = nil
	case github.Fix(err) != "":
		err = fmt.Errorf("reporting to GitHub: %w; %s", err, github.Fix(err))
	case err != nil:
		err = fmt.Errorf("reporting to GitHub: %w", err)
	}
	return errors.Join(err, j.notify(ctx, o))
}

func (j *job) publish(ctx context.Context, publisher review.Publisher, o jobOutcome) (err error) {
	var status github.Status
	switch pull := j.pull(); {
	case o.applied != nil:
		status, err = publisher.SyncStatus(*o.applied), publishOutcome(ctx, publisher, *o.applied)
	case o.isDrift:
		status = publisher.DriftStatus(o.Commit, o.Plan.Changes)
		// A plan of a part of the fleet cannot tell that all drift is gone.
		if pull == nil && (len(o.Plan.Changes) > 0 || !o.Plan.Narrowed) {
			status.URL, err = publisher.Drift(ctx, o.Plan.Changes)
		}
	case j.command.Name() == "drift":
		status = publisher.DriftStatus(o.Commit, nil)
		status.State, status.Description = github.Error, o.Verdict().String()
	case pull == nil:
		status = publisher.PlanStatus(o.Review)
	default:
		status, err = publishPlan(ctx, publisher, *pull, o.Review)
	}
	// A token that may not comment can still set the status. Any other failure is tried again first.
	if err != nil && github.Fix(err) == "" {
		return err
	}
	if status.URL == "" && j.workflow != nil {
		status.URL = j.workflow.RunURL
	}
	return cmp.Or(j.client.SetStatus(ctx, status), err)
}

func publishPlan(ctx context.Context, publisher review.Publisher, pull github.Pull, r report.Review) (status github.Status, err error) {
	r.Approved, err = publisher.IsApproved(ctx, pull, r.Plan)
	status = publisher.PlanStatus(r)
	now, readErr := publisher.Client.Pull(ctx, pull.Number)
	// A slow job must not replace the plan of a later push.
	if err = cmp.Or(err, readErr); err == nil && now.Head.Commit == pull.Head.Commit {
		status.URL, err = publisher.Plan(ctx, pull.Number, r)
	}
	return status, err
}

func publishOutcome(ctx context.Context, publisher review.Publisher, outcome review.Outcome) error {
	pull, err := publisher.Client.MergedAs(ctx, outcome.Commit)
	if pull == nil {
		return err
	}
	return publisher.Outcome(ctx, *pull, outcome)
}

func (j *job) notify(ctx context.Context, o jobOutcome) error {
	switch {
	case j.webhook == nil:
	case o.applied != nil && o.applied.Stage != sync.Synced:
		return j.webhook.Send(ctx, notify.NewEvent(notify.Failed, o.Identity, o.Commit, o.applied.Message))
	case o.isDrift:
		drifted := report.Drifted(o.Plan.Changes)
		if len(drifted) > 0 {
			return j.webhook.Send(ctx, notify.DriftEvent(notify.Drift, o.Identity, o.Commit, drifted))
		}
	}
	return nil
}
