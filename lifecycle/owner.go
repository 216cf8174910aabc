package lifecycle

import (
	"errors"

	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
)

// adopt moves a task to a template that differs from its own only in the owner. The run stays
// the same, so one that has ended does not start again. That one move changes the owner.
func adopt(m *Move, e Adopt) error {
	task := m.task
	switch {
	case task.IsNew():
		return ErrNoActor
	case e.Template == nil || e.Template.Owner == "" || e.Template.Spec.Name != task.Name:
		return errors.New("its template is not the one that axsync made; apply its own fleet first")
	}
	wasRunning := task.Actor.IsUp() || m.From == Crashed || task.Baseline.Intent.To == state.Up
	if wasRunning && !m.Holds.Without(hold.Changing).Any() && m.From != Quarantined {
		m.Holds = hold.Set{}
		m.run()
	}
	// The way back from a rollout would lead to the former owner.
	m.Record.Intent.Fallback = nil
	m.Record.Intent = m.Record.Intent.Rest()
	if e.Template.Owner != e.Owner {
		template := *e.Template
		template.Owner = e.Owner
		m.Content, m.Template = &template, template.Ref()
		m.Record.Template = m.Template.Name
	}
	m.confirms = true
	return nil
}

// destroy also ends a quarantine, since a release would start the task.
func destroy(m *Move, _ Destroy) error {
	m.Record = nil
	if m.task.Actor != nil {
		m.Course, m.Egress = Delete, nil
	}
	if !m.task.IsNew() {
		m.Lifts = m.Holds.Quarantines()
	}
	return nil
}
