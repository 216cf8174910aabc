// Package state keeps what axsync recorded about its fleets, and their locks.
//
// Nothing here is needed to keep a task's work: a lost store is rebuilt from Substrate.
// Nothing here is secret: records hold hashes of specs, never their text.
package state

import (
	"context"
	"errors"
	"time"

	"github.com/axsync/axsync/manifest"
)

const (
	// FormatVersion is the version of everything stored. A store with a higher one is refused,
	// and one with a lower one is marked as this by the first write.
	FormatVersion = 2
	// MaxHistory is how many entries of the history are kept for each owner.
	MaxHistory = 10_000
)

// keptHistory is MaxHistory, except in tests.
var keptHistory = MaxHistory

// Owner is a fleet in one environment: "acme" or "acme/prod".
type Owner string

// Store is safe for use by several goroutines and several processes.
type Store interface {
	// Owners lists, sorted, the owners that have a Head.
	Owners(ctx context.Context) ([]Owner, error)
	// Head is the zero Head for an owner that has written none.
	Head(ctx context.Context, owner Owner) (Head, error)
	// Records returns all of an owner's records.
	Records(ctx context.Context, owner Owner) (map[manifest.Key]*Record, error)
	// Lookup returns those of the keys that have a record, at a cost that follows len(keys).
	Lookup(ctx context.Context, owner Owner, keys []manifest.Key) (map[manifest.Key]*Record, error)
	// History returns up to limit applies, newest first.
	History(ctx context.Context, owner Owner, limit int) ([]Apply, error)

	// Acquire takes the owner's lease without waiting; if it is taken, the error is a
	// *HeldError. The lease renews itself until Release, and ends soon after its process does.
	Acquire(ctx context.Context, owner Owner, holder string) (Lease, error)

	// Announce says for ttl that a loop follows the owner. An empty follower withdraws that.
	Announce(ctx context.Context, owner Owner, follower string, ttl time.Duration) error
	// Follower returns the current announcement, or "".
	Follower(ctx context.Context, owner Owner) (string, error)

	Sweeps

	Close() error
}

// Lease is the right to write one owner's records and tasks.
type Lease interface {
	// Check returns ErrLeaseLost once another holder could have the lease. It does no I/O,
	// so call it before every write to Substrate.
	Check() error
	// Write stores the batch, or returns ErrLeaseLost. A large batch may be stored in
	// parts, each under the lease; Head and Apply go with the last.
	Write(ctx context.Context, batch Batch) error
	// Erase deletes all that is stored for the owner, or returns ErrLeaseLost.
	Erase(ctx context.Context) error
	// Release may be called more than once, and never frees another holder's lease.
	Release(ctx context.Context) error
}

// Batch is a set of writes. Every field is optional.
type Batch struct {
	Put    []*Record
	Delete []manifest.Key
	Head   *Head
	Apply  *Apply
}

// ErrLeaseLost means that the pass must stop writing.
var ErrLeaseLost = errors.New("the fleet's lease was lost")

// HeldError says who has the lease.
type HeldError struct {
	Owner  Owner
	Holder string
}

func (e *HeldError) Error() string {
	return "fleet " + string(e.Owner) + " is being written by " + e.Holder
}
