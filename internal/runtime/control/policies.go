package control

import (
	"context"

	"github.com/axsync/axsync/substrate/ateapi"
)

// CreateActorEgressPolicy gives an actor its one policy.
func (s *Server) CreateActorEgressPolicy(_ context.Context, r *ateapi.CreateActorEgressPolicyRequest) (*ateapi.EgressPolicy, error) {
	return s.createPolicy(r.Actor, r.EgressPolicy)
}

func (s *Server) createPolicy(actor *ateapi.ObjectRef, policy *ateapi.EgressPolicy) (*ateapi.EgressPolicy, error) {
	key := keyOf(actor)
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := need(s.actors, key); err != nil {
		return nil, err
	}
	defer s.enforce(key)
	return create(s.policies, key, policy)
}

// GetActorEgressPolicy reads an actor's policy.
func (s *Server) GetActorEgressPolicy(_ context.Context, r *ateapi.GetActorEgressPolicyRequest) (*ateapi.EgressPolicy, error) {
	return get(s, s.policies, r.Actor)
}

// UpdateActorEgressPolicy replaces the rules, whatever the actor is doing.
func (s *Server) UpdateActorEgressPolicy(_ context.Context, r *ateapi.UpdateActorEgressPolicyRequest) (*ateapi.EgressPolicy, error) {
	return s.updatePolicy(r.Actor, r.EgressPolicy, func(old *ateapi.EgressPolicy) { keepLimits(r.EgressPolicy, old) })
}

// updatePolicy lets complete finish the policy from the one that it replaces.
func (s *Server) updatePolicy(actor *ateapi.ObjectRef, policy *ateapi.EgressPolicy, complete func(old *ateapi.EgressPolicy)) (*ateapi.EgressPolicy, error) {
	key := keyOf(actor)
	s.mu.Lock()
	defer s.mu.Unlock()
	old, err := findGuarded(s.policies, key, policy.Metadata)
	if err != nil {
		return nil, err
	}
	complete(old)
	policy.Metadata = nextVersion(old.Metadata)
	s.policies.Put(key, policy)
	s.enforce(key)
	return policy, nil
}

// DeleteActorEgressPolicy leaves the actor with everything denied.
func (s *Server) DeleteActorEgressPolicy(_ context.Context, r *ateapi.DeleteActorEgressPolicyRequest) (*ateapi.EgressPolicy, error) {
	key := keyOf(r.Actor)
	s.mu.Lock()
	defer s.mu.Unlock()
	policy, err := findGuarded(s.policies, key, r.Options)
	if err != nil {
		return nil, err
	}
	s.policies.Delete(key)
	s.enforce(key)
	return policy, nil
}

// enforce runs under the mutex, so the driver sees writes in their order and before their replies.
func (s *Server) enforce(key string) {
	if actor, ok := s.actors.Get(key); ok {
		policy, _ := s.policies.Get(key)
		s.driver.SetPolicy(actor.Metadata.Uid, policy)
	}
}
