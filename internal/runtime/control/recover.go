package control

import (
	"golang.org/x/sync/errgroup"

	"github.com/axsync/axsync/substrate/ateapi"
)

const parallelRecoveries = 32

// recoverActors takes up what the last process left. Every actor has its new state and its
// lock before the first call is served, so none looks as if a person had suspended it.
func (s *Server) recoverActors() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key := range s.policies.From("") {
		s.enforce(key)
	}
	var unsettled []*ateapi.Actor
	for _, actor := range s.actors.From("") {
		if !stateIn(actor, suspended, crashed) {
			unsettled = append(unsettled, actor)
		}
	}
	var steps []func() error
	for _, actor := range unsettled {
		if step := s.recoverActor(actor); step != nil {
			steps = append(steps, step)
		}
	}
	s.background.Go(func() {
		var group errgroup.Group
		group.SetLimit(parallelRecoveries)
		for _, step := range steps {
			group.Go(step)
		}
		if err := group.Wait(); err != nil && s.life.Err() == nil {
			s.logger.Warn("not every actor was recovered", "first", err)
		}
	})
}

// recoverActor returns the slow part of the work, if there is one.
func (s *Server) recoverActor(actor *ateapi.Actor) func() error {
	template, unplaced := s.place(actor)
	switch {
	case stateIn(actor, deleting):
		op := s.begin(actor, deleting)
		return func() error {
			_, err := op.delete()
			return err
		}
	case stateIn(actor, running, resuming) && unplaced == nil:
		op := s.begin(actor, resuming)
		return func() error {
			_, err := op.boot(template)
			return err
		}
	case stateIn(actor, reverting):
		s.actors.Put(keyOf(actor.Metadata), inState(actor, suspended))
	default:
		s.actors.Put(keyOf(actor.Metadata), withSnapshot(actor, template.GetMetadata().GetUid()))
	}
	return nil
}
