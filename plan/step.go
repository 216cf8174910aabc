package plan

import (
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// HaltRule names the refusal to retry a rollout that failed.
const HaltRule = "rollout"

// Step is the work for one object.
type Step struct {
	manifest.Key
	// Change is nil when only the record changes.
	Change *Change
	// Move is set for a task with a Change. Actor and Policy are as the plan found them.
	Move   *lifecycle.Move
	Actor  *substrate.Actor
	Policy substrate.Policy
	// Intent is recorded before a task is touched, and Record after; a nil Record is deleted.
	Intent, Record *state.Record
	// Target identifies what Git wants of the object. Approvals and halts are bound to it.
	Target string
	// Since is the Checked of the record that the plan found.
	Since string
	// Admitted says that an earlier apply was allowed to begin this change.
	Admitted bool
	// Halted says that a rollout of this very change has failed.
	Halted bool
	// Removal says that a task leaves the fleet with this step.
	Removal bool
}

// Has reports whether the step does an operation to a task.
func (s *Step) Has(op lifecycle.Op) bool { return s.Move != nil && s.Move.Has(op) }

// Runs reports whether the step changes a task, which runs afterwards.
func (s *Step) Runs() bool { return s.Move != nil && s.Move.Runs() }

// IsUnproven reports whether an earlier rollout left the task without seeing it become Ready.
func (s *Step) IsUnproven() bool { return s.Move != nil && s.Move.Unproven }

// Rolls reports whether Git replaces the process of a running task.
func (s *Step) Rolls() bool {
	return s.IsUnproven() || s.Has(lifecycle.OpMove) && s.Runs() && s.Change.Running && s.Change.Cause == Git
}

// RollsInWaves reports whether the plan has several restarts, and spreads them out.
func (p *Plan) RollsInWaves() bool {
	restarts := 0
	for _, step := range p.Steps {
		if step.IsUnproven() {
			return true
		}
		if step.Rolls() && !step.Halted {
			restarts++
		}
	}
	return restarts > 1 && p.Settings.Rollout.Waves
}

// noteFallbacks records where each task of a rollout came from, so that a later apply can
// still take it back.
func (p *Plan) noteFallbacks() {
	if !p.RollsInWaves() {
		return
	}
	for _, step := range p.Steps {
		if step.Rolls() && !step.IsUnproven() {
			step.Move.Fallback = &state.Fallback{Template: step.Actor.Template.Name, Egress: step.Policy.Rules}
			step.Intent.Task.Intent.Fallback = step.Move.Fallback
		}
	}
}
