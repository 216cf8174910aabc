package state

import (
	"context"

	"github.com/axsync/axsync/manifest"
)

// Unavailable stands for a store that could not be opened, for the commands that take reach
// away without it. It gives Err for all that they ask of it.
type Unavailable struct {
	Store
	Err error
}

// Owners fails.
func (u Unavailable) Owners(context.Context) ([]Owner, error) { return nil, u.Err }

// Head fails.
func (u Unavailable) Head(context.Context, Owner) (Head, error) { return Head{}, u.Err }

// Records fails.
func (u Unavailable) Records(context.Context, Owner) (map[manifest.Key]*Record, error) {
	return nil, u.Err
}

// Lookup fails.
func (u Unavailable) Lookup(context.Context, Owner, []manifest.Key) (map[manifest.Key]*Record, error) {
	return nil, u.Err
}

// Follower fails.
func (u Unavailable) Follower(context.Context, Owner) (string, error) { return "", u.Err }

// Acquire fails.
func (u Unavailable) Acquire(context.Context, Owner, string) (Lease, error) { return nil, u.Err }

// Close does nothing.
func (Unavailable) Close() error { return nil }
