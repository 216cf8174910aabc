package lifecycle

import (
	"maps"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
)

func quarantine(m *Move, e Quarantine) error {
	task := m.task
	if task.IsNew() {
		return ErrNoActor
	}
	m.beginCommand()
	release := state.Quarantine{Resumable: true, Egress: task.Policy.Rules, WasAsleep: m.From == Asleep}
	if m.Record.Quarantine != nil {
		release = *m.Record.Quarantine
	}
	if e.Earlier != nil {
		release = *e.Earlier
	}
	// A policy that was edited by hand may be the very cause, and must not come back.
	if task.Record == nil || task.Record.Task.Quarantine == nil && release.Egress.Digest() != task.Record.Task.EgressDigest {
		release.Resumable, release.Egress = false, nil
	}
	m.enterQuarantine(e.Hold, e.Why, &release)
	m.confirms = true
	return nil
}

func (m *Move) enterQuarantine(reason hold.Reason, why string, release *state.Quarantine) {
	record := m.Record
	m.Egress, m.Holds = nil, m.Holds.Union(record.Holds.Quarantines()).With(reason, m.now)
	record.Holds, record.Quarantine, record.EgressDigest = record.Holds.Union(m.Holds.Quarantines()), release, state.NoEgress
	if why != "" {
		record.Why = map[hold.Reason]string{}
		maps.Copy(record.Why, m.task.Baseline.Why)
		record.Why[reason] = why
	}
}

// stayInQuarantine keeps a task down with no egress, whatever Git says. What a release would
// give back only ever shrinks, since no rule has judged what Git added meanwhile.
func stayInQuarantine[E Event](m *Move, _ E) error {
	task, record := m.task, m.Record
	release := new(state.Quarantine)
	if record.Quarantine != nil {
		*release = *record.Quarantine
	}
	switch desired := task.Desired; {
	case desired == nil || task.Stale || desired.Suspend != record.Holds.Has(hold.Suspended):
		release.Resumable, release.Egress = false, nil
	case egress.Compare(release.Egress, task.Allowed).Revokes():
		release.Egress = egress.Intersect(release.Egress, task.Allowed)
	}
	record.Quarantine, record.EgressDigest = release, state.NoEgress
	m.Egress, m.Holds = nil, m.Holds.Union(record.Holds.Quarantines())
	m.finishIntent()
	return nil
}

// release lifts one quarantine. After the last, a task that cannot simply go on stays down
// for the next apply.
func release(m *Move, e Release) error {
	record := m.Record
	if !record.Holds.Has(e.Hold) {
		return errNothingToDo
	}
	m.confirms = true
	m.forgiveRuns()
	record.Holds, record.Why = record.Holds.Without(e.Hold), maps.Clone(record.Why)
	delete(record.Why, e.Hold)
	if len(record.Why) == 0 {
		record.Why = nil
	}
	var release state.Quarantine
	if record.Quarantine != nil && !record.Holds.IsQuarantined() {
		release, record.Quarantine = *record.Quarantine, nil
	}
	if m.task.IsNew() {
		return nil
	}
	m.beginCommand()
	m.Lifts = m.Holds.Quarantines().Beyond(record.Holds)
	m.Egress, m.Holds = release.Egress, m.Holds.Without(e.Hold).Union(record.Holds.Quarantines())
	record.EgressDigest = m.Egress.Digest()
	switch {
	case record.Holds.IsQuarantined():
	case !release.Resumable:
		record.Intent.Kind = state.Change
		if !release.WasAsleep {
			m.Holds = m.Holds.With(hold.Changing, m.now)
		}
	case !release.WasAsleep && !m.Holds.Any():
		m.run()
	}
	return nil
}
