package control

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/substrate/ateapi"
)

// CreateActorTemplate stores a template and runs nothing.
func (s *Server) CreateActorTemplate(_ context.Context, r *ateapi.CreateActorTemplateRequest) (*ateapi.ActorTemplate, error) {
	template := r.ActorTemplate
	if len(template.Containers) > 1 {
		return nil, status.Error(codes.FailedPrecondition, "actor_template.containers: the embedded runtime runs one container for each actor")
	}
	template.Status = &ateapi.ActorTemplateStatus{}
	if template.SnapshotConfig.GoldenSnapshotConfig.Mode == ateapi.GoldenSnapshotMode_GOLDEN_SNAPSHOT_MODE_ENABLED {
		template.Status.GoldenSnapshotStatus = &ateapi.GoldenSnapshotStatus{ErrorMessage: "the embedded runtime takes no golden snapshots"}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := need(s.atespaces, template.Metadata.Atespace); err != nil {
		return nil, err
	}
	return create(s.templates, keyOf(template.Metadata), template)
}

// GetActorTemplate reads one template.
func (s *Server) GetActorTemplate(_ context.Context, r *ateapi.GetActorTemplateRequest) (*ateapi.ActorTemplate, error) {
	return get(s, s.templates, r.ActorTemplate)
}

// ListActorTemplates reads one page.
func (s *Server) ListActorTemplates(_ context.Context, r *ateapi.ListActorTemplatesRequest) (*ateapi.ListActorTemplatesResponse, error) {
	items, next, err := page(s, s.templates, r.Atespace, r.Options)
	return &ateapi.ListActorTemplatesResponse{ActorTemplates: items, NextPageToken: next}, err
}

// DeleteActorTemplate orphans the actors that use the template, as Substrate does.
func (s *Server) DeleteActorTemplate(_ context.Context, r *ateapi.DeleteActorTemplateRequest) (*ateapi.ActorTemplate, error) {
	template, err := remove(s, s.templates, r.ActorTemplate, r.Options)
	select {
	case s.templateDeleted <- struct{}{}:
	default:
	}
	return template, err
}
