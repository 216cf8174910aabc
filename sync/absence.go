package sync

import (
	"context"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// proveAbsent asks the fleet about a task of ours that it lacks. One that may only be unseen
// keeps the reach that it has and was given, less what the orders block.
func proveAbsent(fleet *manifest.Fleet, orders *state.Orders, mark string, sides *diff.Sides) {
	if sides.Desired != nil || !sides.Owned(mark) || sides.Actor.State == substrate.Deleting {
		return
	}
	lastFile := ""
	if sides.Record != nil {
		lastFile = sides.Record.File
	}
	sides.Unseen = fleet.ProveAbsent(sides.Key, lastFile)
	if sides.Unseen == nil || sides.Actor.Holds.Has(hold.Retired) {
		return
	}
	sides.Allowed = orders.Unblocked(sides.Policy.Rules)
	if sides.Recorded != nil {
		sides.Allowed = egress.Within(sides.Allowed, *sides.Recorded)
	}
}

// compareShared is diff.CompareShared with the proof of a removal.
func compareShared(fleet *manifest.Fleet, key manifest.Key, record *state.Record) *diff.Shared {
	shared := diff.CompareShared(fleet, key, record)
	if shared.Desired == nil && record != nil {
		shared.Unseen = fleet.ProveAbsent(key, record.File)
	}
	return shared
}

// addUnseen gives the plan of a part of the fleet the unseen objects outside that part, since
// a task can use a Model or a Settings document without naming it.
func (r *Reconciler) addUnseen(ctx context.Context, request Request, input *plan.Input) (err error) {
	others := r.unseen
	if !request.Partial {
		others = nil
	} else if others == nil && request.Narrowed {
		if others, err = r.State.Records(ctx, r.Owner()); err != nil {
			return err
		}
	}
	for _, shared := range input.Shared {
		delete(others, shared.Key)
	}
	for key, record := range others {
		if key.Kind != manifest.KindModel && key.Kind != manifest.KindSettings {
			continue
		}
		if shared := compareShared(request.Fleet, key, record); shared.Unseen != nil {
			input.Shared = append(input.Shared, shared)
		}
	}
	r.unseen = map[manifest.Key]*state.Record{}
	for _, shared := range input.Shared {
		if shared.Unseen != nil {
			r.unseen[shared.Key] = shared.Record
		}
	}
	return nil
}
