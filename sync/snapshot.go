package sync

import (
	"iter"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// snapshot is what the follower knew of the source at one moment. Once published it never
// changes, and each worker follows the chain at its own pace.
type snapshot struct {
	// Identity is zero until a revision has named the fleet.
	plan.Identity
	// Good is the last revision that was accepted, and may be nil.
	Good *Loaded
	// Rejected is the report of the tip while that is not accepted.
	Rejected *Report
	// Readable is the last word on reach, from an invalid revision too. It may be nil.
	Readable *manifest.Fleet
	// Part is the path within the fleet that the loop follows.
	Part string
	// Changed lists the objects that differ from the snapshot before, unless Whole says that any may.
	Changed []manifest.Key
	Whole   bool
	// Read is when the source gave the revision.
	Read time.Time

	next atomic.Pointer[snapshot]
}

// later yields the snapshots that were published after this one.
func (s *snapshot) later() iter.Seq[*snapshot] {
	return func(yield func(*snapshot) bool) {
		for next := s.next.Load(); next != nil; next = next.next.Load() {
			if !yield(next) {
				return
			}
		}
	}
}

// changedReach lists the Gateways, and the tasks, whose reach differs between two readable fleets.
func changedReach(before, after *manifest.Fleet) (keys []manifest.Key) {
	for key, gateway := range after.Gateways.All() {
		if old := before.Gateways.Get(key); old == nil || old.Digest != gateway.Digest {
			keys = append(keys, key)
		}
	}
	for key, task := range after.Tasks.All() {
		if old := before.Tasks.Get(key); old == nil || !before.EgressOf(old).Equal(after.EgressOf(task)) {
			keys = append(keys, key)
		}
	}
	return keys
}
