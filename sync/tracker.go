package sync

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// tracker follows tasks after a pass, for the loop and for `apply --wait`. It has them
// watched, acts on what the watcher sees, and starts those whose dependencies are met.
type tracker struct {
	watcher *watcher
	log     *log.Logger
	// wake fires when the watcher has seen something.
	wake         chan struct{}
	dependencies dependencies
	timetable    timetable
	rounds       rounds
	// starting has the watch of each task that was started and is still on its way up.
	starting map[manifest.Key]*watch
	// started is nil in a loop, which has no end at which to look at them all.
	started map[manifest.Key]bool
}

func newTracker(target Target, logger *log.Logger, wake chan struct{}) *tracker {
	return &tracker{
		watcher: newWatcher(target, logger, wake), log: logger, wake: wake, starting: map[manifest.Key]*watch{},
		dependencies: newDependencies(), timetable: newTimetable(), rounds: newRounds(),
	}
}

// clear stops following every task.
func (t *tracker) clear() {
	t.watcher.clear()
	t.dependencies, t.timetable, t.rounds = newDependencies(), newTimetable(), newRounds()
	clear(t.starting)
}

// follow takes in a pass. A loop watches every task that runs, and a command only those that it has started.
func (t *tracker) follow(passed passed, isLoop bool) {
	fleet, allowed := passed.request.Fleet, passed.judged.Allowed
	t.watcher.learnTimers(passed.request, allowed.Timers)
	if isLoop {
		t.watchActive(fleet, allowed.Active)
		t.timetable.learn(passed.request, allowed.Alarms)
	} else {
		t.started = map[manifest.Key]bool{}
	}
	for _, outcome := range passed.result.Outcomes {
		task := fleet.Tasks.Get(outcome.Key)
		switch {
		case outcome.Err != nil || task == nil || !outcome.Runs():
		case isLoop && !outcome.Has(lifecycle.OpResume):
			t.watcher.addActive(task, lifecycle.SavedUntil(*outcome.Record.Task, outcome.Actor))
		case isLoop && outcome.Change.Cause != plan.Git:
			t.watcher.addStarted(task) // Healed drift does not make a commit wait.
		default:
			t.watchStart(task)
		}
	}
	t.rounds.learn(passed.request, allowed.Rounds)
	if !passed.request.Partial {
		t.dependencies = newDependencies()
	}
	for _, key := range passed.request.Keys {
		t.dependencies.remove(key)
	}
	for _, key := range allowed.Waiting {
		t.dependencies.add(fleet.Tasks.Get(key))
	}
}

func (t *tracker) watchActive(fleet *manifest.Fleet, active []plan.Active) {
	for _, one := range active {
		if task := fleet.Tasks.Get(one.Key); task != nil {
			t.watcher.addActive(task, one.Saved)
		}
	}
}

func (t *tracker) watchStart(task *manifest.Task) {
	watch := t.watcher.addStarted(task)
	if t.watcher.target.Router != nil {
		t.starting[task.Key] = watch
	}
	if t.started != nil {
		t.started[task.Key] = true
	}
}

func (t *tracker) isStarting() bool { return len(t.starting) > 0 }

// takeSettled takes in the tasks that have become Ready, or no longer run.
func (t *tracker) takeSettled() {
	for _, watch := range t.watcher.settled.take() {
		if t.starting[watch.key] == watch {
			delete(t.starting, watch.key)
		}
		t.dependencies.moved(watch.key)
	}
}

// hasNews reports whether act or startDependents has anything to do.
func (t *tracker) hasNews() bool { return !t.watcher.seen.isEmpty() || t.dependencies.anyDue() }

// act carries out the events that the watcher has seen, and moves tasks off draining workers.
// It returns the tasks that are no longer watched, and the steps that are done.
func (t *tracker) act(ctx context.Context, r *Reconciler, writer *apply.Applier, draining Events) (keys []manifest.Key, done []*plan.Step, err error) {
	events := Events{}
	maps.Copy(events, draining)
	for i, seen := range t.watcher.seen.take() {
		keys = append(keys, seen.Actor.Key)
		if seen.event != nil {
			events[seen.Actor.Key] = seen.event
		}
		if i < maxLoggedLines {
			logEnd(t.log, seen.Sighting)
		}
	}
	done, err = r.Do(ctx, writer, events, "")
	for _, key := range keys {
		t.dependencies.moved(key)
	}
	t.noteEnds(done)
	return keys, done, err
}

// noteEnds takes in the rounds that runs have led or held up.
func (t *tracker) noteEnds(done []*plan.Step) {
	for _, step := range done {
		t.rounds.moved(step.Key)
		if round := lifecycle.RoundOf(step.Record.Task); !round.At.IsZero() {
			t.rounds.led[step.Key] = round
		}
	}
}

// startDependents starts the waiting tasks whose dependencies are met.
func (t *tracker) startDependents(ctx context.Context, r *Reconciler, writer *apply.Applier, fleet *manifest.Fleet) error {
	if err := t.spreadRounds(ctx, r, writer, fleet); err != nil {
		return err
	}
	met, inProgress, err := t.dependencies.check(ctx, r.Target)
	if err != nil {
		return err
	}
	for _, key := range inProgress {
		if task := fleet.Tasks.Get(key); task != nil {
			t.watcher.addActive(task, time.Time{})
		}
	}
	unread := r.addOutputs(ctx, writer, fleet, met)
	done, err := r.Do(ctx, writer, met, "")
	t.watchRuns(fleet, done)
	return errors.Join(unread, err)
}
