package sync

import (
	"context"
	"slices"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// Look sees how a task is doing. A request would wake a suspended task, so the runner is
// asked only right after the actor was seen running.
func (t Target) Look(ctx context.Context, key manifest.Key) (lifecycle.Sighting, error) {
	sighting, _, err := t.look(ctx, key, substrate.StatusRequest{})
	return sighting, err
}

func (t Target) look(ctx context.Context, key manifest.Key, request substrate.StatusRequest) (lifecycle.Sighting, *substrate.StatusFeed, error) {
	actor, err := t.Substrate.Actor(ctx, key)
	sighting := lifecycle.Sighting{Actor: actor, DefaultCheckpoint: t.DefaultCheckpoint}
	if err != nil || actor == nil || actor.State != substrate.Running || actor.Holds.Any() || t.Router == nil {
		return sighting, nil, err
	}
	request.Worker = actor.Worker
	runner, feed, err := t.Router.AskStatus(ctx, key, request)
	if err == nil {
		sighting.Runner = &runner
	}
	sighting.RunnerErr = err
	return sighting, feed, nil
}

// beforeSuspend stands in for the signal that a cluster does not send.
func (t Target) beforeSuspend(ctx context.Context, key manifest.Key) {
	if t.IsCluster && t.Router != nil {
		t.Router.Save(ctx, key)
	}
}

// lookAgain tells a dead runner from a passing fault of the router, where no watcher has a record of it.
func (t Target) lookAgain(ctx context.Context, sightings []lifecycle.Sighting) error {
	if !slices.ContainsFunc(sightings, lifecycle.Sighting.IsUnanswered) {
		return nil
	}
	if err := parallel.Pause(ctx, steadyInterval); err != nil {
		return err
	}
	return parallel.Each(ctx, len(sightings), substrate.RouterConcurrency, func(i int) (err error) {
		if sightings[i].IsUnanswered() {
			sightings[i], err = t.Look(ctx, sightings[i].Actor.Key)
			sightings[i].StaysUnanswered = sightings[i].IsUnanswered()
		}
		return err
	})
}

// LookAt gives a sighting for each key.
func (t Target) LookAt(ctx context.Context, keys []manifest.Key) ([]lifecycle.Sighting, error) {
	sightings := make([]lifecycle.Sighting, len(keys))
	err := parallel.Each(ctx, len(keys), substrate.RouterConcurrency, func(i int) (err error) {
		sightings[i], err = t.Look(ctx, keys[i])
		return err
	})
	return sightings, err
}
