package lifecycle

import (
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
)

// keep leaves a task whose change is deferred as it is, except that nothing ever defers a
// revocation, and that it is not left down by accident.
func keep(m *Move, e Deferred) error {
	task, actor, intent := m.task, m.task.Actor, m.task.Baseline.Intent
	// Only what ran before comes back. A task that is half made waits for its change.
	wasInterrupted := intent.From == state.Up && (actor.Holds.Has(hold.Changing) || intent.To == state.Up && !actor.IsUp())
	// A run that an event began is no change, so nothing defers it.
	wasInterrupted = wasInterrupted || intent.Kind == state.Upkeep && intent.To == state.Up && !actor.IsUp() && !task.Baseline.Occasion.IsOfCommit()
	crashed := m.From == Crashed && !e.Frozen && task.Desired != nil && !actor.Holds.Any()
	comesBack := !actor.Holds.Without(hold.Changing).Any() && (wasInterrupted || crashed)
	if comesBack {
		m.Holds = hold.Set{}
	}
	if comesBack || actor.IsUp() && !actor.Holds.Any() {
		m.run()
	}
	m.cutIfDue(e.CutConnections)
	if task.Egress.Revokes() {
		m.narrowTo(task.Wanted)
	} else if !comesBack && m.Course != Cut {
		return errNothingToDo
	}
	m.FromGit = task.FromGit && (task.Egress.Revokes() || !comesBack)
	m.Record.EgressDigest = m.Egress.Digest()
	m.finishIntent()
	// What an earlier apply was allowed to begin, it may still finish.
	if intent.Kind == state.Change {
		m.Record.Intent = state.Intent{Kind: state.Change, Target: intent.Target, Fallback: intent.Fallback}
		if !m.Runs() {
			m.Record.Intent.To = intent.To
		}
	}
	return nil
}
