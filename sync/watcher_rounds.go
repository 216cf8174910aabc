package sync

import (
	"context"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/substrate"
)

const (
	// Rounds follow each other closely after a start, and then slow down to youngInterval.
	firstInterval = 2 * time.Millisecond
	youngInterval = 100 * time.Millisecond
	youngAge      = 10 * time.Second
	// steadyInterval is how often a task that is not fed is looked at after that.
	steadyInterval = time.Second
	// These keep a large fleet from flooding the router: it is looked at more slowly.
	maxPerRound, steadyPerSecond = 1000, 500
)

// look is one task's part in a round.
type look struct {
	watch    *watch
	beat     time.Duration
	sighting lifecycle.Sighting
	isFed    bool
}

func (w *watcher) run(ctx context.Context) {
	defer w.feeds.Close()
	for interval := youngInterval; ; interval = min(2*interval, youngInterval) {
		select {
		case <-ctx.Done():
			return
		case <-w.added:
			interval = firstInterval / 2
		case <-w.feeds.news.wake:
		case <-w.nextPoll(interval):
		}
		w.round(ctx)
	}
}

// nextPoll never fires while every task is fed.
func (w *watcher) nextPoll(interval time.Duration) <-chan time.Time {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var dues []time.Time
	for _, list := range [][]*watch{w.starting, w.young, w.steady} {
		if len(list) > 0 {
			dues = append(dues, list[0].due)
		}
	}
	if len(w.asleep.watches) > 0 {
		dues = append(dues, w.asleep.due)
	}
	if len(dues) == 0 {
		return nil
	}
	return time.After(max(interval, time.Until(slices.MinFunc(dues, time.Time.Compare))))
}

func (w *watcher) round(ctx context.Context) {
	due := append(w.takeDue(), w.listAsleep(ctx)...)
	err := parallel.Each(ctx, len(due), substrate.RouterConcurrency, func(i int) (err error) {
		if due[i].sighting.Actor == nil {
			due[i].sighting, due[i].isFed, err = w.feeds.look(ctx, due[i].watch.key, due[i].beat)
		}
		return err
	})
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, look := range due {
		switch watch := look.watch; {
		case w.watched[watch.key] != watch:
			w.feeds.forget(watch.key)
		case err == nil && !w.goesOn(watch, look.sighting):
			delete(w.watched, watch.key)
			w.feeds.forget(watch.key)
			w.settled.add(watch)
		case err == nil && look.isFed && look.beat == w.beatOf(watch):
			w.leaveToFeed(watch)
		case err == nil && isAsleep(look.sighting.Actor):
			w.asleep.watches = append(w.asleep.watches, watch)
		default:
			w.requeue(watch)
		}
	}
}

// beatOf is zero unless a timer of the task goes by what its processes do.
func (w *watcher) beatOf(watch *watch) time.Duration {
	const looksPerTimer = 30
	switch idle := w.inForce(watch).IdleSuspend; {
	case w.target.DefaultCheckpoint > 0:
		return steadyInterval
	case idle > 0:
		return min(max(idle/looksPerTimer, steadyInterval), time.Minute)
	}
	return 0
}

func (w *watcher) takeDue() (due []look) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	now := time.Now()
	take := func(watch *watch) { due = append(due, look{watch: watch, beat: w.beatOf(watch)}) }
	for _, key := range w.feeds.news.take() {
		if next := w.watched[key]; next != nil && next.isFed {
			next.isFed, next.stirred = false, now
			take(next)
		}
	}
	for _, list := range []*[]*watch{&w.starting, &w.young, &w.steady} {
		for taken := 0; len(*list) > 0 && taken < maxPerRound && !(*list)[0].due.After(now); *list = (*list)[1:] {
			next := (*list)[0]
			if w.watched[next.key] != next {
				continue
			}
			if list == &w.steady && !w.steadyRate.AllowN(now, 1) {
				break
			}
			take(next)
			taken++
		}
	}
	return due
}

// leaveToFeed sets an alarm for the one event that the clock alone brings.
func (w *watcher) leaveToFeed(watch *watch) {
	watch.isFed = true
	if watch.alarm != nil {
		watch.alarm.Stop()
	}
	key, checkpoint := watch.key, w.inForce(watch).Checkpoint
	if checkpoint > 0 && !watch.saved.IsZero() {
		watch.alarm = time.AfterFunc(time.Until(watch.saved.Add(checkpoint)), func() { w.feeds.news.add(key) })
	}
}

func (w *watcher) requeue(watch *watch) {
	const fresh = 200 * time.Millisecond
	age := time.Since(watch.started)
	isYoung := age < youngAge && (!watch.isSettled || len(w.watched) <= maxQuietTasks)
	// A feed ends a moment before the actor shows why.
	isStirred := time.Since(watch.stirred) < steadyInterval/2
	switch {
	case age < fresh && !watch.isSettled:
		w.starting = append(w.starting, watch)
	case isYoung || isStirred:
		watch.due, w.young = time.Now().Add(youngInterval/2), append(w.young, watch)
	default:
		watch.due, w.steady = time.Now().Add(steadyInterval), append(w.steady, watch)
	}
}
