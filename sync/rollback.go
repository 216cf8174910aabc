package sync

import (
	"context"
	"errors"
	"fmt"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// planInForce plans a request, or the commit of a rollback in its place, and returns which.
func (r *Reconciler) planInForce(ctx context.Context, request Request) (Request, *plan.Plan, error) {
	book := r.orders()
	if book.current().Rollback.Commit != "" {
		if err := book.refreshAll(ctx, book.atespaces()); err != nil {
			return request, nil, err
		}
	}
	for {
		rollback := book.current().Rollback
		inForce, err := r.underRollback(request, rollback)
		if err != nil {
			return request, nil, err
		}
		// Planning reads the orders.
		judged, err := r.Plan(ctx, inForce)
		if err != nil || book.current().Rollback.Commit == rollback.Commit {
			return inForce, judged, err
		}
		if !request.Narrowed {
			request.Partial, request.Keys = false, nil
		}
	}
}

// underRollback has the revision of a request only narrow, by what it takes from the commit that was left.
func (r *Reconciler) underRollback(request Request, rollback state.Rollback) (Request, error) {
	if rollback.Commit == "" {
		return request, nil
	}
	earlier, err := r.History.At(rollback.Commit)
	if err != nil {
		return request, fmt.Errorf("the fleet is %s; that commit cannot be read here: %w", rollback, err)
	}
	left, err := r.History.At(rollback.From)
	if err != nil {
		return request, fmt.Errorf("the fleet is %s; the commit that it left cannot be read here: %w", rollback, err)
	}
	if tip := request.Fleet; request.Newest == nil {
		request.Newest = func() *manifest.Fleet { return tip }
	}
	request.Fleet, request.Commit, request.Since = earlier.Fleet, earlier.Commit, left.Fleet
	request.IsRollback, request.AllowPrune, request.GrantNothing = true, rollback.AllowPrune, false
	if request.Narrowed {
		request.Keys = earlier.Request().Keys
	}
	return request, nil
}

// Rollback shows what it takes to go back to a commit, asks, and gives the order. With a loop,
// that carries it out and Result stays nil.
func (o *Once) Rollback(ctx context.Context, ref, reason string) error {
	head, err := o.State.Head(ctx, o.Owner())
	if err != nil {
		return err
	}
	earlier, err := o.rollbackTarget(ref, head)
	if err != nil {
		return err
	}
	rollback := state.Rollback{Commit: earlier.Commit, From: head.Attempted, AllowPrune: o.Request.AllowPrune, Given: given(o.Lock.Holder, reason)}
	// Only commits narrow, and only those that come after the one that is left.
	request := earlier.Request()
	request.Newest = func() *manifest.Fleet { return nil }
	o.Follower, _ = o.State.Follower(ctx, o.Owner()) // Planning says why the state cannot be read.
	request.Unfollowed = o.Follower == ""
	if isLater, _ := o.History.isBefore(head.Attempted, o.Loaded.Commit); isLater {
		if tip, err := o.History.load(o.Loaded.Commit); err == nil {
			request.Newest = func() *manifest.Fleet { return tip.Readable }
		}
	}
	inForce, err := o.underRollback(request, rollback)
	if err != nil {
		return err
	}
	inForce.IsPreview = true
	if o.Plan, err = o.Reconciler.Plan(ctx, inForce); err != nil {
		return err
	}
	agreed := o.Plan
	if err := o.Show(agreed); err != nil {
		return err
	}
	for _, violation := range agreed.Violations {
		if violation.Severity == plan.Deny && violation.Rule != plan.HaltRule {
			return refuse("nothing was rolled back: %s", violation.Message)
		}
	}
	if o.Confirm != nil {
		if err := o.Confirm("Roll back to " + display.ShortCommit(earlier.Commit) + "?"); err != nil {
			return err
		}
	}

	summary := "rolled back to " + display.ShortCommit(earlier.Commit)
	if err := o.give(ctx, rollback.Given, summary, func(orders *state.Orders) error { orders.Rollback = rollback; return nil }); err != nil {
		return err
	}
	if o.Follower, err = o.State.Follower(ctx, o.Owner()); err != nil {
		return err
	}
	if o.Follower != "" {
		return o.recordOrders(ctx, o.Lock)
	}
	if err := o.Wake(ctx); err != nil {
		return err
	}
	return o.Locked(ctx, o.Lock, func(writer *apply.Applier) error { return o.pass(ctx, writer, request, earlier.Subject, agreed) })
}

func (o *Once) rollbackTarget(ref string, head state.Head) (*Loaded, error) {
	if head.Attempted == "" {
		return nil, errors.New("no commit of this fleet has been applied, so there is none to go back from")
	}
	earlier, err := o.History.At(ref)
	if err != nil {
		return nil, err
	}
	isEarlier, err := o.History.isBefore(earlier.Commit, head.Attempted)
	switch {
	case err != nil:
		return nil, err
	case !isEarlier:
		return nil, refuse("%.7s is no ancestor of %.7s, the commit last applied; if this checkout lacks that one, pull", earlier.Commit, head.Attempted)
	}
	if left, err := o.History.At(head.Attempted); err == nil && left.Fleet.Settings.Name != earlier.Fleet.Settings.Name {
		return nil, refuse("the fleet has another name at %.7s", earlier.Commit)
	}
	if err := o.checkSignature(earlier, o.History.Repository, head); err != nil {
		return nil, refuse("nothing was rolled back: %w", err)
	}
	return earlier, nil
}

// EndRollback lets Git's tip be applied again.
func (r *Reconciler) EndRollback(ctx context.Context, lock Lock) error {
	if err := r.give(ctx, given(lock.Holder, ""), "ended the rollback", func(orders *state.Orders) error {
		if orders.Rollback.Commit == "" {
			return errors.New("the fleet is not rolled back")
		}
		orders.Rollback = state.Rollback{}
		return nil
	}); err != nil {
		return err
	}
	return r.recordOrders(ctx, lock)
}
