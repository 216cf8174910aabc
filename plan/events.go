package plan

import (
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

// StepFor plans an event that comes from no manifest. It returns nil if the task needs nothing.
func StepFor(task *diff.Task, event lifecycle.Event, now time.Time) (*Step, error) {
	move, err := lifecycle.Next(task, event, now)
	if move == nil || len(move.Ops) == 0 && (task.Record == nil || isRecorded(task, move.Record)) {
		return nil, err
	}
	step := newStep(task, move, "", now)
	if step.Change != nil {
		step.Change.Cause = Command
	}
	return step, nil
}

// OfSteps gathers the steps of such events. With no command, the history gets no entry.
func OfSteps(identity Identity, command string, steps []*Step) *Plan {
	p := &Plan{Fleet: identity.Fleet, Env: identity.Env, Narrowed: true, FromEvents: true, Command: command}
	for _, step := range steps {
		p.add(step)
		if step.Move != nil && step.Record != nil {
			p.keepPolicy(nil, step.Record.Task.EgressDigest, step.Move.Egress)
		}
	}
	return p
}

// OfRevocations shows Narrow steps as all that can be applied of a revision.
func OfRevocations(identity Identity, commit string, readable *manifest.Fleet, steps []*Step) *Plan {
	for _, step := range steps {
		change := step.Change
		change.Cause, change.Effect = Git, "revocations only"
		if task := readable.Tasks.Get(step.Key); task != nil {
			change.Position, change.Egress.Gateway, change.Egress.Implied = task.Position, task.Gateway, task.Gateway == ""
		}
	}
	p := OfSteps(identity, "", steps)
	p.FormatVersion, p.Commit, p.Violations, p.Allowed = FormatVersion, commit, []Violation{}, p
	return p
}
