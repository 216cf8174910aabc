package control

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/axsync/axsync/substrate/ateapi"
)

// CreateTag copies a suspended actor's files.
func (s *Server) CreateTag(_ context.Context, r *ateapi.CreateTagRequest) (*ateapi.Tag, error) {
	tag, uid := r.Tag, uuid.NewString()
	op, err := s.beginTag(tag)
	if err != nil {
		return nil, err
	}
	copyErr := s.driver.Copy(op.actor.Metadata.Uid, uid)
	if _, err = op.finish(func() error {
		if copyErr != nil {
			return status.Errorf(codes.Internal, "copying the files of Actor %s: %v", op.key, copyErr)
		}
		snapshot := proto.CloneOf(op.actor.Status.Snapshots[0])
		snapshot.Owner = ateapi.SnapshotOwner_SNAPSHOT_OWNER_TAG
		tag.Status = &ateapi.TagStatus{Snapshot: snapshot, ActorTemplateUid: snapshot.ActorTemplateUid}
		_, err := createAs(s.tags, keyOf(tag.Metadata), tag, uid)
		return err
	}); err != nil {
		return nil, s.discard(uid, err)
	}
	return tag, nil
}

func (s *Server) beginTag(tag *ateapi.Tag) (*operation, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	actor, err := s.findUnlocked(keyOf(tag.SourceActor), unguarded)
	switch {
	case err != nil:
		return nil, err
	case !stateIn(actor, suspended):
		return nil, wrongState(actor, "tagged")
	case len(actor.Status.Snapshots) == 0:
		return nil, status.Errorf(codes.FailedPrecondition, "Actor %s has no snapshot", keyOf(actor.Metadata))
	}
	return s.begin(actor, suspended), nil
}

// discard removes the files of an object that was not made after all, and returns cause.
func (s *Server) discard(uid string, cause error) error {
	if err := s.driver.Remove(uid); err != nil {
		s.logger.Error("could not remove a copy", "uid", uid, "err", err)
	}
	return cause
}

// createFromTag gives the actor a copy of its own at once, where Substrate would lend one.
func (s *Server) createFromTag(actor *ateapi.Actor) (*ateapi.Actor, error) {
	s.mu.RLock()
	tag, tagErr := need(s.tags, keyOf(actor.SourceTag))
	template, templateErr := need(s.templates, keyOf(actor.ActorTemplate))
	s.mu.RUnlock()
	switch {
	case tagErr != nil || templateErr != nil:
		return nil, status.Error(codes.FailedPrecondition, status.Convert(errors.Join(tagErr, templateErr)).Message())
	case tag.Metadata.Atespace != actor.Metadata.Atespace && tag.Scope != ateapi.TagScope_TAG_SCOPE_PUBLISHED:
		return nil, status.Errorf(codes.FailedPrecondition, "Tag %s is not published", keyOf(tag.Metadata))
	case tag.Status.ActorTemplateUid != template.Metadata.Uid:
		return nil, status.Errorf(codes.FailedPrecondition, "Tag %s was taken under another template", keyOf(tag.Metadata))
	}
	uid := uuid.NewString()
	if err := s.driver.Copy(tag.Metadata.Uid, uid); err != nil {
		return nil, s.discard(uid, status.Errorf(codes.Internal, "copying the files of Tag %s: %v", keyOf(tag.Metadata), err))
	}
	// A deletion takes the record before the files, so while that stands the copy is whole.
	if now, err := get(s, s.tags, actor.SourceTag); err != nil || now.Metadata.Uid != tag.Metadata.Uid {
		return nil, s.discard(uid, status.Errorf(codes.FailedPrecondition, "Tag %s was deleted", keyOf(tag.Metadata)))
	}
	actor.Status.Snapshots, actor.Status.LastAssignedGeneration = []*ateapi.Snapshot{tag.Status.Snapshot}, tag.Status.Snapshot.Generation
	created, err := s.addActor(actor, uid)
	if err != nil {
		return nil, s.discard(uid, err)
	}
	return created, nil
}

// GetTag reads one tag.
func (s *Server) GetTag(_ context.Context, r *ateapi.GetTagRequest) (*ateapi.Tag, error) {
	return get(s, s.tags, r.Tag)
}

// ListTags reads one page.
func (s *Server) ListTags(_ context.Context, r *ateapi.ListTagsRequest) (*ateapi.ListTagsResponse, error) {
	items, next, err := page(s, s.tags, r.Atespace, r.Options)
	return &ateapi.ListTagsResponse{Tags: items, NextPageToken: next}, err
}

// DeleteTag removes the tag and its files.
func (s *Server) DeleteTag(_ context.Context, r *ateapi.DeleteTagRequest) (*ateapi.Tag, error) {
	tag, err := remove(s, s.tags, r.Tag, r.Options)
	if err != nil {
		return nil, err
	}
	// With the tag gone on disk first, none can come back with half of its files.
	if err := s.sync(); err != nil {
		return nil, err
	}
	return tag, s.discard(tag.Metadata.Uid, nil)
}
