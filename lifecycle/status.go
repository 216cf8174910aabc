package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Phase is where a task is in its life.
type Phase string

// The phases of a task.
const (
	PhasePending     Phase = "Pending"
	PhaseRunning     Phase = "Running"
	PhaseSuspended   Phase = "Suspended"
	PhaseSucceeded   Phase = "Succeeded"
	PhaseFailed      Phase = "Failed"
	PhaseRetired     Phase = "Retired"
	PhaseTerminating Phase = "Terminating"
)

// Status says whether a task works, which is another matter than whether it is in sync.
type Status struct {
	Phase    Phase `json:"phase"`
	ExitCode *int  `json:"exitCode,omitempty"`
	// Conditions starts with Ready.
	Conditions []launch.Condition `json:"conditions"`
	Worker     string             `json:"worker,omitempty"`
	Usage      launch.Usage       `json:"usage,omitzero"`
	Simulated  bool               `json:"simulated,omitempty"`
}

// Ready is the first condition.
func (s Status) Ready() launch.Condition { return s.Conditions[0] }

// IsReady reports whether the task's command has started and still runs.
func (s Status) IsReady() bool { return s.Ready().Status == conditionTrue }

const (
	conditionTrue    = "True"
	conditionFalse   = "False"
	conditionUnknown = "Unknown"
)

// Sighting is a task at one moment.
type Sighting struct {
	// Actor is nil when Substrate has none.
	Actor *substrate.Actor
	// Runner is nil unless the actor ran and its runner answered; RunnerErr says why it did not.
	Runner    *launch.Status
	RunnerErr error
	// StaysUnanswered says that IsUnanswered has held for long enough to act on it.
	StaysUnanswered bool
	// DefaultCheckpoint is the target's, for a task that sets none.
	DefaultCheckpoint time.Duration
}

// Outcome is the end of the run that the runner has just reported, if any.
func (s Sighting) Outcome() *state.Outcome {
	if s.Runner == nil || s.Runner.Stage != launch.Exited && s.Runner.Stage != launch.StartFailed {
		return nil
	}
	const maxConditions = 10
	outcome := &state.Outcome{
		Time: cmp.Or(s.Runner.FinishedAt, time.Now()).UTC().Truncate(time.Second), Started: s.Runner.StartedAt.UTC().Truncate(time.Second),
		NoOutput: s.Runner.KnowsRuns && !s.Runner.HasOutput, Ran: s.Runner.Stage == launch.Exited, ExitCode: s.Runner.ExitCode,
		Message: storable(s.Runner.Message), Usage: s.Runner.Usage,
	}
	for _, c := range s.Runner.Conditions[:min(len(s.Runner.Conditions), maxConditions)] {
		outcome.Conditions = append(outcome.Conditions,
			launch.Condition{Type: storable(c.Type), Status: storable(c.Status), Reason: storable(c.Reason), Message: storable(c.Message)})
	}
	return outcome
}

func (s Sighting) outcomeWith(recorded state.Task) *state.Outcome {
	if s.Actor != nil && s.Actor.Holds.Has(hold.Finished) {
		return cmp.Or(recorded.Outcome, state.OutcomeOf(s.Actor.Holds))
	}
	return s.Outcome()
}

// storable bounds text from a sandbox before it is recorded.
func storable(text string) string { return fmt.Sprintf("%.1000s", display.Redact(text)) }

// Status judges a sighting beside the task's record.
func (s Sighting) Status(recorded state.Task) Status {
	outcome := s.outcomeWith(recorded)
	phase, ready := s.phase(recorded, outcome)
	ready.Type, ready.Status = "Ready", cmp.Or(ready.Status, conditionFalse)
	status := Status{Phase: phase, Conditions: []launch.Condition{ready}}
	add := func(kind, truth, reason, message string) {
		status.Conditions = append(status.Conditions, launch.Condition{Type: kind, Status: truth, Reason: reason, Message: message})
	}
	if outcome != nil && outcome.Ran {
		status.ExitCode = &outcome.ExitCode
	}
	if s.Actor != nil {
		status.Worker = s.Actor.Worker
	}
	if recorded.Error != "" {
		add("Applied", conditionFalse, "ApplyFailed", recorded.Error)
	}
	if recorded.Halt != nil {
		add("Applied", conditionFalse, "RolloutHalted", recorded.Halt.Reason)
	}
	if crash := recorded.Crash; crash != nil {
		add("WorkKept", conditionFalse, "Crashed", fmt.Sprintf("crashed at %s (%s); work between %s and then may be lost",
			crash.Time.Format(time.RFC3339), crash.Message, crash.LostSince.Format(time.RFC3339)))
	}
	if s.Runner != nil {
		status.Conditions = append(status.Conditions, s.Runner.Conditions...)
		status.Simulated, status.Usage = s.Runner.Simulated, s.Runner.Usage
	} else if outcome != nil {
		status.Conditions, status.Usage = append(status.Conditions, outcome.Conditions...), outcome.Usage
	}
	return status
}

func (s Sighting) phase(recorded state.Task, outcome *state.Outcome) (Phase, launch.Condition) {
	because := func(reason, message string) launch.Condition {
		return launch.Condition{Reason: reason, Message: message}
	}
	actor := s.Actor
	switch {
	case actor == nil:
		return PhasePending, because("ActorNotFound", recorded.Error)
	case actor.State == substrate.Deleting:
		return PhaseTerminating, because("Terminating", "")
	}
	reason, isHeld := actor.Holds.Without(hold.Changing).Union(outcome.Hold()).First()
	ended := isHeld && reason == hold.Finished
	switch {
	case ended && !outcome.Succeeded():
		return PhaseFailed, because(outcome.Reason(), outcome.Failure())
	case isHeld:
		row := reason.Row()
		message := strings.ReplaceAll(row.Message, "{since}", actor.Holds.Since(reason).Format(time.RFC3339))
		if why := recorded.Why[reason]; why != "" {
			message += ": " + why
		}
		return Phase(row.Phase), because(row.Condition, message)
	case actor.IsBroken():
		return PhaseFailed, because("SandboxCrashed", actor.CrashMessage)
	case s.Runner != nil && s.Runner.Stage == launch.Paused:
		return PhasePending, because("RuntimePaused", s.Runner.Message)
	case actor.State == substrate.Running:
		return PhaseRunning, s.readiness()
	case actor.State == substrate.Resuming:
		return PhasePending, because("Resuming", recorded.Error)
	case actor.Holds.Any() || recorded.Intent.To == state.Up || !actor.HasSnapshot:
		row := hold.Changing.Row()
		return Phase(row.Phase), because(row.Condition, cmp.Or(recorded.Error, row.Message))
	}
	return PhaseSuspended, because("TaskSuspended", "")
}

// IsStarting reports whether the task is on its way to being Ready.
func (s Sighting) IsStarting() bool {
	return s.Actor != nil && s.Actor.IsUp() && s.Outcome() == nil && s.readiness().Status != conditionTrue
}

// Failure says why a task that was waited for does not work, or is nil.
func (s Sighting) Failure() error {
	status := s.Status(state.Task{})
	switch ready := status.Ready(); {
	case status.Phase == PhaseFailed:
		return fmt.Errorf("failed: %s", ready.Message)
	case s.IsStarting():
		return fmt.Errorf("did not become Ready in time: %s %s", ready.Reason, ready.Message)
	}
	return nil
}

// SavedUntil is the time up to which a task's work is known to be stored. Substrate's
// snapshots carry no time, so a later suspend by someone else is not counted.
func SavedUntil(recorded state.Task, actor *substrate.Actor) time.Time {
	return cmp.Or(recorded.Saved, actor.Created).UTC()
}

func (s Sighting) readiness() launch.Condition {
	switch {
	case s.RunnerErr != nil:
		return launch.Condition{Status: conditionUnknown, Reason: "RunnerUnreachable", Message: s.RunnerErr.Error()}
	case s.Runner == nil && s.Actor != nil && s.Actor.Holds.Any():
		return launch.Condition{Reason: "Suspending"}
	case s.Runner == nil:
		return launch.Condition{Status: conditionUnknown, Reason: "NoRouter", Message: "give --router to ask the task's runner"}
	case s.Runner.Simulated:
		return launch.Condition{Status: conditionTrue, Reason: "Simulated", Message: "the sandbox is simulated: nothing runs"}
	case s.Runner.Stage == launch.Running:
		if i := slices.IndexFunc(s.Runner.Conditions, func(c launch.Condition) bool { return c.Type == launch.WithinBudget }); i >= 0 {
			return launch.Condition{Status: conditionTrue, Reason: launch.BudgetSpent, Message: s.Runner.Conditions[i].Message}
		}
		return launch.Condition{Status: conditionTrue, Reason: "TaskRunning"}
	}
	return launch.Condition{Reason: "WorkspaceInitializing", Message: s.Runner.Message}
}
