package control

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/substrate/ateapi"
)

// CreateAtespace adds an empty atespace.
func (s *Server) CreateAtespace(_ context.Context, r *ateapi.CreateAtespaceRequest) (*ateapi.Atespace, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return create(s.atespaces, keyOf(r.Atespace.Metadata), r.Atespace)
}

// GetAtespace reads one atespace.
func (s *Server) GetAtespace(_ context.Context, r *ateapi.GetAtespaceRequest) (*ateapi.Atespace, error) {
	return get(s, s.atespaces, r.Atespace)
}

// ListAtespaces reads one page.
func (s *Server) ListAtespaces(_ context.Context, r *ateapi.ListAtespacesRequest) (*ateapi.ListAtespacesResponse, error) {
	items, next, err := page(s, s.atespaces, "", r.Options)
	return &ateapi.ListAtespacesResponse{Atespaces: items, NextPageToken: next}, err
}

// DeleteAtespace refuses one that holds anything.
func (s *Server) DeleteAtespace(_ context.Context, r *ateapi.DeleteAtespaceRequest) (*ateapi.Atespace, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := r.Atespace.Name
	atespace, err := findGuarded(s.atespaces, name, r.Options)
	if err != nil {
		return nil, err
	}
	if holds(s.actors, name) || holds(s.templates, name) || holds(s.tags, name) {
		return nil, status.Errorf(codes.FailedPrecondition, "Atespace %s still holds actors, templates or tags", name)
	}
	s.atespaces.Delete(name)
	return atespace, nil
}
