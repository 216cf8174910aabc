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

const (
	// Polls begin at waitInterval, and slow down to longestWaitInterval.
	waitInterval, longestWaitInterval = 25 * time.Millisecond, 500 * time.Millisecond
	// DefaultSettle is how long a task must stay Ready, so that a command that fails at once
	// is not taken for one that runs.
	DefaultSettle = 300 * time.Millisecond
)

// Waiting says how to wait for tasks.
type Waiting struct {
	Timeout, Settle time.Duration
}

// awaited is a task in a call of Wait.
type awaited struct {
	key    manifest.Key
	latest *lifecycle.Sighting
	// settles is zero until the task is Ready, and due is when to look at it with no news.
	settles, due  time.Time
	isFed, isDone bool
}

// Wait returns a sighting for each key, once every task is Ready, finished or down, or the
// time is over.
func (t Target) Wait(ctx context.Context, keys []manifest.Key, how Waiting) ([]lifecycle.Sighting, error) {
	feeds := t.Feeds()
	defer feeds.Close()
	latest, waiting := make([]lifecycle.Sighting, len(keys)), make([]*awaited, len(keys))
	for i, key := range keys {
		waiting[i] = &awaited{key: key, latest: &latest[i]}
	}
	began := time.Now()
	deadline := began.Add(how.Timeout)
	for due := waiting; ; {
		if err := parallel.Each(ctx, len(due), substrate.RouterConcurrency, func(i int) error {
			return due[i].look(ctx, feeds, how.Settle)
		}); err != nil {
			return nil, err
		}
		poll := time.Now().Add(min(waitInterval+time.Since(began)/8, longestWaitInterval))
		for _, task := range due {
			task.schedule(poll, deadline)
		}
		waiting = slices.DeleteFunc(waiting, func(task *awaited) bool { return task.isDone })
		if len(waiting) == 0 || time.Now().After(deadline) {
			return latest, nil
		}
		first := slices.MinFunc(waiting, func(a, b *awaited) int { return a.due.Compare(b.due) })
		news, err := feeds.Await(ctx, time.Until(first.due))
		if err != nil {
			return nil, err
		}
		due = dueAmong(waiting, news)
	}
}

func (a *awaited) look(ctx context.Context, feeds *Feeds, settle time.Duration) (err error) {
	*a.latest, a.isFed, err = feeds.look(ctx, a.key, 0)
	status := a.latest.Status(state.Task{})
	a.isDone = !a.latest.IsStarting()
	if status.IsReady() {
		if a.settles.IsZero() {
			a.settles = time.Now().Add(settle)
		}
		a.isDone = status.Simulated || !time.Now().Before(a.settles)
	}
	if a.isDone {
		feeds.forget(a.key)
	}
	return err
}

func (a *awaited) schedule(poll, deadline time.Time) {
	a.due = deadline
	if !a.isFed && poll.Before(a.due) {
		a.due = poll
	}
	isSettling := !a.settles.IsZero() && !a.latest.IsStarting()
	if isSettling && a.settles.Before(a.due) {
		a.due = a.settles
	}
}

func dueAmong(waiting []*awaited, news []manifest.Key) (due []*awaited) {
	hasNews, now := map[manifest.Key]bool{}, time.Now()
	for _, key := range news {
		hasNews[key] = true
	}
	for _, task := range waiting {
		if hasNews[task.key] || !task.due.After(now) {
			due = append(due, task)
		}
	}
	return due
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
