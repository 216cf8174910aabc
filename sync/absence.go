package sync

import (
	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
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
