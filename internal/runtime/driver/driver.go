// Package driver turns an actor and its template into something that runs.
package driver

import (
	"context"
	"net"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// Driver runs actors and owns their files. Calls about one actor never overlap.
type Driver interface {
	// Start returns once the wakeup probe has passed. If it fails, nothing runs.
	Start(ctx context.Context, actor *ateapi.ResourceMetadata, template *ateapi.ActorTemplate) (Instance, error)
	// SetPolicy returns once the rules hold for the actor, now and in its later runs. It may
	// overlap the other calls, and it does not block.
	SetPolicy(uid string, policy *ateapi.EgressPolicy)
	// Ended says how the template's run ended, from the files of a stopped actor, or is nil.
	Ended(actor *ateapi.ResourceMetadata, template *ateapi.ActorTemplate) *launch.Status
	// Suspend ends an instance, which may be nil, and says how much of it the next Start brings
	// back. With flush, the actor's files are on disk by then.
	Suspend(uid string, instance Instance, flush bool) (ateapi.SnapshotFidelity, error)
	// Revert takes a stopped actor's files back to its last snapshot, if the driver keeps one.
	Revert(uid string) error
	// Copy gives the files of a stopped actor, or of a tag, to a new uid, and puts them on disk.
	Copy(from, to string) error
	// Remove deletes the files of a stopped actor, if it has any.
	Remove(uid string) error
	// CollectImages removes the stored images that are not among the references, and do not run.
	CollectImages(references []string) error
	// Unenforced says which CPU and memory limits the kernel does not enforce, and is empty when all hold.
	Unenforced() string
	Close() error
}

// Instance is one run of an actor. One that is an http.Handler answers the router itself.
type Instance interface {
	Dial(ctx context.Context, port int) (net.Conn, error)
	// Stop returns once no process is left.
	Stop(ctx context.Context) error
	// Done is closed when the instance has ended. It is nil if it cannot end by itself.
	Done() <-chan struct{}
	// Err says why the instance ended.
	Err() error
	// Amend adds to its runner's status what only the runtime knows.
	Amend(status *launch.Status)
}

// inert is part of an Instance that has no process.
type inert struct{}

func (inert) Stop(context.Context) error { return nil }
func (inert) Done() <-chan struct{}      { return nil }
func (inert) Amend(*launch.Status)       {}
func (inert) Err() error                 { return nil }
