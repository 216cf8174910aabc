package view

import (
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
)

// Concern ranks the reasons for which someone should look at a task.
type Concern int

// The concerns, the gravest last.
const (
	NoConcern Concern = iota
	crashed
	quarantined
	drifted
	notApplied
	failed
)

// crashNotice is for how long a task that is back from a crash asks for attention.
const crashNotice = 24 * time.Hour

// concern gives the reason that `axsync get` gives, unless something graver is known. A runner's
// notes are no concern. Lists ask no runner, so they say nothing of a running task's readiness.
func (t *Task) concern(now time.Time) (Concern, launch.Condition) {
	recorded, ready := t.Record.Task, t.Status.Ready()
	ofType := func(kind string) launch.Condition {
		return t.Status.Conditions[slices.IndexFunc(t.Status.Conditions, func(c launch.Condition) bool { return c.Type == kind })]
	}
	switch {
	case t.Status.Phase == lifecycle.PhaseFailed:
		return failed, ready
	case recorded.Error != "" || recorded.Halt != nil:
		return notApplied, ofType("Applied")
	case t.Drift != nil:
		return drifted, launch.Condition{Reason: "Drifted", Message: strings.Join(t.Drift.Drift, "; ")}
	case recorded.Quarantine != nil:
		return quarantined, ready
	case recorded.Crash != nil && now.Sub(recorded.Crash.Time) < crashNotice && t.Status.Phase != lifecycle.PhaseSucceeded:
		return crashed, ofType("WorkKept")
	case t.Status.Phase == lifecycle.PhaseRunning:
		return NoConcern, launch.Condition{}
	case t.Record.Name == "":
		return NoConcern, launch.Condition{Reason: "NotApplied"}
	}
	return NoConcern, ready
}
