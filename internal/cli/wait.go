package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

const (
	maxListedTasks     = 20
	dependencyInterval = 200 * time.Millisecond
)

// tend does the loop's housekeeping once.
func (r *applying) tend(ctx context.Context, applier *apply.Applier, sightings []sync.Sighting) error {
	fleet := r.planner.fleet.Fleet
	if err := r.planner.Tend(ctx, applier, fleet, sightings); err != nil {
		return err
	}
	started, err := r.planner.Unblock(ctx, applier, fleet, r.waiting)
	slices.SortFunc(started, manifest.Key.Compare)
	r.waiting = slices.DeleteFunc(r.waiting, func(key manifest.Key) bool {
		_, found := slices.BinarySearchFunc(started, key, manifest.Key.Compare)
		return found
	})
	r.unblocked = append(r.unblocked, started...)
	return err
}

// waitForTasks holds no lease while it waits, so that a revocation can pass. It starts
// tasks as their dependencies are met, and waits for those too.
func (r *applying) waitForTasks(ctx context.Context) error {
	for _, outcome := range r.result.Outcomes {
		if outcome.Err == nil && outcome.Goal != nil && outcome.Goal.Start {
			r.unblocked = append(r.unblocked, outcome.Key)
		}
	}
	var failures []error
	total, deadline := 0, time.Now().Add(r.options.waitTimeout)
	for more := true; more; {
		keys := r.unblocked
		total, r.unblocked = total+len(keys), nil
		sightings, err := r.planner.Wait(ctx, keys, sync.Waiting{Timeout: time.Until(deadline), Settle: sync.DefaultSettle})
		if err != nil {
			return err
		}
		for i, sighting := range sightings {
			if failure := sighting.Failure(); failure != nil {
				failures = append(failures, fmt.Errorf("%s %w", keys[i], failure))
			}
		}
		if more, err = r.advance(ctx, sightings); err != nil {
			return err
		}
		more = more && time.Now().Before(deadline)
	}
	for _, key := range r.waiting {
		failures = append(failures, fmt.Errorf("%s did not start: its dependencies are not met", key))
	}
	if len(failures) == 0 && total > 0 {
		r.say("Ready or finished: %s.", display.Count(total, "task"))
	}
	if more := len(failures) - maxListedTasks; more > 0 {
		failures = append(failures[:maxListedTasks], fmt.Errorf("and %d more", more))
	}
	return errors.Join(failures...)
}

// advance tends the tasks, and reports whether there is more to wait for.
func (r *applying) advance(ctx context.Context, sightings []sync.Sighting) (more bool, err error) {
	if len(r.waiting) == 0 && !slices.ContainsFunc(sightings, func(sighting sync.Sighting) bool { return sighting.Outcome() != nil }) {
		return false, nil
	}
	// This is asked first, so that a dependency that ends right now is not missed.
	progressing, err := r.planner.Progressing(ctx, r.planner.fleet.Fleet, r.waiting)
	if err != nil {
		return false, err
	}
	err = r.planner.Locked(ctx, r.lock("apply", r.options.lockTimeout), func(applier *apply.Applier) error { return r.tend(ctx, applier, sightings) })
	if err == nil && len(r.unblocked) == 0 && progressing {
		err = parallel.Pause(ctx, dependencyInterval)
	}
	return len(r.unblocked) > 0 || progressing, err
}
