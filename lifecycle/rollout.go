package lifecycle

import (
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// GoBack undoes the move of a task whose rollout has failed. What was revoked stays revoked.
// It is the end of that move and no event, so it leaves the record to it.
func GoBack(actor *substrate.Actor, live egress.Policy, fallback *state.Fallback) *Move {
	ownerMark, _ := actor.Template.Parts()
	task := diff.Compare(ownerMark, diff.Sides{
		Key: actor.Key, Actor: actor, Policy: substrate.Policy{Rules: live},
		Record: &state.Record{Task: &state.Task{UID: actor.UID}},
	})
	m := newMove(task, time.Time{})
	m.narrowTo(fallback.Egress)
	m.Holds, m.Course = hold.Set{}, Start
	if fallback.Template != actor.Template.Name {
		m.Template = substrate.TemplateRef{Atespace: actor.Atespace, Name: fallback.Template}
	}
	m.complete()
	return m
}

// resumeRollout takes up a rollout that was cut short. A task that stays down proves
// nothing, unless it finished under the new spec.
func (m *Move) resumeRollout() {
	actor, fallback := m.task.Actor, m.task.Baseline.Intent.Fallback
	if fallback == nil {
		return
	}
	wasMoved := actor.Template.Name != fallback.Template
	finishedThere := wasMoved && m.Template.Name == "" && !m.task.Desired.Suspend && m.Record.Outcome != nil
	if m.Runs() || finishedThere {
		m.Fallback, m.Unproven = fallback, wasMoved || !actor.IsUp()
	}
}
