package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
)

// Task is the recorded side of a task's three-way diff.
type Task struct {
	// UID is the actor's, and empty until it exists.
	UID      string `json:"uid,omitempty"`
	Template string `json:"template,omitempty"`
	OwnHash  string `json:"ownHash,omitempty"`
	Run      string `json:"run,omitempty"`
	// Occasion is that of Run, and Series has the rules for runs that were last applied.
	Occasion launch.Occasion `json:"occasion,omitzero"`
	Series   launch.Series   `json:"series,omitzero"`
	// Started is when axsync began Run. It is zero until then, and in a record that was rebuilt or has format 1.
	Started time.Time `json:"started,omitzero"`
	// Image is as written, and Pinned is the reference with its digest.
	Image  string `json:"image,omitempty"`
	Pinned string `json:"pinned,omitempty"`

	Gateway string `json:"gateway,omitempty"`
	// EgressDigest names the policy, whose rules are stored once under PolicyKey.
	EgressDigest string `json:"egress,omitempty"`
	// Timers are those in force, and nil if they are not known, as in format 1.
	Timers *manifest.Timers `json:"timers,omitempty"`
	// Branches is the launch spec's, and empty in format 1.
	Branches string `json:"branches,omitempty"`
	// DependsOn is the hash of the dependencies that the task was told to wait for.
	DependsOn string `json:"dependsOn,omitempty"`

	// Holds has those that are recorded, and Why what an operator gave as the reason for one.
	Holds hold.Set               `json:"holds,omitzero"`
	Why   map[hold.Reason]string `json:"why,omitempty"`

	Intent Intent `json:"intent,omitzero"`
	// Error is why the last change failed.
	Error string `json:"error,omitempty"`

	// Saved is when axsync last suspended or resumed the task. A crash loses no earlier work.
	Saved time.Time `json:"saved,omitzero"`

	Outcome *Outcome `json:"outcome,omitempty"`
	Crash   *Crash   `json:"crash,omitempty"`

	Quarantine *Quarantine `json:"quarantine,omitempty"`
	Halt       *Halt       `json:"halt,omitempty"`
}

// Intent is recorded before a task is touched, and cleared afterwards. So the next apply
// finishes one that was cut short, and does not mistake it for drift.
type Intent struct {
	Kind IntentKind `json:"kind"`
	// From is how the task was found, and To how it is to be left.
	From Activity `json:"from,omitempty"`
	To   Activity `json:"to,omitempty"`
	// Target is the change that the rules have allowed, which needs no second approval.
	Target string `json:"target,omitempty"`
	// Cut says that connections which outlived a revocation are still to be cut.
	Cut bool `json:"cut,omitempty"`
	// Fallback is what a task in a rollout goes back to, until its wave has proved itself.
	Fallback *Fallback `json:"fallback,omitempty"`
}

// IntentKind says how far the rest of a record can be trusted. It is empty when nothing is under way.
type IntentKind string

// The kinds of intent.
const (
	// Change makes the task something else, and only Substrate knows how far that has come.
	Change IntentKind = "change"
	// Upkeep leaves the task what its record says.
	Upkeep IntentKind = "upkeep"
)

// Activity is whether a task has a worker.
type Activity string

// The activities.
const (
	Down Activity = ""
	Up   Activity = "up"
)

// Rest is what remains of an intent once the task has been left up or down on purpose.
func (i Intent) Rest() Intent {
	i.From, i.To = Down, Down
	if i.Kind == Change || i.Cut || i.Fallback != nil {
		return i
	}
	return Intent{}
}

// Quarantine is what a release gives back.
type Quarantine struct {
	// WasAsleep says that someone had suspended the task, so a release does not wake it.
	WasAsleep bool `json:"wasAsleep,omitempty"`
	// Resumable says that a release may give Egress back and resume the task. Otherwise
	// the task has changed in Git meanwhile, and the next apply brings it back.
	Resumable bool          `json:"resumable,omitempty"`
	Egress    egress.Policy `json:"egress,omitempty"`
}

// Fallback is a task as it was before a rollout.
type Fallback struct {
	Template string        `json:"template"`
	Egress   egress.Policy `json:"egress,omitempty"`
}

// Halt marks a target whose rollout failed. It is not tried again until the task changes.
type Halt struct {
	Target string `json:"target"`
	Reason string `json:"reason"`
}

// Outcome is how a run ended.
type Outcome struct {
	Time    time.Time `json:"time"`
	Started time.Time `json:"started,omitzero"`
	// NoOutput says that the runner saw no AX_OUTPUT_FILE, so nobody needs to wake it for that.
	NoOutput bool `json:"noOutput,omitempty"`
	// Ran is false when set-up failed or the command could not start; ExitCode then means nothing.
	Ran      bool   `json:"ran,omitempty"`
	ExitCode int    `json:"exitCode,omitempty"`
	Message  string `json:"message,omitempty"`
	// Usage and Conditions are the runner's last.
	Usage      launch.Usage       `json:"usage,omitzero"`
	Conditions []launch.Condition `json:"conditions,omitempty"`
}

// OutcomeOf reads the end of a run from a task's holds; it is nil for an unfinished one.
func OutcomeOf(holds hold.Set) *Outcome {
	if !holds.Has(hold.Finished) {
		return nil
	}
	outcome := &Outcome{Time: holds.Since(hold.Finished)}
	outcome.ExitCode, outcome.Ran = holds.ExitCode()
	return outcome
}

// Succeeded reports whether the command exited with 0.
func (o *Outcome) Succeeded() bool { return o.Ran && o.ExitCode == 0 }

// Reason names the end in one word.
func (o *Outcome) Reason() string {
	switch {
	case o.Succeeded():
		return "Completed"
	case slices.ContainsFunc(o.Conditions, func(c launch.Condition) bool { return c.Type == launch.DiskSpace }):
		return "DiskFull"
	case o.SpentBudget() != "":
		return launch.BudgetSpent
	case !o.Ran:
		return "StartFailed"
	case strings.HasPrefix(o.Message, launch.TimeLimitMessage):
		return "TimeLimitReached"
	case strings.HasPrefix(o.Message, launch.MemoryLimitMessage):
		return "MemoryLimitReached"
	}
	return "CommandFailed"
}

// SpentBudget says which budget refused the run's last model call, if one did.
func (o *Outcome) SpentBudget() string {
	for _, c := range o.Conditions {
		if c.Type == launch.WithinBudget {
			return c.Message
		}
	}
	return ""
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Failure says how a run has failed.
func (o *Outcome) Failure() string {
	if !o.Ran {
		return cmp.Or(o.SpentBudget(), o.Message)
	}
	return strings.TrimSuffix(fmt.Sprintf("the command exited with code %d: %s", o.ExitCode, cmp.Or(o.SpentBudget(), o.Message)), ": ")
}

// Hold is the reverse of OutcomeOf.
func (o *Outcome) Hold() (holds hold.Set) {
	if o == nil {
		return holds
	}
	holds = holds.With(hold.Finished, o.Time)
	if o.Ran {
		holds = holds.WithExitCode(o.ExitCode)
	}
	return holds
}

// Crash is the last time that a task was brought back from a snapshot.
type Crash struct {
	Time time.Time `json:"time"`
	// LostSince is the latest time up to which work is known to be kept.
	LostSince time.Time `json:"lostSince"`
	Message   string    `json:"message,omitempty"`
}
