package control

import (
	"golang.org/x/sync/errgroup"

	"github.com/axsync/axsync/substrate/ateapi"
)

const parallelRecoveries = 32

// recoverActors takes up what the last process left, and starts nothing. An actor that ran
// stays RUNNING with no instance, so it looks neither drifted nor suspended by a person.
func (s *Server) recoverActors() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range s.actors.From("") {
		s.paused = true
		break
	}
	for key := range s.policies.From("") {
		s.enforce(key)
	}
	var deletions []func() error
	for _, actor := range s.actorsIn(resuming, running, suspending, deleting, reverting) {
		key := keyOf(actor.Metadata)
		template, unplaced := s.place(actor)
		switch {
		case stateIn(actor, deleting):
			op := s.begin(actor, deleting)
			deletions = append(deletions, func() error {
				_, err := op.delete()
				return err
			})
		case stateIn(actor, reverting):
			s.actors.Put(key, inState(actor, suspended))
		case stateIn(actor, suspending) || unplaced != nil:
			s.actors.Put(key, withSnapshot(actor, template.GetMetadata().GetUid()))
		case stateIn(actor, resuming):
			s.actors.Put(key, inState(actor, running))
		}
	}
	s.recoverInBackground(deletions)
}

// Unpause brings back the actors that ran when the last process stopped, but for those that
// were held since. It does not wait for their boots.
func (s *Server) Unpause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.paused || s.life.Err() != nil {
		return
	}
	s.paused = false
	var boots []func() error
	for _, actor := range s.actorsIn(running) {
		if !s.isDormant(actor) {
			continue
		}
		template, unplaced := s.place(actor)
		if unplaced != nil {
			s.actors.Put(keyOf(actor.Metadata), withSnapshot(actor, template.GetMetadata().GetUid()))
			continue
		}
		op := s.begin(actor, resuming)
		boots = append(boots, func() error {
			_, err := op.boot(template)
			return err
		})
	}
	s.recoverInBackground(boots)
}

// IsPaused is true from Start until Unpause, if there were actors at Start.
func (s *Server) IsPaused() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.paused
}

// isDormant reports whether the actor waits for Unpause. The caller holds s.mu.
func (s *Server) isDormant(actor *ateapi.Actor) bool {
	return stateIn(actor, running) && s.running[keyOf(actor.Metadata)].instance == nil
}

func (s *Server) actorsIn(states ...ateapi.ActorState) (found []*ateapi.Actor) {
	for _, actor := range s.actors.From("") {
		if stateIn(actor, states...) {
			found = append(found, actor)
		}
	}
	return found
}

func (s *Server) recoverInBackground(steps []func() error) {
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
