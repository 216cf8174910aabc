package sync

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// removalGrace is how long a task must stay out of a watched directory before it is removed.
const removalGrace = 5 * time.Second

// admit notes what a plan found, and leaves out what must wait: guarded removals, drift that
// is only reported, and changes that were tried too recently.
func (l *Loop) admit(request Request, judged *plan.Plan, now time.Time) *plan.Plan {
	w, allowed := &l.work, judged.Allowed
	l.noteRefusals(judged)
	knownDrift := maps.Clone(w.drift)
	forget(w.drift, request)
	forget(w.unstarted, request)
	forget(w.waiting, request)
	forget(w.putOff, request)
	for _, key := range judged.PutOff {
		w.putOff[key] = true
	}
	maps.Copy(w.unstarted, allowed.Unstarted)
	for _, key := range allowed.Waiting {
		w.waiting[key] = true
	}
	leaveDrift := func(change *plan.Change) {
		if known := knownDrift[change.Key]; known == nil || !slices.Equal(known.Drift, change.Drift) {
			l.Log.Warn("drift, not healed", "task", change.FullName(), "how", strings.Join(change.Drift, "; "))
		}
		w.drift[change.Key] = change
	}
	if judged.Violation(plan.FreezeRule) != nil {
		for _, change := range judged.Changes {
			if change.Cause == plan.Drift {
				leaveDrift(change)
			}
		}
	}

	_, isGit := l.Source.(*source.Git)
	guarded := judged.Violation(plan.PruneRule) != nil
	return allowed.Select(func(step *plan.Step) bool {
		switch change := step.Change; {
		case change == nil:
			return true
		case step.Removal && guarded:
			w.withheld = append(w.withheld, step.Key)
			return false
		case (step.Removal || step.Goal != nil && step.Goal.Delete) && !isGit && w.retries[step.Key] == nil:
			// A file on disk may be empty only because a slow program is still writing it.
			w.retries[step.Key] = &retry{change: change, due: now.Add(removalGrace)}
			return false
		case change.Cause == plan.Drift && len(change.Drift) > 0 && !l.SelfHeal:
			leaveDrift(change)
			return false
		default:
			return !w.retries.isWaiting(change, now)
		}
	})
}

func (l *Loop) noteRefusals(judged *plan.Plan) {
	w := &l.work
	known := map[string]bool{}
	for _, refusal := range w.refusals {
		known[refusalText(refusal)] = true
	}
	w.withheld, w.refusals, w.approval = slices.Clone(judged.Held), nil, nil
	if approval := judged.Approval; approval != nil && approval.By == "" {
		w.approval = approval
	}
	for i, violation := range judged.Violations {
		if violation.Severity == plan.Warn {
			if w.commit && i < maxLoggedLines {
				l.Log.Warn("policy", "finding", refusalText(violation))
			}
			continue
		}
		if !known[refusalText(violation)] && len(w.refusals) < maxLoggedLines {
			l.Log.Error("held back", "why", refusalText(violation), "verdict", violation.Severity)
		}
		w.refusals = append(w.refusals, violation)
		if object := violation.Object; object != nil && object.Name != "" {
			w.withheld = append(w.withheld, *object)
		}
	}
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

// learn updates the retries and the watcher from a pass that began at started.
func (l *Loop) learn(fleet *manifest.Fleet, p *plan.Plan, result *apply.Result, started time.Time) {
	now, retries := time.Now(), l.work.retries
	// Whatever was due has been looked at, and stays only if it is noted again below.
	looked := retries.due(started)
	l.watcher.addActive(fleet, p.Active)
	l.work.noteUnused(result.LeftTemplates())
	for _, outcome := range result.Outcomes {
		l.learnOutcome(fleet, outcome, now)
	}
	for i, problem := range p.Problems {
		if last := retries[problem.Key]; last == nil || !started.Before(last.due) {
			retries.note(problem.Key, nil, problem.Message, now)
			if i < maxLoggedLines {
				l.Log.Error("cannot be applied", "task", problem.FullName(), "error", problem.Message)
			}
		}
	}
	for _, key := range looked {
		if retry := retries[key]; retry != nil && !started.Before(retry.due) {
			delete(retries, key)
		}
	}
}

func (l *Loop) learnOutcome(fleet *manifest.Fleet, outcome apply.Outcome, now time.Time) {
	w, change := &l.work, outcome.Change
	switch {
	case errors.Is(outcome.Err, apply.ErrHalted), w.commit && errors.Is(outcome.Err, apply.ErrNotReached):
		// The next pass, which follows at once, says how these stand.
		w.keys[change.Key], w.commit = true, true
	case outcome.Err != nil:
		w.retries.note(change.Key, change, outcome.Err.Error(), now)
	case change.Cause == plan.Drift:
		if retry := w.retries.note(change.Key, change, "", now); retry.failure != "" {
			l.Log.Error(retry.failure, "task", change.FullName(), "retry", retry.due.Sub(now))
		}
	default:
		delete(w.retries, change.Key)
	}
	task := fleet.Tasks.Get(change.Key)
	switch {
	case outcome.Err != nil || task == nil || !outcome.Goal.Start:
	case change.Running && !outcome.Moves():
		l.watcher.addActive(fleet, []manifest.Key{change.Key})
	default:
		l.watcher.addStarted(task)
		if change.Cause == plan.Git && l.Target.Router != nil {
			w.starting[change.Key] = true
		}
	}
}
