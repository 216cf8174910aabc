package lifecycle

import (
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Event is something that happens to a task.
type Event interface{ Kind() Kind }

// Kind names a column of the table.
type Kind string

// Command is an event that a person asked for. It goes into the history under its Name.
type Command interface {
	Event
	Name() string
}

// Desired says that Git has the task, as its diff shows it.
type Desired struct {
	Owner string
	// Image and Resolved pin what the task's spec leaves to registries. Repinned says that
	// the same text now stands for something else.
	Image    string
	Resolved []launch.Resolution
	Repinned bool
	// RunnerImage and Source are for a new actor.
	RunnerImage string
	Source      substrate.Tag
	// Quarantine is the order that stands against the task's Gateway, if any.
	Quarantine     *state.GatewayQuarantine
	CutConnections bool
}

// Removed says that Git does not have the task. Its files are kept for Keep.
type Removed struct{ Keep time.Duration }

// Deferred says that what Git wants of the task may not be applied yet. While Frozen, a
// crashed task is not even brought back.
type Deferred struct{ Frozen, CutConnections bool }

// Swept asks, with no manifest, what would bring a task back to its record.
type Swept struct{ Keep time.Duration }

// Exited says that a run has ended. It counts only for the template under which it was seen.
type Exited struct {
	Template substrate.TemplateRef
	Outcome  *state.Outcome
}

// Idle says that the task has done nothing for its idleSuspend.
type Idle struct{}

// Checkpoint stores a task's work.
type Checkpoint struct{}

// Evicted says that a worker is about to go. It counts only while the task is still there.
type Evicted struct{ Worker string }

// Unanswered says that a task's runner may have died, which Substrate does not notice. A
// suspend tells: that stores the work of a task that lives, and crashes one that does not.
type Unanswered struct{}

// DependenciesMet says that the dependencies with this hash are met.
type DependenciesMet struct {
	DependsOn string
	Outputs   []launch.Output
	Template  *substrate.Template
}

// With is as for FromTemplate.
func (e DependenciesMet) With(template *substrate.Template) Event {
	e.Template = template
	return e
}

// Suspend frees a task's worker until a request or Resume wakes it.
type Suspend struct{}

// Resume wakes a suspended task.
type Resume struct{}

// Fork copies a task's files to a tag.
type Fork struct{ Tag string }

// Quarantine empties a task's policy and holds it.
type Quarantine struct {
	Hold hold.Reason
	Why  string
	// Earlier is what a first try, without the lease, found to give back.
	Earlier *state.Quarantine
}

// Release lifts the hold of a quarantine.
type Release struct{ Hold hold.Reason }

// Adopt gives a task to another owner, as it is.
type Adopt struct {
	Owner string
	// Template is the actor's, and nil if that is gone.
	Template *substrate.Template
}

// Destroy deletes a task with its files, whatever holds it.
type Destroy struct{}

// Narrow takes reach away and does nothing else.
type Narrow struct {
	// Verb is the event's Name.
	Verb string
	// Limit returns what may stay of a policy.
	Limit          func(egress.Policy) egress.Policy
	CutConnections bool
}

// Read wakes a finished task's runner for a moment. That finds the run's end on the durable
// volume, so nothing starts.
type Read struct{ Do func() error }

// Kind is as for Event.
func (Desired) Kind() Kind { return "Desired" }

// Kind is as for Event.
func (Removed) Kind() Kind { return "Removed" }

// Kind is as for Event.
func (Deferred) Kind() Kind { return "Deferred" }

// Kind is as for Event.
func (Swept) Kind() Kind { return "Swept" }

// Kind is as for Event.
func (Exited) Kind() Kind { return "Exited" }

// Kind is as for Event.
func (Idle) Kind() Kind { return "Idle" }

// Kind is as for Event.
func (Checkpoint) Kind() Kind { return "Checkpoint" }

// Kind is as for Event.
func (Evicted) Kind() Kind { return "Evicted" }

// Kind is as for Event.
func (Unanswered) Kind() Kind { return "Unanswered" }

// Kind is as for Event.
func (DependenciesMet) Kind() Kind { return "DependenciesMet" }

// Kind is as for Event.
func (Read) Kind() Kind { return "Read" }

// Kind is as for Event.
func (Suspend) Kind() Kind { return "Suspend" }

// Name is as for Command.
func (Suspend) Name() string { return "suspend" }

// Kind is as for Event.
func (Resume) Kind() Kind { return "Resume" }

// Name is as for Command.
func (Resume) Name() string { return "resume" }

// Kind is as for Event.
func (Fork) Kind() Kind { return "Fork" }

// Name is as for Command.
func (Fork) Name() string { return "fork" }

// Kind is as for Event.
func (Quarantine) Kind() Kind { return "Quarantine" }

// Name is as for Command.
func (Quarantine) Name() string { return "quarantine" }

// Kind is as for Event.
func (Release) Kind() Kind { return "Release" }

// Name is as for Command.
func (Release) Name() string { return "release" }

// Kind is as for Event.
func (Narrow) Kind() Kind { return "Narrow" }

// Name is as for Command.
func (e Narrow) Name() string { return e.Verb }

// Kind is as for Event.
func (Adopt) Kind() Kind { return "Adopt" }

// Name is as for Command.
func (Adopt) Name() string { return "adopt" }

// Kind is as for Event.
func (Destroy) Kind() Kind { return "Destroy" }

// Name is as for Command.
func (Destroy) Name() string { return "destroy" }
