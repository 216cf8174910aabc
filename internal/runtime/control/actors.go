package control

import (
	"context"
	"slices"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/axsync/axsync/substrate/ateapi"
)

// CreateActor adds a suspended actor.
func (s *Server) CreateActor(_ context.Context, r *ateapi.CreateActorRequest) (*ateapi.Actor, error) {
	actor := r.Actor
	actor.Status = &ateapi.ActorStatus{State: suspended}
	if actor.SourceTag != nil {
		return s.createFromTag(actor)
	}
	return s.addActor(actor, uuid.NewString())
}

func (s *Server) addActor(actor *ateapi.Actor, uid string) (*ateapi.Actor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := need(s.atespaces, actor.Metadata.Atespace); err != nil {
		return nil, err
	}
	if _, err := need(s.templates, keyOf(actor.ActorTemplate)); err != nil {
		return nil, err
	}
	return createAs(s.actors, keyOf(actor.Metadata), actor, uid)
}

// GetActor reads one actor.
func (s *Server) GetActor(_ context.Context, r *ateapi.GetActorRequest) (*ateapi.Actor, error) {
	return get(s, s.actors, r.Actor)
}

// ListActors reads one page.
func (s *Server) ListActors(_ context.Context, r *ateapi.ListActorsRequest) (*ateapi.ListActorsResponse, error) {
	items, next, err := page(s, s.actors, r.Atespace, r.Options)
	return &ateapi.ListActorsResponse{Actors: items, NextPageToken: next}, err
}

// UpdateActor changes the selector or the template.
func (s *Server) UpdateActor(_ context.Context, r *ateapi.UpdateActorRequest) (*ateapi.Actor, error) {
	actor, key := r.Actor, keyOf(r.Actor.Metadata)
	s.mu.Lock()
	defer s.mu.Unlock()
	old, err := s.findUnlocked(key, actor.Metadata)
	switch {
	case err != nil:
		return nil, err
	case !proto.Equal(actor.SourceTag, old.SourceTag):
		return nil, status.Error(codes.InvalidArgument, "actor.source_tag: cannot change")
	case old.Status.State == deleting:
		return nil, wrongState(old, "updated")
	case keyOf(actor.ActorTemplate) != keyOf(old.ActorTemplate):
		if err := s.checkMove(old, actor.ActorTemplate); err != nil {
			return nil, err
		}
	}
	actor.Metadata, actor.Status = nextVersion(old.Metadata), old.Status
	s.actors.Put(key, actor)
	return actor, nil
}

func (s *Server) checkMove(actor *ateapi.Actor, to *ateapi.ObjectRef) error {
	if actor.Status.State != suspended {
		return wrongState(actor, "moved to another template")
	}
	next, err := need(s.templates, keyOf(to))
	if err != nil {
		return err
	}
	current, exists := s.templates.Get(keyOf(actor.ActorTemplate))
	if !exists {
		return nil
	}
	if !equalLists(current.Volumes, next.Volumes) {
		return status.Error(codes.FailedPrecondition, "the new template has other volumes")
	}
	before, after := current.Containers[0], next.Containers[0]
	if before.Name == after.Name && !equalLists(before.VolumeMounts, after.VolumeMounts) {
		return status.Errorf(codes.FailedPrecondition, "container %s of the new template has other volume mounts", after.Name)
	}
	return nil
}

func equalLists[M proto.Message](a, b []M) bool {
	return slices.EqualFunc(a, b, func(x, y M) bool { return proto.Equal(x, y) })
}
