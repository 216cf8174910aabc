package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strconv"
	"time"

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

func (j *job) outcome(err error) review.Job {
	c := j.checkout
	o := review.Job{Review: report.Review{Identity: c.identity, Commit: c.commit, Root: c.root, Plan: j.seen.plan}}
	if fleet := j.seen.fleet; fleet != nil {
		o.Errors, o.Warnings = fleet.Errors, fleet.Warnings
	}
	if o.Plan != nil && len(o.Errors) == 0 {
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
	if ending, hasCode := exitFor(err); hasCode && ending.cause != nil {
		o.Failure = ending.cause.Error()
	}
	o.ChecksDrift, o.Pull = j.command.Name() == "drift", j.pull()
	if j.workflow != nil {
		o.URL, o.IsQueued = j.workflow.RunURL, j.workflow.IsQueued
	}
	if j.command.Name() == "apply" {
		applied := sync.Report{Commit: o.Commit, Stage: sync.Incomplete, Message: o.Failure}
		if j.seen.apply != nil {
			applied = j.seen.apply.Report(err, o.Failure)
		}
		if len(o.Errors) > 0 {
			applied.Stage, applied.Message = sync.Invalid, o.Verdict().Reason
		}
		o.Applied = review.OutcomeOf(applied)
	}
	return o
}

func (j *job) tellWorkflow(o review.Job) error {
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
		j.workflow.Summarize(o.Summary(actions.SummaryLimit)),
		j.workflow.SetOutput("changes", strconv.Itoa(changes)),
		j.workflow.SetOutput("verdict", o.Headline()),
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

func (j *job) tellGitHub(ctx context.Context, o review.Job) error {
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
	err := github.Retry(ctx, func() error { return publisher.Publish(ctx, o) })
	switch {
	case github.IsForbidden(err) && j.pull() != nil && !o.IsQueued && (j.pull().IsFork() || j.workflow.Actor == "dependabot[bot]"):
		j.say("This pull request's token is read-only, so the plan is only in the job's summary.")
		err = nil
	case github.Fix(err) != "":
		err = fmt.Errorf("reporting to GitHub: %w; %s", err, github.Fix(err))
	case err != nil:
		err = fmt.Errorf("reporting to GitHub: %w", err)
	}
	return errors.Join(err, j.notify(ctx, o))
}

func (j *job) notify(ctx context.Context, o review.Job) error {
	switch {
	case j.webhook == nil:
	case o.Applied != nil && o.Applied.Stage != sync.Synced && !o.Applied.Deferred:
		return j.webhook.Send(ctx, notify.NewEvent(notify.Failed, o.Identity, o.Commit, o.Applied.Message))
	case o.ChecksDrift && o.Plan != nil:
		drifted := report.Drifted(o.Plan.Changes)
		if len(drifted) > 0 {
			return j.webhook.Send(ctx, notify.DriftEvent(notify.Drift, o.Identity, o.Commit, drifted))
		}
	}
	return nil
}
