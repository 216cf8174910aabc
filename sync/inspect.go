package sync

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Look sees how a task is doing. A request would wake a suspended task, so the runner is
// asked only right after the actor was seen running.
func (t Target) Look(ctx context.Context, key manifest.Key) (lifecycle.Sighting, error) {
	actor, err := t.Substrate.Actor(ctx, key)
	sighting := lifecycle.Sighting{Actor: actor, DefaultCheckpoint: t.DefaultCheckpoint}
	if err != nil || actor == nil || actor.State != substrate.Running || actor.Holds.Any() || t.Router == nil {
		return sighting, err
	}
	if runner, err := t.Router.StatusOn(ctx, key, actor.Worker); err == nil {
		sighting.Runner = &runner
	} else {
		sighting.RunnerErr = err
	}
	return sighting, nil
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

const (
	waitInterval = 25 * time.Millisecond
	// DefaultSettle is how long a task must stay Ready, so that a command that fails at once
	// is not taken for one that runs.
	DefaultSettle = 300 * time.Millisecond
)

// Waiting says how to wait for tasks.
type Waiting struct {
	Timeout, Settle time.Duration
}

// Wait returns a sighting for each key, once every task is Ready, finished or down, or the
// time is over.
func (t Target) Wait(ctx context.Context, keys []manifest.Key, how Waiting) ([]lifecycle.Sighting, error) {
	latest := make([]lifecycle.Sighting, len(keys))
	readySince := make([]time.Time, len(keys))
	waiting := make([]int, len(keys))
	for i := range waiting {
		waiting[i] = i
	}
	deadline := time.Now().Add(how.Timeout)
	for interval := waitInterval; ; interval = min(interval*9/8, 500*time.Millisecond) {
		if err := parallel.Each(ctx, len(waiting), substrate.RouterConcurrency, func(i int) (err error) {
			latest[waiting[i]], err = t.Look(ctx, keys[waiting[i]])
			return err
		}); err != nil {
			return nil, err
		}
		waiting = slices.DeleteFunc(waiting, func(i int) bool {
			status := latest[i].Status(state.Task{})
			if !status.IsReady() {
				return !latest[i].IsStarting()
			}
			if readySince[i].IsZero() {
				readySince[i] = time.Now()
			}
			return status.Simulated || time.Since(readySince[i]) >= how.Settle
		})
		if len(waiting) == 0 || time.Now().After(deadline) {
			return latest, nil
		}
		if err := parallel.Pause(ctx, interval); err != nil {
			return nil, err
		}
	}
}

func (t Target) verifyWave(ctx context.Context, wave []manifest.Key, rollout manifest.Rollout) (verdict apply.Verdict) {
	sightings, err := t.Wait(ctx, wave, Waiting{Timeout: rollout.ReadyTimeout, Settle: rollout.Settle})
	// A task that someone has suspended meanwhile proves nothing.
	verdict.Ready = err == nil && !slices.ContainsFunc(sightings, func(sighting lifecycle.Sighting) bool {
		status := sighting.Status(state.Task{})
		return !status.IsReady() && status.Phase != lifecycle.PhaseSucceeded
	})
	for i, sighting := range sightings {
		if failure := sighting.Failure(); failure != nil {
			return apply.Verdict{Failure: fmt.Errorf("%s %w", wave[i].FullName(), failure)}
		}
	}
	return verdict
}
