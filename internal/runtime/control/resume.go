package control

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runtime/driver"
	"github.com/axsync/axsync/substrate/ateapi"
)

var unguarded = &ateapi.DeleteOptions{}

// ResumeActor returns once the actor runs and its probe has passed.
func (s *Server) ResumeActor(_ context.Context, r *ateapi.ResumeActorRequest) (*ateapi.ResumeActorResponse, error) {
	op, template, actor, err := s.beginResume(keyOf(r.Actor))
	if op != nil {
		actor, err = op.boot(template)
	}
	return &ateapi.ResumeActorResponse{Actor: actor, Resumed: op != nil}, err
}

// beginResume returns no operation for an actor that already runs.
func (s *Server) beginResume(key string) (*operation, *ateapi.ActorTemplate, *ateapi.Actor, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	actor, err := s.findUnlocked(key, unguarded)
	if err != nil || stateIn(actor, running) && !s.isDormant(actor) {
		return nil, nil, actor, err
	}
	if !stateIn(actor, suspended, resuming, running) {
		return nil, nil, nil, wrongState(actor, "resumed")
	}
	template, unplaced := s.place(actor)
	if err := s.checkClusterResume(actor, template, unplaced); err != nil {
		return nil, nil, nil, err
	}
	return s.begin(actor, resuming), template, nil, nil
}

// place returns the template of an actor that may run here.
func (s *Server) place(actor *ateapi.Actor) (*ateapi.ActorTemplate, error) {
	template, err := need(s.templates, keyOf(actor.ActorTemplate))
	if err == nil && (!s.workerMatches(actor.WorkerSelector) || !s.workerMatches(template.WorkerSelector)) {
		err = status.Error(codes.ResourceExhausted, "no worker has room for the actor")
	}
	return template, err
}

func (op *operation) boot(template *ateapi.ActorTemplate) (*ateapi.Actor, error) {
	var instance driver.Instance
	err := op.life.Err()
	if err == nil {
		instance, err = op.driver.Start(op.life, op.actor.Metadata, template)
	}
	return op.finish(func() error {
		switch {
		case op.life.Err() != nil:
			// The actor stays RESUMING, for the next start.
			if err == nil {
				op.stopInBackground(op.key, instance)
			}
			return errStopping
		case err != nil:
			return op.crash(op.actor, err)
		}
		op.put(inState(op.actor, running))
		op.running[op.key] = run{instance, template.Metadata.Uid}
		if instance.Done() != nil {
			op.background.Go(func() { op.watch(op.key, instance) })
		}
		return nil
	})
}

// shutdownRace is how long a sandbox's end may precede the runtime's own signal and not be
// a crash: a service manager signals all of their processes at once.
const shutdownRace = 100 * time.Millisecond

func (s *Server) watch(key string, instance driver.Instance) {
	<-instance.Done()
	if parallel.Pause(s.life, shutdownRace) != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[key].instance == instance {
		delete(s.running, key)
		actor, _ := s.actors.Get(key)
		_ = s.crash(actor, errors.Join(errors.New("the sandbox ended by itself"), instance.Err()))
	}
}

// Wake resumes an actor for the router. Its errors are those of ResumeActor, or the context's.
func (s *Server) Wake(ctx context.Context, ref *ateapi.ObjectRef) (driver.Instance, error) {
	key := keyOf(ref)
	if s.IsPaused() {
		return s.withoutWaking(key)
	}
	op, template, _, err := s.beginResume(key)
	if op != nil {
		booted := make(chan error, 1)
		go func() {
			_, err := op.boot(template)
			booted <- errors.Join(err, s.sync())
		}()
		select {
		case err = <-booted:
		case <-ctx.Done():
			err = status.FromContextError(ctx.Err()).Err()
		}
	}
	if err != nil {
		return nil, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	if r, ok := s.running[key]; ok {
		return r.instance, nil
	}
	return nil, status.Error(codes.Aborted, "the actor stopped again")
}

// withoutWaking answers the router while the server is paused.
func (s *Server) withoutWaking(key string) (driver.Instance, error) {
	s.mu.RLock()
	actor, err := find(s.actors, key)
	instance := s.running[key].instance
	template, _ := s.templates.Get(keyOf(actor.GetActorTemplate()))
	s.mu.RUnlock()
	switch {
	case err != nil || instance != nil:
		return instance, err
	case stateIn(actor, running):
		return driver.Dormant(s.driver.Ended(actor.Metadata, template)), nil
	}
	return nil, status.Error(codes.FailedPrecondition, driver.ErrPaused.Error())
}
