package lifecycle

import (
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// beginCommand starts a move that comes from no manifest. It decides anew whether the task
// runs, and leaves an unfinished change to the next apply.
func (m *Move) beginCommand() {
	actor := m.task.Actor
	// A fork that is half made is still on its parent's template, and stays held.
	mark, _ := actor.Template.Parts()
	if actor.SourceTag == "" || actor.Template.IsFor(actor.Key, mark) {
		m.Holds = m.Holds.Without(hold.Changing)
	}
	m.Record.Intent = m.Record.Intent.Rest()
}

func stop[E Event](m *Move, _ E) error {
	if m.task.IsNew() || !m.task.Actor.IsUp() {
		return errNothingToDo
	}
	m.beginCommand()
	m.Course = Stop
	return nil
}

func resume(m *Move, _ Resume) error {
	m.beginCommand()
	if m.task.Actor.State == substrate.Running && !m.Holds.Any() {
		return errNothingToDo
	}
	m.Course = Start
	return refusalOf(m.Holds)
}

func cycle[E Event](m *Move, _ E) error {
	m.beginCommand()
	if m.Holds.Any() {
		return errNothingToDo
	}
	m.Course = Cycle
	return nil
}

func evacuate(m *Move, e Evicted) error {
	if m.task.Actor.Worker != e.Worker {
		return errNothingToDo
	}
	return cycle(m, e)
}

// startWaiting goes by the dependencies that an apply has recorded. Those of a commit that
// is deferred must start nothing.
func startWaiting(m *Move, e DependenciesMet) error {
	recorded := m.task.Baseline
	if !m.Holds.Has(hold.Waiting) || recorded.Intent.Kind == state.Change || recorded.DependsOn != e.DependsOn {
		return errNothingToDo
	}
	m.beginCommand()
	m.Holds = m.Holds.Without(hold.Waiting)
	if !m.Holds.Any() {
		m.run()
	}
	if len(e.Outputs) == 0 {
		return nil
	}
	if e.Template == nil || e.Template.Owner == "" {
		return errForeignTemplate
	}
	m.Content = new(*e.Template)
	return m.passOutputs(e.Outputs)
}

// finish holds a task whose run has ended, and frees its worker.
func finish(m *Move, e Exited) error {
	if m.task.IsNew() || m.task.Actor.Template != e.Template || m.Holds.Has(hold.Finished) {
		return errNothingToDo
	}
	m.beginCommand()
	// The runner's clock is not ours, and a sandbox may lie. Slots and retries are timed from this.
	outcome := *e.Outcome
	if outcome.Time.After(m.now) || outcome.Time.Before(m.task.Actor.Created.Truncate(time.Second)) {
		outcome.Time = m.now
	}
	m.Holds = m.Holds.Union(outcome.Hold())
	m.Record.Outcome, m.Record.Holds = &outcome, m.Record.Holds.Without(hold.Finished).Union(outcome.Hold())
	return nil
}

// AfterExit returns a task as it will be once the end of its run has been recorded.
func AfterExit(task *diff.Task, e Exited, now time.Time) *diff.Task {
	move, _ := Next(task, e, now) // No state refuses it.
	if move == nil {
		return task
	}
	after, actor := *task, *task.Actor
	actor.State, actor.HasSnapshot, actor.Holds = substrate.Suspended, true, move.Holds
	after.Actor, after.Baseline = &actor, move.Record
	return &after
}

// fork suspends a running task for the copy, and resumes it.
func fork(m *Move, e Fork) error {
	actor := m.task.Actor
	if !actor.IsUp() && !actor.HasSnapshot {
		return ErrNeverRan
	}
	m.beginCommand()
	m.NewTag, m.Course = e.Tag, Stop
	if actor.IsUp() && !m.Holds.Any() {
		m.Course = Cycle
	}
	return nil
}
