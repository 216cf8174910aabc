package sync

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// Stage is how far a commit has come.
type Stage int

// The stages of a commit.
const (
	Applying Stage = iota
	Synced
	// Invalid means that nothing of the commit was applied.
	Invalid
	// Incomplete means that some tasks failed or were held back.
	Incomplete
	// Unavailable means that the target could not be read or written.
	Unavailable
)

// Report is how a fleet stands. The Message of a settled commit depends on its state and
// not on how it got there, so a restarted loop has nothing new to say.
type Report struct {
	plan.Identity
	// Commit is empty outside Git. While the tip is invalid, passes report the last good commit.
	Commit  string
	Stage   Stage
	Message string
	// Result is what the pass did, healed drift included; nil when no pass ran.
	Result *apply.Result
	// Drift is what differs now and was not healed. It is known when Result is not nil.
	Drift []*plan.Change
	// Held says that an Applying commit waits for an approval, or for the end of a freeze.
	Held bool
	// Leads fails once another replica could lead. Any goroutine may ask, and it does no I/O.
	Leads func() error
}

func (l *Loop) report(report Report) {
	if l.Report != nil && l.lead != nil && l.lead.Check() == nil {
		report.Identity, report.Leads = l.reconciler.Identity, l.lead.Check
		l.Report(report)
	}
}

func (l *Loop) reportPass(result *apply.Result, err error) {
	w := &l.work
	// An outage says nothing new about a commit that was applied.
	if err != nil && !w.commit {
		return
	}
	report := Report{Commit: l.good.Commit, Result: result, Drift: w.unhealed()}
	switch failures := w.failures(); {
	case err != nil:
		report.Stage, report.Message = Unavailable, "not applied yet: the target is unavailable; see axsync's log"
	case len(failures) > 0:
		report.Stage, report.Message = Incomplete, andMore(failures[0], len(failures))
	case w.approval != nil:
		report.Stage, report.Message = Applying, "needs `axsync approve "+w.approval.ID+"`: "+refusalText(w.refusals[0])
		report.Held = true
	case len(w.refusals) > 0:
		report.Held = true
		report.Stage, report.Message = Applying, "held back: "+w.refusals[0].Message
	case len(w.starting) > 0:
		report.Stage, report.Message = Applying, "applied; waiting for tasks to be Ready"
	default:
		report.Stage, report.Message = Synced, "in sync: "+display.Count(l.good.Fleet.Tasks.Len(), "task")
	}
	l.report(report)
}

// failures lists what is wrong, in a stable order.
func (w *work) failures() []string {
	var failures []string
	for key, retry := range w.retries {
		if retry.failure != "" {
			failures = append(failures, key.FullName()+": "+retry.failure)
		}
	}
	for key, cause := range w.unstarted {
		failures = append(failures, key.FullName()+" did not start: "+cause)
	}
	slices.Sort(failures)
	var denials []string
	for _, refusal := range w.refusals {
		if refusal.Severity == plan.Deny && refusal.Rule != plan.FreezeRule {
			denials = append(denials, "held back: "+refusalText(refusal))
		}
	}
	return append(denials, failures...)
}

func refusalText(refusal plan.Violation) string {
	if refusal.Object == nil {
		return refusal.Message
	}
	return refusal.Rule + ": " + refusal.Object.FullName() + ": " + refusal.Message
}

func (w *work) unhealed() []*plan.Change {
	changes := slices.Collect(maps.Values(w.drift))
	for _, retry := range w.retries {
		if retry.failure != "" && retry.change != nil && retry.change.Cause == plan.Drift {
			changes = append(changes, retry.change)
		}
	}
	slices.SortFunc(changes, func(a, b *plan.Change) int { return a.Compare(b.Key) })
	return changes
}

func (l *Loop) logResult(result *apply.Result, commit string, isCommit bool, elapsed time.Duration) {
	done, failed := result.Done(), result.Failed()
	for _, change := range done[:min(len(done), maxLoggedLines)] {
		details := []any{strings.ToLower(string(change.Kind)), change.FullName()}
		for _, list := range []struct {
			name   string
			values []string
		}{{"granted", change.Egress.Added}, {"revoked", change.Egress.Removed}, {"drift", change.Drift}} {
			if len(list.values) > 0 {
				details = append(details, list.name, strings.Join(list.values, ", "))
			}
		}
		l.Log.Info(change.Action.Past(), details...)
	}
	failed = slices.DeleteFunc(failed, func(outcome apply.Outcome) bool {
		return errors.Is(outcome.Err, apply.ErrNotReached) || errors.Is(outcome.Err, apply.ErrHalted)
	})
	for _, outcome := range failed[:min(len(failed), maxLoggedLines)] {
		l.Log.Error("cannot "+string(outcome.Change.Action), "task", outcome.FullName(), "error", outcome.Err)
	}
	if !isCommit && len(result.Outcomes) == 0 {
		return
	}
	details := []any{"fleet", l.reconciler.Owner(), "changes", plan.PastSummary(done), "took", elapsed.Round(time.Millisecond)}
	if commit != "" {
		details = append(details, "commit", display.ShortCommit(commit))
	}
	if left := len(result.Outcomes) - len(done) + len(l.work.withheld); left > 0 {
		l.Log.Warn("synced in part", append(details, "not applied", left)...)
	} else {
		l.Log.Info("synced", details...)
	}
}

func (l *Loop) logEnd(sighting Sighting) {
	status, level := sighting.Status(state.Task{}), log.WarnLevel
	details := []any{"task", sighting.Actor.FullName()}
	if status.Phase == Running {
		l.Log.Debug("suspending, for idleness or a checkpoint", details...)
		return
	}
	if status.Phase == Succeeded {
		level = log.InfoLevel
	} else {
		details = append(details, "reason", status.Ready().Reason, "message", status.Ready().Message)
	}
	l.Log.Log(level, strings.ToLower(string(status.Phase)), details...)
}
