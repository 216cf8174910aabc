package lifecycle

import (
	"errors"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// State is where a task is in its life.
type State string

// The states of a task.
const (
	// Absent has no actor, and Deleting one whose delete has begun.
	Absent   State = "Absent"
	Deleting State = "Deleting"
	// Unstarted is down only because an apply has yet to start it, or was cut short.
	Unstarted State = "Unstarted"
	Running   State = "Running"
	// Asleep was suspended by a person or by idleness. Any request wakes it.
	Asleep  State = "Asleep"
	Crashed State = "Crashed"

	// Held has a hold that needs no rules of its own, such as `suspend: true`.
	Held        State = "Held"
	Waiting     State = "Waiting"
	Scheduled   State = "Scheduled"
	Finished    State = "Finished"
	Retired     State = "Retired"
	Quarantined State = "Quarantined"
)

// States lists every state.
func States() []State {
	return []State{Absent, Deleting, Unstarted, Running, Asleep, Crashed, Held, Waiting, Scheduled, Finished, Retired, Quarantined}
}

var holdStates = map[hold.Reason]State{
	hold.Retired: Retired, hold.Finished: Finished, hold.Waiting: Waiting, hold.Scheduled: Scheduled, hold.Changing: Unstarted,
}

// StateOf goes by the actor, except that a quarantine stands even if that was tampered with.
func StateOf(task *diff.Task) State {
	actor := task.Actor
	switch {
	case task.Baseline.Holds.IsQuarantined():
		return Quarantined
	case actor == nil:
		return Absent
	case actor.State == substrate.Deleting:
		return Deleting
	case actor.Holds.Without(hold.Changing).Any():
		return stateHeldBy(actor.Holds)
	case actor.IsUp():
		return Running
	case actor.IsBroken():
		return Crashed
	case actor.Holds.Any() || task.Baseline.Intent.To == state.Up || hasNeverRun(actor):
		return Unstarted
	}
	return Asleep
}

func hasNeverRun(actor *substrate.Actor) bool {
	return actor.State == substrate.Suspended && !actor.HasSnapshot
}

func stateHeldBy(holds hold.Set) State {
	if holds.IsQuarantined() {
		return Quarantined
	}
	reason, _ := holds.First()
	if state, hasItsOwn := holdStates[reason]; hasItsOwn {
		return state
	}
	return Held
}

// refusalOf is the error for starting a task with these holds, or nil.
func refusalOf(holds hold.Set) error {
	if reason, isHeld := holds.First(); isHeld {
		return errors.New(reason.Row().Refusal)
	}
	return nil
}
