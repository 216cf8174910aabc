package control

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/substrate/ateapi"
)

// SuspendActor stops the actor and keeps its durable directories.
func (s *Server) SuspendActor(_ context.Context, r *ateapi.SuspendActorRequest) (*ateapi.SuspendActorResponse, error) {
	op, actor, err := s.beginSuspend(keyOf(r.Actor))
	if op != nil {
		actor, err = op.suspend(r.Options.GetMode() == ateapi.DurabilityMode_DURABILITY_MODE_SYNCHRONOUS)
	}
	return &ateapi.SuspendActorResponse{Actor: actor}, err
}

// beginSuspend returns no operation for an actor that is already suspended.
func (s *Server) beginSuspend(key string) (*operation, *ateapi.Actor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	actor, err := s.findUnlocked(key, unguarded)
	if err != nil || stateIn(actor, suspended) {
		return nil, actor, err
	}
	if !stateIn(actor, running) {
		return nil, nil, wrongState(actor, "suspended")
	}
	if _, err := need(s.templates, keyOf(actor.ActorTemplate)); err != nil {
		return nil, nil, err
	}
	return s.begin(actor, suspending), nil, nil
}

func (op *operation) suspend(flush bool) (*ateapi.Actor, error) {
	fidelity, err := op.driver.Suspend(op.actor.Metadata.Uid, op.run.instance, flush)
	return op.finish(func() error {
		if err != nil {
			return op.crash(op.actor, fmt.Errorf("suspending: %w", err))
		}
		// A dormant actor has no run.
		template, _ := op.templates.Get(keyOf(op.actor.ActorTemplate))
		next := withSnapshot(op.actor, cmp.Or(op.run.templateUID, template.GetMetadata().GetUid()))
		next.Status.Snapshots[0].Fidelity = fidelity
		op.put(next)
		return nil
	})
}

func (op *operation) stop() error {
	if op.run.instance == nil {
		return nil
	}
	return op.run.instance.Stop(context.Background())
}

// RevertActor stops the actor and clears a crash.
func (s *Server) RevertActor(_ context.Context, r *ateapi.RevertActorRequest) (*ateapi.RevertActorResponse, error) {
	op, err := s.beginRevert(keyOf(r.Actor))
	if err != nil {
		return nil, err
	}
	err = errors.Join(op.stop(), op.driver.Revert(op.actor.Metadata.Uid))
	actor, err := op.finish(func() error {
		if err != nil {
			return op.crash(op.actor, fmt.Errorf("reverting: %w", err))
		}
		op.put(inState(op.actor, suspended))
		return nil
	})
	return &ateapi.RevertActorResponse{Actor: actor}, err
}

func (s *Server) beginRevert(key string) (*operation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	actor, err := s.findUnlocked(key, unguarded)
	if err != nil {
		return nil, err
	}
	if stateIn(actor, running, crashed) || stateIn(actor, suspended) && len(actor.Status.Snapshots) > 0 {
		return s.begin(actor, reverting), nil
	}
	return nil, wrongState(actor, "reverted")
}

// DeleteActor removes the actor, its policy and its files.
func (s *Server) DeleteActor(_ context.Context, r *ateapi.DeleteActorRequest) (*ateapi.Actor, error) {
	s.mu.Lock()
	actor, err := s.findUnlocked(keyOf(r.Actor), r.Options)
	if err != nil {
		s.mu.Unlock()
		return nil, err
	}
	op := s.begin(actor, deleting)
	s.mu.Unlock()
	return op.delete()
}

func (op *operation) delete() (*ateapi.Actor, error) {
	// With DELETING on disk first, no actor can come back with half of its files.
	err := errors.Join(op.stop(), op.sync())
	if err == nil {
		err = op.driver.Remove(op.actor.Metadata.Uid)
	}
	return op.finish(func() error {
		if err != nil {
			return status.Errorf(codes.Internal, "deleting Actor %s: %v", op.key, err)
		}
		op.policies.Delete(op.key)
		op.actors.Delete(op.key)
		return nil
	})
}
