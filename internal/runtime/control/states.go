package control

import (
	"slices"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/axsync/axsync/substrate/ateapi"
)

const (
	resuming   = ateapi.ActorState_ACTOR_STATE_RESUMING
	running    = ateapi.ActorState_ACTOR_STATE_RUNNING
	suspending = ateapi.ActorState_ACTOR_STATE_SUSPENDING
	suspended  = ateapi.ActorState_ACTOR_STATE_SUSPENDED
	crashed    = ateapi.ActorState_ACTOR_STATE_CRASHED
	deleting   = ateapi.ActorState_ACTOR_STATE_DELETING
	reverting  = ateapi.ActorState_ACTOR_STATE_REVERTING

	maxCrashMessage = 4096
)

// StateName is the state without its prefix, such as "RUNNING".
func StateName(state ateapi.ActorState) string {
	return strings.TrimPrefix(state.String(), "ACTOR_STATE_")
}

func wrongState(actor *ateapi.Actor, verb string) error {
	return status.Errorf(codes.FailedPrecondition, "Actor %s is %s and cannot be %s", keyOf(actor.Metadata), StateName(actor.Status.State), verb)
}

// inState returns the actor's next version, which shares what did not change.
func inState(old *ateapi.Actor, state ateapi.ActorState) *ateapi.Actor {
	next := &ateapi.Actor{
		Metadata: nextVersion(old.Metadata), ActorTemplate: old.ActorTemplate, WorkerSelector: old.WorkerSelector, SourceTag: old.SourceTag,
		Status: &ateapi.ActorStatus{
			State: state, AssignedNode: localName,
			Snapshots: old.Status.Snapshots, LastAssignedGeneration: old.Status.LastAssignedGeneration,
		},
	}
	switch state {
	case resuming, running, suspending:
		next.Status.WorkerAssignment = old.Status.WorkerAssignment
	case deleting:
		next.Metadata.DeleteTime = next.Metadata.UpdateTime
	}
	return next
}

// withSnapshot suspends an actor. Its files are changed in place, so the new snapshot is the only one.
func withSnapshot(old *ateapi.Actor, templateUID string) *ateapi.Actor {
	next := inState(old, suspended)
	next.Status.LastAssignedGeneration++
	next.Status.Snapshots = []*ateapi.Snapshot{{
		Uuid:             uuid.NewString(),
		Generation:       next.Status.LastAssignedGeneration,
		Owner:            ateapi.SnapshotOwner_SNAPSHOT_OWNER_ACTOR,
		Fidelity:         ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_VOLUMES,
		ActorTemplateUid: templateUID,
		Locality:         localName,
		DurableSnapshot:  &ateapi.SnapshotStorage{State: ateapi.SnapshotStorageState_SNAPSHOT_STORAGE_STATE_COMPLETED},
	}}
	return next
}

// crash records why an actor ended, and returns that as an error. The caller holds s.mu.
func (s *Server) crash(old *ateapi.Actor, cause error) error {
	text := strings.ReplaceAll(cause.Error(), "\n", ": ")
	text = strings.ToValidUTF8(text[:min(len(text), maxCrashMessage)], "")
	next, key := inState(old, crashed), keyOf(old.Metadata)
	next.Status.Crash = &ateapi.ActorCrash{Message: text, CrashTime: timestamppb.Now()}
	s.actors.Put(key, next)
	s.logger.Warn("actor crashed", "actor", key, "cause", text)
	return status.Errorf(codes.Internal, "Actor %s crashed: %s", key, text)
}

// findUnlocked returns an actor on which an operation may start. The caller holds s.mu.
func (s *Server) findUnlocked(key string, g guards) (*ateapi.Actor, error) {
	switch {
	case s.life.Err() != nil:
		return nil, errStopping
	case s.locked[key]:
		return nil, status.Error(codes.Aborted, "another operation is in progress for this actor")
	}
	return findGuarded(s.actors, key, g)
}

// An operation holds an actor's lock while it waits for a sandbox, and so alone may change the actor.
type operation struct {
	*Server
	key   string
	actor *ateapi.Actor
	// run is what ran when the operation began. The operation must stop it.
	run run
}

// begin takes the lock and shows the in-between state. The caller holds s.mu.
func (s *Server) begin(actor *ateapi.Actor, state ateapi.ActorState) *operation {
	key := keyOf(actor.Metadata)
	op := &operation{Server: s, key: key, actor: actor, run: s.running[key]}
	delete(s.running, key)
	s.locked[key] = true
	s.background.Add(1)
	switch {
	case state == resuming:
		op.put(s.assigned(inState(actor, state)))
	case actor.Status.State != state:
		op.put(inState(actor, state))
	}
	return op
}

func (op *operation) put(actor *ateapi.Actor) {
	op.actor = actor
	op.actors.Put(op.key, actor)
}

// finish records the outcome and gives up the lock in one step.
func (op *operation) finish(record func() error) (*ateapi.Actor, error) {
	defer op.background.Done()
	op.mu.Lock()
	defer op.mu.Unlock()
	delete(op.locked, op.key)
	err := record()
	return op.actor, err
}

func stateIn(actor *ateapi.Actor, states ...ateapi.ActorState) bool {
	return slices.Contains(states, actor.Status.State)
}
