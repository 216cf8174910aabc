package apply

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// task is one step under way. Actor and policy follow each write.
type task struct {
	*plan.Step
	substrate      *substrate.Writer
	limits         Limits
	ensureAtespace func() error
	actor          *substrate.Actor
	policy         substrate.Policy
	// egress is the goal's policy, less what others have taken since the plan.
	egress egress.Policy

	// egressLag and beforeSuspend are as for Options.
	egressLag     time.Duration
	beforeSuspend func(context.Context, manifest.Key)
	// cutAt is when a revocation is sure to hold at the gateway.
	cutAt time.Time
	// saved is when the task was last suspended or resumed.
	saved     time.Time
	suspended bool
	// halt is set when the task's rollout was stopped.
	halt     *state.Halt
	crash    *state.Crash
	finished bool
	// lateErr is a failure that does not stop the move.
	err, lateErr error
}

func newTask(writer *substrate.Writer, step *plan.Step, limits Limits) *task {
	return &task{Step: step, substrate: writer, limits: limits, actor: step.Actor, policy: step.Policy, egress: step.Move.Egress}
}

func (t *task) update(ctx context.Context, edit func(*substrate.Actor)) error {
	return t.follow(t.substrate.Update(ctx, t.actor, func(actor *substrate.Actor) error {
		// A quarantine takes no lease, so it can arrive at any time.
		if actor.Holds.Quarantines().Beyond(t.Move.Holds).Beyond(t.Move.Lifts).Any() {
			return substrate.ErrQuarantined
		}
		edit(actor)
		return nil
	}))
}

func (t *task) follow(actor *substrate.Actor, err error) error {
	if err == nil {
		t.actor = actor
	}
	return err
}

// end gives the record to store, and the task's error.
func (t *task) end() (*state.Record, error) {
	record, err := t.Record, t.err
	if !t.finished {
		record, err = t.Intent, cmp.Or(err, ErrNotReached)
	}
	if record == nil {
		return nil, nil
	}
	stored := *record.Task
	if err != nil && t.Move.Read == nil {
		stored.Error = err.Error()
	}
	if t.actor != nil {
		stored.UID = t.actor.UID
	}
	stored.Saved, stored.Halt, stored.Crash = cmp.Or(t.saved, stored.Saved), cmp.Or(t.halt, stored.Halt), cmp.Or(t.crash, stored.Crash)
	if errors.Is(err, ErrHalted) {
		t.noteWayBack(&stored)
	}
	record = new(*record)
	record.Task = &stored
	return record, err
}

// noteWayBack records that a task is whole again, with what was revoked still revoked.
func (t *task) noteWayBack(stored *state.Task) {
	left := state.Intent{Kind: state.Upkeep, Target: stored.Intent.Target, Cut: stored.Intent.Cut && !t.suspended}
	// If an earlier apply moved it, the next plan reads the rest from its template.
	if stored.Template != t.actor.Template.Name {
		left.Kind = state.Change
	}
	stored.Intent, stored.Error, stored.EgressDigest = left.Rest(), "", t.policy.Rules.Digest()
}
