// Package hold lists the reasons for which a task must stay down.
//
// Each is stored as a label of the actor's worker selector. No worker has such a label, so
// nothing can wake the task, and the reason outlives the state store.
package hold

import "fmt"

// Reason is why a task stays down.
type Reason int

// The reasons. Of several, the first gives a task its phase.
const (
	Quarantined Reason = iota
	GatewayQuarantined
	Retired
	Finished
	Suspended
	Waiting
	Scheduled
	Changing
	count
)

// Party is who sets or lifts a hold.
type Party string

// The parties.
const (
	// Operator is a person's command. Only another command undoes it, whatever Git says.
	Operator Party = "an operator"
	Git      Party = "Git"
	// Run is the task's own command, which ends, or a new run of it.
	Run          Party = "the run"
	Dependencies Party = "its dependencies"
	Apply        Party = "an apply"
)

// Row is all that depends on a reason.
type Row struct {
	Label           string
	SetBy, LiftedBy Party
	// Recorded says that the task's record has the hold too, so lifting it by hand is drift.
	Recorded           bool
	OutlivesRetirement bool
	// Phase, Condition and Message are the task's status. {since} stands for a time.
	Phase, Condition, Message string
	// Refusal answers a command that would start the task.
	Refusal string
}

var table = [count]Row{
	Quarantined: {
		Label: "quarantined", SetBy: Operator, LiftedBy: Operator, Recorded: true, OutlivesRetirement: true,
		Phase: "Suspended", Condition: "Quarantined", Message: "since {since}",
		Refusal: "it is in quarantine; use `axsync release`",
	},
	GatewayQuarantined: {
		Label: "gateway-quarantined", SetBy: Operator, LiftedBy: Operator, Recorded: true, OutlivesRetirement: true,
		Phase: "Suspended", Condition: "Quarantined", Message: "with its Gateway, since {since}",
		Refusal: "its Gateway is in quarantine; use `axsync release --gateway`",
	},
	Retired: {
		Label: "retired", SetBy: Git, LiftedBy: Git, Recorded: true, OutlivesRetirement: true,
		Phase: "Retired", Condition: "Retired", Message: "left Git at {since}; a revert restores it with its files",
		Refusal: "it has left Git; revert that to restore it",
	},
	Finished: {
		Label: "finished", SetBy: Run, LiftedBy: Run, Recorded: true, OutlivesRetirement: true,
		Phase: "Succeeded", Condition: "Completed",
		Refusal: "it has finished; use `axsync rerun`",
	},
	Suspended: {
		Label: "suspended", SetBy: Git, LiftedBy: Git, Recorded: true, OutlivesRetirement: true,
		Phase: "Suspended", Condition: "TaskSuspended", Message: "spec.suspend is true",
		Refusal: "its manifest says `suspend: true`",
	},
	Waiting: {
		Label: "waiting", SetBy: Git, LiftedBy: Dependencies, OutlivesRetirement: true,
		Phase: "Pending", Condition: "WaitingForDependencies", Message: "it starts once the tasks that it depends on are Ready or have Succeeded",
		Refusal: "it waits for the tasks that it depends on",
	},
	// Scheduled is for a task that has never run. Between runs it is Finished.
	Scheduled: {
		Label: "scheduled", SetBy: Git, LiftedBy: Run, OutlivesRetirement: true,
		Phase: "Pending", Condition: "WaitingForSchedule", Message: "a loop starts it at the next time of its schedule",
		Refusal: "it waits for its schedule; use `axsync rerun`",
	},
	// Changing keeps requests from waking a task while it is suspended or moved.
	Changing: {
		Label: "restarting", SetBy: Apply, LiftedBy: Apply,
		Phase: "Pending", Condition: "NotStarted", Message: "an apply is starting it, or the next one will",
		Refusal: "it is only half made; apply first",
	},
}

// Reasons lists every reason, in order.
func Reasons() []Reason {
	reasons := make([]Reason, count)
	for i := range reasons {
		reasons[i] = Reason(i)
	}
	return reasons
}

// Row returns the reason's row of the table.
func (r Reason) Row() Row { return table[r] }

func (r Reason) String() string { return table[r].Label }

// MarshalText gives the label, since the numbers may change between releases.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is the reverse of MarshalText.
func (r *Reason) UnmarshalText(text []byte) error {
	for reason, row := range table {
		if row.Label == string(text) {
			*r = Reason(reason)
			return nil
		}
	}
	return fmt.Errorf("%q is no hold", text)
}
