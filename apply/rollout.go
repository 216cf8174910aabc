package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// ErrHalted is the outcome of a task that is as it was, because a rollout failed.
var ErrHalted = errors.New("rollout halted, and the tasks went back")

// Verdict is how a wave of restarts went.
type Verdict struct {
	// Ready says that every task became Ready, or finished well.
	Ready bool
	// Failure is the first task's that did not become Ready.
	Failure error
	// Pause leaves the further waves to a later apply.
	Pause bool
}

// rollout is the order in which one apply changes its tasks. It starts no task once ctx has
// ended, and lets those under way finish under work.
type rollout struct {
	*Applier
	plan      *plan.Plan
	options   Options
	tasks     []*task
	ctx, work context.Context

	done atomic.Int64
}

func (r *rollout) run() error {
	// Revocations go first, across the fleet: none waits behind a restart.
	if err := r.each(r.tasks, func(t *task) error { return t.revoke(r.work) }); err != nil {
		return err
	}
	inWaves, cutAt := r.plan.RollsInWaves(), time.Now().Add(r.options.EgressLag)
	atespaces := map[string]func() error{}
	var atOnce, rolling, last []*task
	for _, t := range r.tasks {
		if atespaces[t.Atespace] == nil {
			atespaces[t.Atespace] = sync.OnceValue(func() error { return r.substrate.EnsureAtespace(r.work, t.Atespace) })
		}
		t.cutAt, t.ensureAtespace = cutAt, atespaces[t.Atespace]
		t.egressLag, t.beforeSuspend = r.options.EgressLag, r.options.BeforeSuspend
		switch {
		case inWaves && t.Rolls() && t.err == nil:
			rolling = append(rolling, t)
		case inWaves && t.Change.Action == plan.Restart && t.Change.Cause == plan.Git && !t.Runs():
			// A sleeping task cannot show that a spec works, so it gets only one that has.
			last = append(last, t)
		default:
			atOnce = append(atOnce, t)
		}
	}
	if err := r.converge(atOnce); err != nil {
		return err
	}
	return r.roll(rolling, last)
}

// each stops only for what would fail every task.
func (r *rollout) each(tasks []*task, do func(*task) error) error {
	return parallel.Each(r.ctx, len(tasks), substrate.Concurrency, func(i int) error {
		t := tasks[i]
		if t.err == nil {
			t.err = do(t)
		}
		if errors.Is(t.err, state.ErrLeaseLost) || errors.Is(t.err, substrate.ErrUnreachable) {
			return t.err
		}
		return nil
	})
}

func (r *rollout) converge(tasks []*task) error {
	return r.each(tasks, func(t *task) error {
		err := t.converge(r.work)
		if r.options.Progress != nil {
			r.options.Progress(int(r.done.Add(1)), len(r.tasks))
		}
		return err
	})
}

// roll restarts tasks in growing waves, each of which must become Ready. Those that an
// interrupted rollout left unproven are the first.
func (r *rollout) roll(tasks, last []*task) error {
	canWait := func(t *task) bool { return !t.IsUnproven() || t.Has(lifecycle.OpMove) }
	unproven := slices.DeleteFunc(slices.Clone(tasks), canWait)
	tasks = slices.Concat(unproven, slices.DeleteFunc(tasks, func(t *task) bool { return !canWait(t) }))
	settings := r.plan.Settings.Rollout
	for moved, size := 0, cmp.Or(len(unproven), settings.First); moved < len(tasks); {
		wave := tasks[moved:min(moved+size, len(tasks))]
		moved += len(wave)
		stopped := r.converge(wave)
		verdict, proven := r.verify(wave)
		if verdict.Failure != nil {
			return r.halt(tasks[:moved], slices.Concat(tasks[moved:], last), verdict.Failure)
		}
		for _, t := range wave {
			t.finished = t.finished && verdict.Ready
		}
		stopped = cmp.Or(stopped, r.ctx.Err())
		if stopped != nil || verdict.Pause || !verdict.Ready {
			return stopped
		}
		if proven {
			size = min(size*settings.Growth, settings.MaxWave)
		}
	}
	return r.converge(last)
}

// verify blames the spec for a task that booted badly or fits no worker. If a task is down
// after any other failed call, the rollout only pauses.
func (r *rollout) verify(wave []*task) (verdict Verdict, proven bool) {
	var keys []manifest.Key
	anyDown := false
	for _, t := range wave {
		if t.finished {
			keys = append(keys, t.Key)
			continue
		}
		actor, _ := r.substrate.Actor(r.work, t.Key)
		moved := actor != nil && actor.Template.Name != t.Move.Fallback.Template
		if moved && t.err != nil && (actor.IsBroken() || substrate.FitsNoWorker(t.err)) {
			return Verdict{Failure: fmt.Errorf("%s: %s", t.FullName(), cmp.Or(actor.CrashMessage, t.err.Error()))}, false
		}
		anyDown = anyDown || actor == nil || moved || !actor.IsUp()
	}
	verdict.Ready = true
	if r.options.Verify != nil {
		verdict = r.options.Verify(r.ctx, keys)
	}
	verdict.Pause = verdict.Pause || anyDown
	return verdict, len(keys) > 0
}

// halt takes the moved tasks back to their templates, and marks the target as bad for all.
func (r *rollout) halt(moved, untouched []*task, cause error) error {
	const maxReason = 500
	halted := fmt.Errorf("%w: %.*s", ErrHalted, maxReason, cause)
	reason := halted.Error()
	for _, t := range slices.Concat(moved, untouched) {
		t.finished, t.err = false, nil
		t.halt = &state.Halt{Target: t.Target, Reason: reason}
	}
	stopped := r.each(moved, func(t *task) error { return t.goBack(r.work) })
	for _, t := range slices.Concat(moved, untouched) {
		if t.err != nil {
			t.err = fmt.Errorf("%s; this task did not go back: %w", reason, t.err)
		} else {
			t.err = halted
		}
	}
	return stopped
}

// goBack undoes a restart, and keeps what was revoked revoked.
func (t *task) goBack(ctx context.Context) error {
	actor, err := t.substrate.Actor(ctx, t.Key)
	if err != nil || actor == nil || actor.UID != t.actor.UID {
		return cmp.Or(err, substrate.ErrReplaced)
	}
	policy, err := t.substrate.Policy(ctx, t.Key)
	if err != nil {
		return err
	}
	way := &plan.Step{Key: t.Key, Move: lifecycle.GoBack(actor, policy.Rules, t.Move.Fallback), Actor: actor, Policy: policy, Intent: t.Intent}
	back := newTask(t.substrate, way, nil)
	back.egressLag, back.beforeSuspend = t.egressLag, t.beforeSuspend
	if err = back.revoke(ctx); err == nil {
		err = back.converge(ctx)
	}
	t.actor, t.policy, t.saved, t.suspended = back.actor, back.policy, cmp.Or(back.saved, t.saved), t.suspended || back.suspended
	return err
}
