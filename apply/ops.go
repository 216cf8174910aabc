package apply

import (
	"context"
	"errors"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// operations has what carries out each one, apart from OpNarrow, which revoke does.
var operations = map[lifecycle.Op]func(*task, context.Context) error{
	lifecycle.OpDelete:         (*task).delete,
	lifecycle.OpCreate:         (*task).create,
	lifecycle.OpRepairTemplate: (*task).repairTemplate,
	lifecycle.OpRelease:        (*task).release,
	lifecycle.OpStoreTemplate:  (*task).storeTemplate,
	lifecycle.OpRead:           (*task).read,
	lifecycle.OpReadCopy:       (*task).readCopy,
	lifecycle.OpStop:           (*task).stop,
	lifecycle.OpTag:            (*task).tag,
	lifecycle.OpRecover:        (*task).recover,
	lifecycle.OpMove:           (*task).move,
	lifecycle.OpGrant:          (*task).grant,
	lifecycle.OpSetHolds:       (*task).setHolds,
	lifecycle.OpResume:         (*task).resume,
	lifecycle.OpConfirm:        func(*task, context.Context) error { return nil },
}

func (t *task) revoke(ctx context.Context) error {
	if !t.Has(lifecycle.OpNarrow) {
		return nil
	}
	return t.narrow(ctx)
}

// converge does the move's other operations.
func (t *task) converge(ctx context.Context) error {
	for _, op := range t.Move.Ops {
		if op == lifecycle.OpNarrow {
			continue
		}
		if err := operations[op](t, ctx); err != nil {
			return errors.Join(t.lateErr, err)
		}
	}
	t.finished = true
	return t.lateErr
}

func (t *task) delete(ctx context.Context) error {
	if err := t.substrate.Delete(ctx, t.actor); err != nil {
		return err
	}
	t.actor, t.policy = nil, substrate.Policy{}
	// The next actor of this name must not get this one's policy.
	return wait(ctx, t.leftOfLag(t.lastUse()))
}

func (t *task) create(ctx context.Context) error {
	move := t.Move
	if err := t.ensureAtespace(); err != nil {
		return err
	}
	if err := t.storeTemplate(ctx); err != nil {
		return err
	}
	// An actor of this name was deleted by hand, and nobody knows when.
	if t.Actor == nil && t.Intent.Task.UID != "" {
		if err := wait(ctx, t.egressLag); err != nil {
			return err
		}
	}
	if move.Source.Name == "" {
		return t.follow(t.substrate.Create(ctx, substrate.Actor{Key: t.Key, Template: move.Template, Holds: move.Holds}))
	}
	// Substrate creates a fork only on the tag's template, whose command must not run.
	fork := substrate.Actor{Key: t.Key, Template: move.Source.Template, SourceTag: move.Source.Name, Holds: hold.Set{}.With(hold.Changing, time.Now())}
	if err := t.follow(t.substrate.Create(ctx, fork)); err != nil {
		return err
	}
	return t.update(ctx, func(actor *substrate.Actor) { actor.Template = move.Template })
}

func (t *task) repairTemplate(ctx context.Context) error {
	return t.substrate.EnsureTemplate(ctx, t.actor.Template, t.Move.Content)
}

func (t *task) storeTemplate(ctx context.Context) error {
	return t.substrate.EnsureTemplate(ctx, t.Move.Template, t.Move.Content)
}

func (t *task) release(ctx context.Context) error {
	return t.update(ctx, func(actor *substrate.Actor) {
		actor.Holds = actor.Holds.Beyond(t.Move.Lifts).With(hold.Changing, time.Now())
	})
}

// read keeps its failure for the end, so that the task is held again either way.
func (t *task) read(ctx context.Context) error {
	if err := t.update(ctx, func(actor *substrate.Actor) { actor.Holds = hold.Set{} }); err != nil {
		return err
	}
	if t.lateErr = t.follow(t.substrate.Resume(ctx, t.actor)); t.lateErr == nil {
		t.lateErr = t.Move.Read()
	}
	return nil
}

// tag keeps its failure for the end, so that the task is resumed either way.
func (t *task) tag(ctx context.Context) error {
	t.lateErr = t.substrate.CreateTag(ctx, t.actor, t.Move.NewTag)
	return nil
}

func (t *task) stop(ctx context.Context) error {
	move := t.Move
	if err := t.finishResume(ctx); err != nil {
		return err
	}
	if move.Course == lifecycle.Cut {
		if err := parallel.Pause(ctx, time.Until(t.cutAt)); err != nil {
			return err
		}
	}
	if err := t.update(ctx, func(actor *substrate.Actor) {
		// Until a move, the end of the last run stays on the actor.
		if !t.Has(lifecycle.OpMove) && move.Holds.Any() {
			actor.Holds = move.Holds
		} else if actor.IsUp() || move.Runs() {
			actor.Holds = actor.Holds.With(hold.Changing, time.Now())
		}
	}); err != nil {
		return err
	}
	// The router keeps retrying a request that meets a suspend, and would wake the task as
	// soon as the hold is gone. So a poll that is under way gets time to end.
	if move.Course == lifecycle.Stop && !move.Holds.Any() {
		if err := parallel.Pause(ctx, pollDrain); err != nil {
			return err
		}
	}
	if t.beforeSuspend != nil && t.actor.State == substrate.Running {
		t.beforeSuspend(ctx, t.Key)
	}
	return t.suspend(ctx)
}

const pollDrain = 200 * time.Millisecond

// finishResume is needed before a suspend is allowed. It goes before a hold where it can,
// since a held actor fits no worker.
func (t *task) finishResume(ctx context.Context) error {
	if t.actor.State != substrate.Resuming {
		return nil
	}
	return t.follow(t.substrate.Resume(ctx, t.actor))
}

func (t *task) suspend(ctx context.Context) error {
	if err := t.finishResume(ctx); err != nil {
		return err
	}
	if t.actor.State != substrate.Running && t.actor.State != substrate.Suspending {
		return nil
	}
	if err := t.follow(t.substrate.Suspend(ctx, t.actor)); err != nil {
		return t.goOnIfCrashed(ctx, err)
	}
	t.saved, t.suspended = time.Now().UTC(), true
	return nil
}

// goOnIfCrashed is for a failed suspend, which is how a dead runner shows. The task is down
// then, and is recovered if the move needs that.
func (t *task) goOnIfCrashed(ctx context.Context, failure error) error {
	actor, _ := t.substrate.Actor(ctx, t.Key)
	if actor == nil || actor.UID != t.actor.UID || !actor.IsBroken() || t.Has(lifecycle.OpTag) {
		return failure
	}
	t.actor = actor
	if t.Has(lifecycle.OpMove) || t.Runs() {
		return t.recover(ctx)
	}
	return nil
}

// move keeps the task down while its policy is yet to be written, or to hold.
func (t *task) move(ctx context.Context) error {
	staysDown := t.Runs() && t.Has(lifecycle.OpGrant) || t.staleFor() > 0
	return t.update(ctx, func(actor *substrate.Actor) {
		actor.Template, actor.Holds = t.Move.Template, t.Move.Holds
		if staysDown {
			actor.Holds = actor.Holds.With(hold.Changing, time.Now())
		}
	})
}

func (t *task) recover(ctx context.Context) error {
	lostSince := lifecycle.SavedUntil(*t.Intent.Task, t.actor).Truncate(time.Second)
	crash := &state.Crash{Time: time.Now().UTC(), LostSince: lostSince, Message: t.actor.CrashMessage}
	if err := t.follow(t.substrate.Recover(ctx, t.actor)); err != nil {
		return err
	}
	t.crash = crash
	return nil
}

func (t *task) setHolds(ctx context.Context) error {
	if t.actor.Holds == t.Move.Holds {
		return nil
	}
	if err := wait(ctx, t.staleFor()); err != nil {
		return err
	}
	return t.update(ctx, func(actor *substrate.Actor) { actor.Holds = t.Move.Holds })
}

func (t *task) resume(ctx context.Context) error {
	if t.actor.State == substrate.Running {
		return nil
	}
	if t.actor.State == substrate.Suspending {
		if err := t.suspend(ctx); err != nil {
			return err
		}
	}
	if err := wait(ctx, t.staleFor()); err != nil {
		return err
	}
	resumed := time.Now().UTC()
	if err := t.follow(t.substrate.Resume(ctx, t.actor)); err != nil {
		return err
	}
	t.saved = resumed
	return nil
}
