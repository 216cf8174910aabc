// Package apply carries plans out. It is the only package that writes to Substrate or to
// the state store. Every step can be repeated, so the next run heals an interrupted one.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/google/uuid"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// stopGrace is how long tasks that are half-way through a change get to finish it once an
// apply is told to stop.
const stopGrace = 30 * time.Second

// Applier writes for one owner while it holds that owner's lease.
type Applier struct {
	substrate *substrate.Writer
	lease     state.Lease
	head      state.Head
}

// New returns an Applier. Head is the owner's, read under the lease.
func New(client *substrate.Client, lease state.Lease, head state.Head) *Applier {
	return &Applier{substrate: client.Writer(lease.Check), lease: lease, head: head}
}

// Head is the owner's head after the writes so far.
func (a *Applier) Head() state.Head { return a.head }

// Options describe one apply.
type Options struct {
	// By and Subject go into the history.
	By, Subject string
	// Trace says who made a change, newest first. It may be nil.
	Trace func(*plan.Step) []Share
	// Progress is called, from any goroutine, as tasks are done.
	Progress func(done, total int)
	// EgressLag is how long a policy takes to hold at the gateway.
	EgressLag time.Duration
	// BeforeSuspend may be nil. It is called for a running task once that is held.
	BeforeSuspend func(context.Context, manifest.Key)
	// Verify waits for a wave of restarts; without it, a resume that works is enough.
	Verify func(ctx context.Context, wave []manifest.Key) Verdict
	// Finish edits the head of an apply that ran to its end.
	Finish func(*state.Head)
	// Limits may be nil.
	Limits Limits
}

// Limits are what has been taken from tasks since a plan was made, by writers that need no lease.
type Limits interface {
	// Allow returns what a step's task may still have of a policy, by what is known so far.
	Allow(step *plan.Step, policy egress.Policy) (egress.Policy, error)
	// Refresh returns once all that was ordered for an atespace before the call is known.
	Refresh(ctx context.Context, atespace string) error
}

// Outcome is what became of one step.
type Outcome struct {
	*plan.Step
	// Err is nil when the step is done.
	Err error
}

// Result has an outcome for each step of the plan that has a change.
type Result struct {
	Outcomes []Outcome
	Elapsed  time.Duration
}

// Done lists the changes that were made.
func (r *Result) Done() []*plan.Change {
	var done []*plan.Change
	for _, outcome := range r.Outcomes {
		if outcome.Err == nil {
			done = append(done, outcome.Change)
		}
	}
	return done
}

// Failed lists the outcomes with an error.
func (r *Result) Failed() []Outcome {
	var failed []Outcome
	for _, outcome := range r.Outcomes {
		if outcome.Err != nil {
			failed = append(failed, outcome)
		}
	}
	return failed
}

// LeftTemplates lists the templates that tasks moved away from, or were deleted with.
func (r *Result) LeftTemplates() []substrate.TemplateRef {
	var left []substrate.TemplateRef
	for _, outcome := range r.Outcomes {
		if outcome.Err == nil && (outcome.Has(lifecycle.OpDelete) || outcome.Has(lifecycle.OpMove)) {
			left = append(left, outcome.Actor.Template)
		}
	}
	return left
}

// ErrNotReached is the outcome of a task that an apply stopped before.
var ErrNotReached = errors.New("the apply stopped before this task")

// Apply carries out a plan. One task's failure is in the result and does not stop the rest.
// An error means that the apply as a whole was cut short; the result is valid even then.
func (a *Applier) Apply(ctx context.Context, p *plan.Plan, options Options) (*Result, error) {
	started := time.Now()
	work, stop := withGrace(ctx)
	defer stop()

	var tasks []*task
	var intents []*state.Record
	for _, step := range p.Steps {
		if step.Move != nil {
			tasks = append(tasks, newTask(a.substrate, step, options.Limits))
			intents = append(intents, step.Intent)
		}
	}
	for digest, rules := range p.Policies {
		intents = append(intents, &state.Record{Key: state.PolicyKey(digest), Rules: rules})
	}
	// The first write says what must be known even if this apply is cut short.
	isOfTheTip := !p.FromEvents && !p.IsRollback
	if isOfTheTip {
		a.head.Attempted = p.Commit
	}
	a.head.Emptied = a.head.Emptied || p.Emptied && !p.Narrowed
	if err := a.write(work, state.Batch{Put: intents}); err != nil {
		return &Result{}, err
	}
	rollout := &rollout{Applier: a, plan: p, options: options, tasks: tasks, ctx: ctx, work: work}
	stopped := rollout.run()

	result, batch := outcomesOf(p, tasks)
	result.Elapsed = time.Since(started)
	var unrecorded error
	if len(result.Outcomes) > 0 && (!p.FromEvents || p.Command != "") {
		batch.Apply, unrecorded = a.record(work, historyEntries(p, result, options))
	}
	head := a.head
	if stopped == nil && !p.Narrowed {
		if isOfTheTip {
			head.Applied = p.Commit
		}
		if options.Finish != nil {
			options.Finish(&head)
		}
	}
	if !reflect.DeepEqual(head, a.head) {
		batch.Head = &head
	}
	return result, cmp.Or(stopped, a.write(work, batch), unrecorded)
}

// outcomesOf turns the tasks' ends into outcomes and records. A task that failed keeps its
// intent, so it stays recorded and is tried again.
func outcomesOf(p *plan.Plan, tasks []*task) (*Result, state.Batch) {
	result, batch := &Result{}, state.Batch{}
	for _, step := range p.Steps {
		record, outcome := step.Record, Outcome{Step: step}
		if step.Move != nil {
			record, outcome.Err = tasks[0].end()
			tasks = tasks[1:]
		}
		if record == nil {
			batch.Delete = append(batch.Delete, step.Key)
		} else {
			batch.Put = append(batch.Put, record)
		}
		if step.Change != nil {
			result.Outcomes = append(result.Outcomes, outcome)
		}
	}
	return result, batch
}

// write stores a batch under a new stamp, unless it is empty.
func (a *Applier) write(ctx context.Context, batch state.Batch) error {
	if len(batch.Put)+len(batch.Delete) == 0 && batch.Head == nil && batch.Apply == nil {
		return nil
	}
	if batch.Head == nil {
		batch.Head = new(a.head)
	}
	batch.Head.Stamp = uuid.NewString()
	if err := a.lease.Write(ctx, batch); err != nil {
		return fmt.Errorf("recording the apply: %w", err)
	}
	a.head = *batch.Head
	return nil
}

// withGrace returns a context that ends stopGrace after ctx does.
func withGrace(ctx context.Context) (context.Context, func()) {
	work, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, cancel) })
	return work, func() {
		unwatch()
		cancel()
	}
}
