package control

import (
	"context"
	"path"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/apirules"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/extras"
)

// handleDurably answers a call once what it saw and changed is on disk. While the disk takes
// no write, only reads and narrowing go on.
func (s *Server) handleDurably(ctx context.Context, request any, method string, handle grpc.UnaryHandler) (any, error) {
	name := path.Base(method)
	reads := strings.HasPrefix(name, "Get") || strings.HasPrefix(name, "List")
	narrows := s.narrows(request)
	if !reads && s.store.IsFailing() && !narrows() {
		if err := s.sync(); err != nil {
			return nil, err
		}
	}
	reply, err := handle(ctx, request)
	switch {
	case reads:
		if !s.store.IsFailing() {
			_ = s.store.Sync() // a failure is told to the writer
		}
	case !s.store.IsFailing() && s.store.Sync() == nil:
	case narrows():
		if err := s.store.Promise(); err != nil {
			return nil, status.Errorf(codes.Unavailable, "the policy holds, but only until the runtime stops: %v", err)
		}
	default:
		if err := s.sync(); err != nil {
			return nil, err
		}
	}
	return reply, err
}

// narrows may look at a policy that is about to change, since the request's guard then fails.
// Only a failing disk asks for the answer, so policies are compared no earlier.
func (s *Server) narrows(request any) func() bool {
	switch r := request.(type) {
	case *ateapi.DeleteActorEgressPolicyRequest:
		return func() bool { return true }
	case *ateapi.CreateActorEgressPolicyRequest:
		return func() bool { return len(r.EgressPolicy.Rules) == 0 }
	case *ateapi.UpdateActorEgressPolicyRequest:
		old, _ := get(s, s.policies, r.Actor)
		return func() bool {
			return len(r.EgressPolicy.Rules) == 0 || egress.Narrows(old.Egress(), r.EgressPolicy.Egress())
		}
	case *extras.SetPolicyRequest:
		old, _ := get(s, s.policies, &ateapi.ObjectRef{Atespace: r.Atespace, Name: r.Actor})
		return func() bool {
			policy, err := apirules.AdmitPolicy(r)
			return err == nil && egress.Narrows(old.Egress(), policy.Egress())
		}
	}
	return func() bool { return false }
}

func (s *Server) sync() error {
	if err := s.store.Sync(); err != nil {
		return status.Errorf(codes.Unavailable, "%v; until the disk has room, the embedded runtime only takes reach away", err)
	}
	return nil
}

// closeEveryEgress is for when a narrowing was confirmed and never stored: any policy may be too wide.
func (s *Server) closeEveryEgress() {
	s.logger.Warn("the runtime stopped while its disk was full, and a revocation was not stored; no task has egress until the next apply")
	for _, actor := range s.actors.From("") {
		s.policies.Delete(keyOf(actor.Metadata))
	}
}
