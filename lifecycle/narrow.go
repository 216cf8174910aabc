package lifecycle

import (
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/state"
)

// narrow takes reach from a task in any state, and from what a release would give back.
func narrow(m *Move, e Narrow) error {
	task, record := m.task, m.Record
	if task.IsNew() {
		return errNothingToDo
	}
	m.Limit, m.Egress = e.Limit, e.Limit(task.Policy.Rules)
	if record.Quarantine != nil {
		record.Quarantine = new(*record.Quarantine)
		record.Quarantine.Egress = e.Limit(record.Quarantine.Egress)
	}
	// Drift in the live policy must not become part of the record.
	if task.Recorded != nil && record.Intent.Kind != state.Change {
		record.EgressDigest = e.Limit(*task.Recorded).Digest()
	} else if task.Had.Digest() == record.EgressDigest {
		record.EgressDigest = m.Egress.Digest()
	}
	if m.From == Running && !m.Holds.Any() && e.CutConnections && egress.Compare(task.Had, m.Egress).Revokes() {
		m.Course = Cut
	}
	return nil
}

// narrowTo has the move take away all that wanted does not allow, and grant nothing.
func (m *Move) narrowTo(wanted egress.Policy) {
	m.Limit = func(policy egress.Policy) egress.Policy { return egress.Within(policy, wanted) }
	m.Egress = m.Limit(m.task.Policy.Rules)
}
