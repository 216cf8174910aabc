package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	stdsync "sync"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

const maxListedFailures = 20

// Wait follows the tasks that Apply has started until each is Ready or finished, and returns
// how many they were. It starts tasks as their dependencies are met, and waits for those too.
// It holds the lease only for that, so other writers get their turn.
func (o *Once) Wait(ctx context.Context, timeout time.Duration) (started int, err error) {
	if o.tracker == nil {
		return 0, nil
	}
	deadline := time.Now().Add(timeout)
	var keys []manifest.Key
	var sightings []lifecycle.Sighting
	for isRetrying := true; isRetrying; {
		if keys, sightings, err = o.settle(ctx, deadline); err != nil {
			return 0, err
		}
		if isRetrying, err = o.retry(ctx, keys, deadline); err != nil {
			return 0, err
		}
	}

	var failures []error
	for i, sighting := range sightings {
		if failure := sighting.Failure(); failure != nil {
			failures = append(failures, fmt.Errorf("%s %w", keys[i], failure))
		}
	}
	for _, key := range o.tracker.dependencies.waiting() {
		failures = append(failures, fmt.Errorf("%s did not start: its dependencies are not met", key))
	}
	if more := len(failures) - maxListedFailures; more > 0 {
		failures = append(failures[:maxListedFailures], fmt.Errorf("and %d more", more))
	}
	return len(keys), errors.Join(failures...)
}

// settle returns the tasks that were started, once each is Ready or finished.
func (o *Once) settle(ctx context.Context, deadline time.Time) ([]manifest.Key, []lifecycle.Sighting, error) {
	if err := o.track(ctx, deadline); err != nil {
		return nil, nil, err
	}
	keys := slices.SortedFunc(maps.Keys(o.tracker.started), manifest.Key.Compare)
	sightings, err := o.Target.Wait(ctx, keys, Waiting{Timeout: time.Until(deadline), Settle: cmp.Or(o.Settle, DefaultSettle)})
	if err == nil && slices.ContainsFunc(sightings, func(sighting lifecycle.Sighting) bool { return sighting.Outcome() != nil }) {
		err = o.Locked(ctx, o.Lock, func(writer *apply.Applier) error {
			_, err := o.Tend(ctx, writer, o.fleet, sightings)
			return err
		})
	}
	return keys, sightings, err
}

// retry waits for the first of the tasks' retries, and begins it. It reports whether there was one in time.
func (o *Once) retry(ctx context.Context, keys []manifest.Key, deadline time.Time) (bool, error) {
	records, err := o.State.Lookup(ctx, o.Owner(), keys)
	first, events := deadline, Events{}
	for key, record := range records {
		due := lifecycle.RetryTime(record.Task, record.Task.Holds)
		if !due.IsZero() && due.Before(deadline) {
			first, events[key] = slices.MinFunc([]time.Time{first, due}, time.Time.Compare), lifecycle.Retry{}
		}
	}
	if err != nil || len(events) == 0 || time.Now().After(deadline) {
		return false, err
	}
	if err := parallel.Pause(ctx, max(time.Until(first), waitInterval)); err != nil {
		return false, err
	}
	done, err := o.Command(ctx, o.Lock, events)
	o.tracker.watchRuns(o.fleet, done)
	for key := range events {
		o.tracker.dependencies.moved(key)
	}
	return true, err
}

// track runs the loop's watcher for as long as a waiting task may still be started.
func (o *Once) track(ctx context.Context, deadline time.Time) error {
	t := o.tracker
	var watcher stdsync.WaitGroup
	defer watcher.Wait()
	watching, stop := context.WithDeadline(ctx, deadline)
	defer stop()
	watcher.Go(func() { t.watcher.run(watching) })

	for t.dependencies.any() && (t.isStarting() || t.dependencies.anyInProgress() || t.hasNews()) {
		if !t.hasNews() {
			select {
			case <-watching.Done():
				return ctx.Err()
			case <-t.wake:
			}
		}
		t.takeSettled()
		if !t.hasNews() {
			continue
		}
		if err := o.Locked(ctx, o.Lock, func(writer *apply.Applier) error {
			_, _, err := t.act(ctx, o.Reconciler, writer, nil)
			return errors.Join(err, t.startDependents(ctx, o.Reconciler, writer, o.fleet))
		}); err != nil {
			return err
		}
	}
	return nil
}
