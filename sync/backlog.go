package sync

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// removalGrace is how long a task must stay out of a watched directory before it is removed.
const removalGrace = 5 * time.Second

// backlog is how the fleet still differs from the revision in force. Passes look at parts of
// the fleet, so each replaces only what is known of its own objects.
type backlog struct {
	// deferred are the objects that a rule or a guard stops, for the reasons in refusals.
	// Every pass looks at them again.
	deferred []manifest.Key
	refusals []plan.Violation
	// approvals are those that nobody has given, and reviews asks for those that a review can give.
	approvals state.Approvals
	reviews   []Review
	rollback  state.Rollback
	retries   retries
	// drift is what was found and, without self-healing, left.
	drift map[manifest.Key]*plan.Change
	// unstarted has the cause for each task whose command could not start.
	unstarted map[manifest.Key]string
	// unchecked are the tasks that keep the head's FullyChecked from moving on.
	unchecked map[manifest.Key]bool
	// failedRuns are yet to be reported.
	failedRuns []FailedRun
}

func newBacklog() backlog {
	return backlog{retries: retries{}, drift: map[manifest.Key]*plan.Change{}, unstarted: map[manifest.Key]string{}, unchecked: map[manifest.Key]bool{}}
}

// admit notes what a plan found, and leaves out what is not for now: guarded removals, drift
// that is only reported, and changes that were tried too recently.
func (b *backlog) admit(loop *Loop, request Request, judged *plan.Plan, isNewRevision bool, now time.Time) *plan.Plan {
	b.noteRefusals(loop.Log, judged, isNewRevision)
	knownDrift := maps.Clone(b.drift)
	forget(b.drift, request)
	forget(b.unstarted, request)
	forget(b.unchecked, request)
	for _, key := range judged.Unchecked {
		b.unchecked[key] = true
	}
	maps.Copy(b.unstarted, judged.Allowed.Unstarted)
	leaveDrift := func(change *plan.Change) {
		if known := knownDrift[change.Key]; known == nil || !slices.Equal(known.Drift, change.Drift) {
			loop.Log.Warn("drift, not healed", "task", change.FullName(), "how", strings.Join(change.Drift, "; "))
		}
		b.drift[change.Key] = change
	}
	if judged.Violation(plan.FreezeRule) != nil {
		for _, change := range judged.Changes {
			if change.Cause == plan.Drift {
				leaveDrift(change)
			}
		}
	}

	isGuarded := judged.Violation(plan.PruneRule) != nil
	return judged.Allowed.Select(func(step *plan.Step) bool {
		change := step.Change
		removes := change != nil && (step.Removal || step.Move != nil && step.Move.To == lifecycle.Absent)
		switch {
		case change == nil:
			return true
		case step.Removal && isGuarded:
			b.deferred = append(b.deferred, step.Key)
			return false
		case removes && !loop.followsGit() && b.retries[step.Key] == nil:
			// A file on disk may be empty only because a slow program is still writing it.
			b.retries[step.Key] = &retry{change: change, due: now.Add(removalGrace)}
			return false
		case change.Cause == plan.Drift && len(change.Drift) > 0 && !loop.SelfHeal && !isQuarantine(step):
			leaveDrift(change)
			return false
		}
		return !b.retries.isWaiting(change, now)
	})
}

func isQuarantine(step *plan.Step) bool {
	return step.Move != nil && step.Move.To == lifecycle.Quarantined && step.Move.From != lifecycle.Quarantined
}

func (b *backlog) noteRefusals(logger *log.Logger, judged *plan.Plan, isNewRevision bool) {
	known := map[string]bool{}
	for _, refusal := range b.refusals {
		known[refusalText(refusal)] = true
	}
	b.deferred, b.refusals, b.approvals = slices.Clone(judged.Deferred), nil, nil
	for _, approval := range judged.Unapproved() {
		b.approvals = append(b.approvals, approval.Approval)
	}
	for i, violation := range judged.Violations {
		if violation.Severity == plan.Warn {
			if isNewRevision && i < maxLoggedLines {
				logger.Warn("policy", "finding", refusalText(violation))
			}
			continue
		}
		if !known[refusalText(violation)] && len(b.refusals) < maxLoggedLines {
			level := log.WarnLevel
			if violation.IsDenial() {
				level = log.ErrorLevel
			}
			logger.Log(level, "deferred", "why", refusalText(violation), "verdict", violation.Severity)
		}
		b.refusals = append(b.refusals, violation)
		if object := violation.Object; object != nil && object.Name != "" {
			b.deferred = append(append(b.deferred, *object), violation.Also...)
		}
	}
	slices.SortFunc(b.deferred, manifest.Key.Compare)
	b.deferred = slices.Compact(b.deferred)
}

// rechecks says what a pass must look at to find again the denials that name no object, since
// each pass replaces the refusals. Any task of an atespace has its budget checked.
func (b *backlog) rechecks(fleet *manifest.Fleet) (keys []manifest.Key, needsWhole bool) {
	atespaces := map[string]bool{}
	for _, refusal := range b.refusals {
		switch {
		case !refusal.IsDenial():
		case refusal.Object == nil:
			return nil, true
		case refusal.Object.Name == "":
			atespaces[refusal.Object.Atespace] = true
		}
	}
	for key := range fleet.Tasks.All() {
		if len(atespaces) == 0 {
			break
		}
		if atespaces[key.Atespace] {
			keys = append(keys, key)
			delete(atespaces, key.Atespace)
		}
	}
	return keys, false
}

// refusal returns the first one of a rule, or nil.
func (b *backlog) refusal(rule string) *plan.Violation {
	return (&plan.Plan{Violations: b.refusals}).Violation(rule)
}

// forget drops what is known of the objects that a request has looked at again.
func forget[V any](known map[manifest.Key]V, request Request) {
	if !request.Partial {
		clear(known)
	}
	for _, key := range request.Keys {
		delete(known, key)
	}
}

// learn takes in a pass that began at a time, and returns the objects that the next one
// must look at, at once.
func (b *backlog) learn(logger *log.Logger, passed passed, began time.Time) (again map[manifest.Key]bool) {
	now, again := time.Now(), map[manifest.Key]bool{}
	// Whatever was due has been looked at, and stays only if it is noted again below.
	looked := b.retries.due(began)
	for _, outcome := range passed.result.Outcomes {
		switch change := outcome.Change; {
		case errors.Is(outcome.Err, apply.ErrHalted), passed.wasSuperseded && errors.Is(outcome.Err, apply.ErrNotReached):
			again[change.Key] = true
		case outcome.Err != nil:
			b.retries.note(change.Key, change, outcome.Err.Error(), now)
		case change.Cause == plan.Drift:
			if retry := b.retries.note(change.Key, change, "", now); retry.failure != "" {
				logger.Error(retry.failure, "task", change.FullName(), "retry", retry.due.Sub(now))
			}
		default:
			delete(b.retries, change.Key)
		}
	}
	for i, problem := range passed.judged.Allowed.Problems {
		if last := b.retries[problem.Key]; last == nil || !began.Before(last.due) {
			b.retries.note(problem.Key, nil, problem.Message, now)
			if i < maxLoggedLines {
				logger.Error("cannot be applied", "task", problem.FullName(), "error", problem.Message)
			}
		}
	}
	for _, key := range looked {
		if retry := b.retries[key]; retry != nil && !began.Before(retry.due) {
			delete(b.retries, key)
		}
	}
	return again
}

// noteFailedRuns keeps the runs that have ended badly. One that a commit could not start fails that commit instead.
func (b *backlog) noteFailedRuns(done []*plan.Step) {
	for _, step := range done {
		if step.Move == nil || step.Move.To != lifecycle.Finished {
			continue
		}
		task := step.Record.Task
		outcome, occasion := task.Outcome, task.Occasion.Known()
		if outcome.Succeeded() || !outcome.Ran && occasion.IsOfCommit() {
			continue
		}
		reason := fmt.Sprintf("%s (%s in run %d", outcome.Failure(), outcome.Reason(), occasion.Number)
		if occasion.Retry < task.Series.Retries {
			reason += fmt.Sprintf("; retry %d of %d follows", occasion.Retry+1, task.Series.Retries)
		}
		b.failedRuns = append(b.failedRuns, FailedRun{step.Key, reason + ")"})
	}
}
