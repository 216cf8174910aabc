package sync

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Phase is where a task is in its life.
type Phase string

// The phases of a task.
const (
	Pending     Phase = "Pending"
	Running     Phase = "Running"
	Suspended   Phase = "Suspended"
	Succeeded   Phase = "Succeeded"
	Failed      Phase = "Failed"
	Retired     Phase = "Retired"
	Terminating Phase = "Terminating"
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

	checkpointDue bool
}

// Outcome is the end of the run that the runner has just reported, if any.
func (s Sighting) Outcome() *state.Outcome {
	if s.Runner == nil || s.Runner.Stage != launch.Exited && s.Runner.Stage != launch.StartFailed {
		return nil
	}
	const maxConditions = 10
	outcome := &state.Outcome{
		Time: time.Now().UTC().Truncate(time.Second), Ran: s.Runner.Stage == launch.Exited, ExitCode: s.Runner.ExitCode,
		Message: storable(s.Runner.Message), Usage: s.Runner.Usage,
	}
	for _, c := range s.Runner.Conditions[:min(len(s.Runner.Conditions), maxConditions)] {
		outcome.Conditions = append(outcome.Conditions,
			launch.Condition{Type: storable(c.Type), Status: storable(c.Status), Reason: storable(c.Reason), Message: storable(c.Message)})
	}
	return outcome
}

// storable bounds text from a sandbox before it is recorded.
func storable(text string) string { return fmt.Sprintf("%.1000s", display.Redact(text)) }

// Status judges a sighting beside the task's record.
func (s Sighting) Status(recorded state.Task) Status {
	outcome := s.Outcome()
	if s.Actor != nil && !s.Actor.Holds.Finished.IsZero() {
		outcome = cmp.Or(recorded.Outcome, diff.OutcomeOf(s.Actor.Holds))
	}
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
		return Pending, because("ActorNotFound", recorded.Error)
	case actor.State == substrate.Deleting:
		return Terminating, because("Terminating", "")
	case !actor.Holds.Quarantined.IsZero():
		message := "since " + actor.Holds.Quarantined.Format(time.RFC3339)
		if recorded.Quarantine != nil && recorded.Quarantine.Reason != "" {
			message += ": " + recorded.Quarantine.Reason
		}
		return Suspended, because("Quarantined", message)
	case !actor.Holds.Retired.IsZero():
		return Retired, because("Retired", "left Git at "+actor.Holds.Retired.Format(time.RFC3339)+"; a revert restores it with its files")
	case outcome != nil && !outcome.Ran:
		return Failed, because("StartFailed", outcome.Message)
	case outcome != nil && outcome.ExitCode != 0:
		return Failed, because("CommandFailed", strings.TrimSuffix(fmt.Sprintf("the command exited with code %d: %s", outcome.ExitCode, outcome.Message), ": "))
	case outcome != nil:
		return Succeeded, because("Completed", "")
	case !actor.Holds.Suspended.IsZero():
		return Suspended, because("TaskSuspended", "spec.suspend is true")
	case !actor.Holds.Waiting.IsZero():
		return Pending, because("WaitingForDependencies", "it starts once the tasks that it depends on are Ready or have Succeeded")
	case actor.IsBroken():
		return Failed, because("SandboxCrashed", actor.CrashMessage)
	case s.Runner != nil && s.Runner.Stage == launch.Paused:
		return Pending, because("RuntimePaused", s.Runner.Message)
	case actor.State == substrate.Running:
		return Running, s.readiness()
	case actor.State == substrate.Resuming:
		return Pending, because("Resuming", recorded.Error)
	case actor.Holds.Any() || recorded.Start || !actor.HasSnapshot:
		return Pending, because("NotStarted", cmp.Or(recorded.Error, "an apply is starting it, or the next one will"))
	}
	return Suspended, because("TaskSuspended", "")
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
		return launch.Condition{Status: conditionTrue, Reason: "TaskRunning"}
	}
	return launch.Condition{Reason: "WorkspaceInitializing", Message: s.Runner.Message}
}
