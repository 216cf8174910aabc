// Package lifecycle has the states of a task and every move between them. A plan, a sweep
// and a command all ask this one table what a task needs. It does no I/O.
package lifecycle

import (
	"errors"
	"slices"
	"time"

	"github.com/axsync/axsync/diff"
)

// rule is the cells of one event that are treated alike.
type rule struct {
	on   Kind
	from []State
	// to lists the states in which the move can leave a task, apart from the one that it has.
	to     []State
	decide func(*Move, Event) error
}

// on makes a rule for the event that decide takes.
func on[E Event](from []State, decide func(*Move, E) error, to ...State) rule {
	var event E
	return rule{event.Kind(), from, to, func(m *Move, event Event) error { return decide(m, event.(E)) }}
}

func in(states ...State) []State { return states }

var (
	gone = in(Absent, Deleting)
	// down tasks have no hold, and held ones have one that is no quarantine.
	down = in(Unstarted, Asleep, Crashed)
	held = in(Waiting, Scheduled, Held, Finished, Retired)
	// free tasks exist, and are Git's to change.
	free  = slices.Concat(in(Running), down, held)
	exist = slices.Concat(free, in(Quarantined))
)

// table has exactly one rule for each event in each state.
var table = []rule{
	// What Git says.
	on(gone, create, Running, Waiting, Scheduled, Held, Finished, Quarantined),
	on(free, follow, Running, Asleep, Waiting, Scheduled, Held, Finished),
	on(in(Quarantined), stayInQuarantine[Desired]),

	on(in(Absent), forget),
	on(in(Deleting), remove, Absent),
	on(free, retire, Retired, Absent),
	on(in(Quarantined), stayInQuarantine[Removed]),

	on(gone, nothing[Deferred]),
	on(free, keep, Running),
	on(in(Quarantined), stayInQuarantine[Deferred]),

	// What a sweep asks.
	on(gone, reconsider),
	on(exist, restore, Running, Asleep, Waiting, Scheduled, Held, Finished, Retired, Absent),

	// What the watcher sees.
	on(gone, nothing[Exited]),
	on(exist, finish, Finished),

	on(in(Running), stop[Idle], Asleep),
	on(except(Running), nothing[Idle]),

	on(in(Running), cycle[Checkpoint]),
	on(except(Running), nothing[Checkpoint]),

	on(in(Running), evacuate),
	on(except(Running), nothing[Evicted]),

	on(in(Running), cycle[Unanswered]),
	on(except(Running), nothing[Unanswered]),

	on(in(Waiting, Held), startWaiting, Running, Held),
	on(except(Waiting, Held), nothing[DependenciesMet]),

	// What the timetable and the ends of other runs say.
	on(slices.Concat(in(Running, Scheduled, Finished), down), runSlot, Running, Waiting),
	on(slices.Concat(gone, in(Waiting, Held, Retired, Quarantined)), nothing[Slot]),

	on(in(Finished), retry, Running),
	on(except(Finished), nothing[Retry]),

	on(slices.Concat(in(Running, Waiting, Scheduled, Finished), down), followRound, Waiting),
	on(slices.Concat(gone, in(Held, Retired, Quarantined)), nothing[DependencyRan]),

	// What an operator says.
	on(gone, refuse[Suspend]),
	on(exist, stop[Suspend], Asleep),

	on(slices.Concat(in(Running), down), resume, Running),
	on(slices.Concat(gone, held, in(Quarantined)), refuse[Resume]),

	on(slices.Concat(in(Running, Scheduled, Finished), down), rerun, Running),
	on(slices.Concat(gone, in(Waiting, Held, Retired, Quarantined)), refuse[Rerun]),

	on(free, fork, Asleep),
	on(slices.Concat(gone, in(Quarantined)), refuse[Fork]),

	on(gone, refuse[Quarantine]),
	on(exist, quarantine, Quarantined),

	on(in(Quarantined), release, Running, Unstarted, Asleep, Waiting, Scheduled, Held, Finished, Retired, Absent),
	on(except(Quarantined), nothing[Release]),

	on(gone, refuse[Adopt]),
	on(exist, adopt, Running, Asleep, Held),

	on(States(), destroy, Absent),

	on(gone, nothing[Narrow]),
	on(exist, narrow),

	on(in(Finished, Retired), read),
	on(except(Finished, Retired), refuse[Read]),

	on(except(Absent, Deleting, Running), readCopy),
	on(in(Absent, Deleting, Running), refuse[ReadCopy]),
}

func except(states ...State) []State {
	return slices.DeleteFunc(States(), func(state State) bool { return slices.Contains(states, state) })
}

func ruleFor(kind Kind, state State) *rule {
	for i := range table {
		if table[i].on == kind && slices.Contains(table[i].from, state) {
			return &table[i]
		}
	}
	return nil
}

// Next returns the move that an event brings about. It is nil when there is nothing to do
// and nothing to record, and the error is why the task's state refuses the event.
func Next(task *diff.Task, event Event, now time.Time) (*Move, error) {
	m := newMove(task, now)
	err := ruleFor(event.Kind(), m.From).decide(m, event)
	if errors.Is(err, errNothingToDo) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	m.complete()
	m.task = nil
	return m, nil
}

// ErrNoActor is the refusal of a command by a task that does not exist in Substrate.
var ErrNoActor = errors.New("it has no actor in Substrate")

var errNothingToDo = errors.New("nothing to do")

func nothing[E Event](*Move, E) error { return errNothingToDo }

func refuse[E Event](m *Move, _ E) error {
	if m.task.IsNew() {
		return ErrNoActor
	}
	if err := refusalOf(m.Holds.Union(m.Record.Holds.Quarantines())); err != nil {
		return err
	}
	return errors.New("it has begun another run; try again")
}
