package lifecycle

import (
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/substrate"
)

// reconsider leaves it to Git whether a task without an actor is made again or forgotten.
func reconsider(m *Move, _ Swept) error {
	m.confirms = true
	return nil
}

// restore takes a task back to its record. Its diff has the recorded policy as the wanted one.
func restore(m *Move, e Swept) error {
	task, recorded := m.task, m.task.Record.Task
	if task.IsNew() {
		return errNothingToDo
	}
	if m.From == Retired && recorded.Holds.Has(hold.Retired) && m.hasExpired(recorded.Holds.Since(hold.Retired), e.Keep) {
		return remove(m, Removed(e))
	}
	// The actor's holds keep their times, where the record has them too.
	unrecorded := m.Holds.Recorded().Beyond(recorded.Holds)
	m.Egress, m.Holds = task.Wanted, m.Holds.Beyond(unrecorded).Without(hold.Changing).Union(recorded.Holds)
	if task.Actor.Template.Name != recorded.Template {
		m.Template = substrate.TemplateRef{Atespace: task.Atespace, Name: recorded.Template}
	}
	if !m.Holds.Any() && m.From != Asleep {
		m.run()
	}
	m.confirms = len(task.Drift) > 0 || recorded.Intent.Kind != "" || recorded.UID != task.Actor.UID
	return nil
}
