package sync

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// Stage is how far a commit has come.
type Stage int

// The stages of a commit.
const (
	Applying Stage = iota
	Synced
	// Invalid means that nothing of the commit was applied, apart from its revocations.
	Invalid
	// Incomplete means that some tasks failed, or that a rule refused their change.
	Incomplete
	// Unavailable means that the target could not be read or written.
	Unavailable
)

// Report is how a fleet stands. The Message of a commit whose pass has ended depends on its
// state and not on how it got there, so a restarted loop has nothing new to say.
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
	// FailedRuns have ended since the last report. They say nothing about the commit.
	FailedRuns []FailedRun
	// Deferred says that an Applying commit waits for an approval, an earlier environment, or the end of a freeze or a rollback.
	Deferred bool
	// Frozen says that a freeze, by a command or by the calendar, defers a change.
	Frozen bool
	// Errors are all that an Invalid commit's files have, of which Message names the first.
	Errors []manifest.Diagnostic
	// Waiting are the objects whose change is deferred, and Changed those that the commit changes.
	Waiting, Changed []manifest.Key
	// RulesWait says that a loosening of the policy is deferred.
	RulesWait bool
	// Leads fails once another replica could lead. Any goroutine may ask, and it does no I/O.
	Leads func() error
}

// FailedRun is a task whose run has ended badly.
type FailedRun struct {
	manifest.Key
	Reason string
}

func (b *backlog) report(good *Loaded, isStarting bool) Report {
	report := Report{Commit: good.Commit, Drift: b.unhealed(), FailedRuns: b.failedRuns, Stage: Applying, Waiting: b.deferred, Changed: good.Changed, RulesWait: b.refusal(plan.RulesRule) != nil}
	report.Frozen = b.refusal(plan.FreezeRule) != nil
	switch failures := b.failures(); {
	case len(failures) > 0:
		report.Stage, report.Message = Incomplete, andMore(failures[0], len(failures))
	case len(b.approvals) > 0:
		report.Deferred, report.Message = true, approvalsText(b.approvals)
	case b.rollback.Commit != "":
		report.Deferred, report.Message = true, "deferred: "+b.rollback.String()
	case len(b.refusals) > 0:
		report.Deferred, report.Message = true, "deferred: "+b.refusals[0].Message
	case isStarting:
		report.Message = "applied; waiting for tasks to be Ready"
	default:
		report.Stage, report.Message = Synced, good.inSync()
	}
	return report
}

// inSync says what an apply of all that the path names has covered.
func (l *Loaded) inSync() string {
	all := l.Fleet.Tasks.Len()
	if !l.IsNarrowed() {
		return "in sync: " + display.Count(all, "task")
	}
	covered := 0
	for _, key := range l.Request().Keys {
		if key.Kind == manifest.KindTask {
			covered++
		}
	}
	return "in sync: " + strconv.Itoa(covered) + " of " + display.Count(all, "task") + ", for " + l.Below + " alone"
}

// failures lists what is wrong, in a stable order.
func (b *backlog) failures() []string {
	var failures []string
	for key, retry := range b.retries {
		if retry.failure != "" {
			failures = append(failures, key.FullName()+": "+retry.failure)
		}
	}
	for key, cause := range b.unstarted {
		failures = append(failures, key.FullName()+" did not start: "+cause)
	}
	slices.Sort(failures)
	var denials []string
	for _, refusal := range b.refusals {
		switch {
		case refusal.Rule == plan.PruneRule:
			what, _, _ := strings.Cut(refusal.Message, ";")
			denials = append(denials, "deferred: needs `axsync approve "+refusal.Approval+"` or the trailer "+plan.PruneTrailer+": "+what)
		case refusal.Severity == plan.Deny && refusal.Rule != plan.FreezeRule && refusal.Rule != plan.PromotionRule:
			denials = append(denials, "deferred: "+refusalText(refusal))
		}
	}
	return append(denials, failures...)
}

// approvalsText puts the fix first, since a commit status is cut at its end.
func approvalsText(approvals state.Approvals) string {
	first, others := approvals[0], ""
	if len(approvals) > 1 {
		others = " and " + display.Count(len(approvals)-1, "other")
	}
	_, why, _ := strings.Cut(first.Summary, "; ")
	return strings.TrimSuffix("needs `axsync approve "+first.ID+"`"+others+": "+first.Brief()+"; "+why, "; ")
}

func refusalText(refusal plan.Violation) string {
	if refusal.Object == nil {
		return refusal.Message
	}
	return refusal.Rule + ": " + refusal.Object.FullName() + ": " + refusal.Message
}

func (b *backlog) unhealed() []*plan.Change {
	changes := slices.Collect(maps.Values(b.drift))
	for _, retry := range b.retries {
		if retry.failure != "" && retry.change != nil && retry.change.Cause == plan.Drift {
			changes = append(changes, retry.change)
		}
	}
	slices.SortFunc(changes, func(a, b *plan.Change) int { return a.Compare(b.Key) })
	return changes
}
