package sync

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

const (
	// urgentLockTimeout is how long a command that has already done its work waits to record it.
	urgentLockTimeout = 10 * time.Second
	maxReasonBytes    = 500
)

// ErrNotRecorded means that an order is in force although the state could not be written.
var ErrNotRecorded = errors.New("it is in force, and the next apply records it")

func given(by, reason string) state.Given {
	return state.Given{By: by, Time: time.Now().UTC().Truncate(time.Second), Reason: display.Shorten(reason, maxReasonBytes)}
}

// Tasks lists, sorted, the owner's tasks that Substrate or the state store knows. It needs
// the store only without the global viewer role.
func (r *Reconciler) Tasks(ctx context.Context) ([]manifest.Key, error) {
	bounded, cancel := context.WithTimeout(ctx, recordsTimeout)
	defer cancel()
	records, stateErr := r.State.Records(bounded, r.Owner())
	tasks := map[manifest.Key]bool{}
	for key, record := range records {
		if record.Task != nil && record.Task.UID != "" {
			tasks[key] = true
		}
	}
	actors, err := r.Substrate.Actors(ctx, "")
	if substrate.HasCode(err, codes.PermissionDenied) {
		atespaces := slices.Concat(atespacesOf(slices.Collect(maps.Keys(records))), r.Atespaces)
		if len(atespaces) == 0 && stateErr != nil {
			return nil, fmt.Errorf("%w; name the fleet's atespace with -a", stateErr)
		}
		actors, err = substrate.ListEach(ctx, atespaces, r.Substrate.Actors)
	}
	mark := r.mark()
	for _, actor := range actors {
		if actor.Template.IsFor(actor.Key, mark) {
			tasks[actor.Key] = true
		}
	}
	return slices.SortedFunc(maps.Keys(tasks), manifest.Key.Compare), err
}

// StandingOrders reads the orders of a fleet whose atespaces are not at hand.
func (r *Reconciler) StandingOrders(ctx context.Context) (*state.Orders, error) {
	tasks, err := r.Tasks(ctx)
	if err != nil {
		return nil, err
	}
	return r.Orders(ctx, atespacesOf(tasks))
}

// give edits the standing orders. Summary is for the history.
func (r *Reconciler) give(ctx context.Context, given state.Given, summary string, edit func(*state.Orders) error) error {
	tasks, err := r.Tasks(ctx)
	if err != nil {
		return err
	}
	if len(tasks) == 0 {
		return fmt.Errorf("fleet %s has no tasks", r.Owner())
	}
	return r.orders().give(ctx, atespacesOf(tasks), state.Apply{By: given.By, Summary: summary, Origin: state.Origin{Subject: given.Reason}}, edit)
}

// record waits briefly for the lease, for a command that has done its work without it.
func (r *Reconciler) record(ctx context.Context, lock Lock, write func(*apply.Applier) error) error {
	isLocked := false
	lock.Timeout = min(lock.Timeout, urgentLockTimeout)
	err := r.Locked(ctx, lock, func(writer *apply.Applier) error {
		if err := writer.RecordOrders(ctx, r.orders().current()); err != nil {
			return err
		}
		isLocked = true
		return write(writer)
	})
	if err != nil && !isLocked {
		return fmt.Errorf("%w: %w", ErrNotRecorded, err)
	}
	return err
}

// recordOrders also makes a loop look at its whole fleet again.
func (r *Reconciler) recordOrders(ctx context.Context, lock Lock) error {
	return r.record(ctx, lock, func(*apply.Applier) error { return nil })
}

// Blocked is what a block took away.
type Blocked struct {
	Tasks []*plan.Step
	// Wider has, sorted, the rules that went whole although they cover more than the endpoint.
	Wider []string
}

// Block takes an endpoint from every task, now and until Unblock. It needs only Substrate.
func (r *Reconciler) Block(ctx context.Context, lock Lock, endpoint egress.Endpoint, reason string) (blocked Blocked, err error) {
	block := state.Block{Endpoint: endpoint, Given: given(lock.Holder, reason)}
	if err := r.give(ctx, block.Given, "blocked "+endpoint.Target(), func(orders *state.Orders) error {
		orders.Blocks = append(slices.DeleteFunc(orders.Blocks, func(other state.Block) bool { return other.Endpoint == endpoint }), block)
		return nil
	}); err != nil {
		return blocked, err
	}
	// A task that is made after this list obeys the order by itself.
	tasks, err := r.Tasks(ctx)
	if err != nil {
		return blocked, err
	}
	events := make(map[manifest.Key]lifecycle.Narrow, len(tasks))
	for _, key := range tasks {
		events[key] = lifecycle.Narrow{Verb: "block", Limit: r.orders().current().Unblocked}
	}
	narrowed := r.narrow(ctx, events, false)
	r.remember(narrowed.done)
	for _, one := range narrowed.done {
		blocked.Tasks, blocked.Wider = append(blocked.Tasks, one.step), append(blocked.Wider, one.before.Wider(endpoint).Targets()...)
	}
	slices.Sort(blocked.Wider)
	blocked.Wider = slices.Compact(blocked.Wider)
	if narrowed.err != nil {
		return blocked, fmt.Errorf("the block stands, but %s may still reach it; run this again: %w", display.Count(len(narrowed.failed), "task"), narrowed.err)
	}
	return blocked, r.record(ctx, lock, func(writer *apply.Applier) error { return r.recordNarrowings(ctx, writer, events, lock.Holder) })
}

// Unblock ends a block. It gives nothing back itself: that is a grant, which rules judge.
func (r *Reconciler) Unblock(ctx context.Context, lock Lock, endpoint egress.Endpoint) error {
	if err := r.give(ctx, given(lock.Holder, ""), "unblocked "+endpoint.Target(), func(orders *state.Orders) error {
		i := slices.IndexFunc(orders.Blocks, func(block state.Block) bool { return block.Endpoint == endpoint })
		if i < 0 {
			return fmt.Errorf("%s is not blocked; `axsync orders` lists what is", endpoint.Target())
		}
		orders.Blocks = slices.Delete(orders.Blocks, i, i+1)
		return nil
	}); err != nil {
		return err
	}
	return r.recordOrders(ctx, lock)
}

// Owners lists, sorted, the fleets that have actors in an atespace, or in any for "". It needs no state store.
func (t Target) Owners(ctx context.Context, atespace string) (owners []state.Owner, err error) {
	actors, err := t.Substrate.Actors(ctx, atespace)
	isKnown := map[string]bool{"": true}
	for _, actor := range actors {
		mark, _ := actor.Template.Parts()
		if isKnown[mark] {
			continue
		}
		template, err := t.Substrate.Template(ctx, actor.Template)
		if err != nil {
			return nil, err
		}
		if template != nil && template.Owner != "" {
			owners, isKnown[mark] = append(owners, state.Owner(template.Owner)), true
		}
	}
	slices.Sort(owners)
	return owners, err
}
