package lifecycle

import (
	"cmp"
	"time"

	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
)

// removedTarget is the Target of every removal.
const removedTarget = "removed"

func forget(m *Move, _ Removed) error {
	m.Record = nil
	return nil
}

func remove(m *Move, _ Removed) error {
	m.Course, m.Egress, m.Record = Delete, nil, nil
	m.FromGit, m.Target = true, removedTarget
	return nil
}

// retire closes a task's egress and holds it, until its files have been kept for long enough.
func retire(m *Move, e Removed) error {
	task := m.task
	// A task whose hold was lifted may have done new work, so its time starts again.
	since := m.now
	if m.Holds.Has(hold.Retired) {
		since = cmp.Or(task.Baseline.Holds.Since(hold.Retired), since)
	}
	if m.hasExpired(since, e.Keep) {
		return remove(m, e)
	}
	lasting := m.Holds.Where(func(row hold.Row) bool { return row.OutlivesRetirement }).Without(hold.Retired, hold.Finished)
	m.Egress, m.Holds = nil, lasting.With(hold.Retired, since).Union(m.Record.Outcome.Hold())
	m.FromGit, m.Target = task.FromGit, removedTarget
	record := m.Record
	record.Template, record.EgressDigest, record.Holds, record.Halt = task.Actor.Template.Name, state.NoEgress, m.Holds.Recorded(), nil
	m.finishIntent()
	return nil
}

func (m *Move) hasExpired(retired time.Time, keep time.Duration) bool {
	return !m.now.Before(retired.Add(keep))
}
