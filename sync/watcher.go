package sync

import (
	"maps"
	stdsync "sync"
	"time"

	"github.com/charmbracelet/log"
	"golang.org/x/time/rate"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

const (
	// runnerPatience outlasts a router's passing faults, which look like a dead runner.
	runnerPatience = 10 * time.Second
	// maxQuietTasks is the size of fleet up to which each task's start is logged and followed closely.
	maxQuietTasks = 50
)

// watcher looks at running tasks, since Substrate has no watch and reports no exit. It looks
// at one that is fed when that has news, and polls the others.
type watcher struct {
	target Target
	feeds  *Feeds
	log    *log.Logger
	// added fires for each task that is new to it.
	added chan struct{}
	// seen has the sightings that call for something. Settled has each watch when its task is
	// no longer on its way up, and again when it ends.
	seen    queue[seen]
	settled queue[*watch]

	mutex   stdsync.Mutex
	watched map[manifest.Key]*watch
	// timers has those in force for the tasks whose change of them is deferred.
	timers map[manifest.Key]manifest.Timers
	// A task that is not fed is in one of these. Each list has one interval, so it is in the order of its due times.
	starting, young, steady []*watch
	steadyRate              *rate.Limiter
	asleep                  sleepers
}

// seen is a sighting with its event. That is nil for a crash, which a plan heals.
type seen struct {
	lifecycle.Sighting
	event lifecycle.Event
}

type watch struct {
	key  manifest.Key
	task *manifest.Task
	// started is zero for a task that was found running; saved is as for Sighting.Event.
	started, saved, due time.Time
	// unanswered is since when the router has found no runner.
	unanswered time.Time
	isSettled  bool
	// isFed says that it is in no list. Stirred is when it last had news, and alarm makes some.
	isFed   bool
	stirred time.Time
	alarm   *time.Timer
}

func newWatcher(target Target, logger *log.Logger, wake chan struct{}) *watcher {
	return &watcher{
		target: target, feeds: target.Feeds(), log: logger, added: newSignal(), seen: queue[seen]{wake: wake}, settled: queue[*watch]{wake: wake},
		watched: map[manifest.Key]*watch{}, timers: map[manifest.Key]manifest.Timers{}, steadyRate: rate.NewLimiter(steadyPerSecond, steadyPerSecond/10),
		asleep: sleepers{sizes: map[string]int{}},
	}
}

// addStarted watches a task from its start, in place of any earlier watch.
func (w *watcher) addStarted(task *manifest.Task) *watch {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if earlier := w.watched[task.Key]; earlier != nil {
		w.settled.add(earlier)
		w.feeds.forget(task.Key)
	}
	added := &watch{key: task.Key, task: task, started: time.Now(), saved: time.Now()}
	w.watched[task.Key], w.starting = added, append(w.starting, added)
	parallel.Wake(w.added)
	return added
}

// addActive watches a task that was found running, or that a request may wake. Saved is
// zero if it is not known.
func (w *watcher) addActive(task *manifest.Task, saved time.Time) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	known := w.watched[task.Key]
	if known == nil {
		known = &watch{key: task.Key}
		w.watched[task.Key], w.steady = known, append(w.steady, known)
		parallel.Wake(w.added)
	}
	w.reconsider(task.Key)
	known.task = task
	if saved.After(known.saved) {
		known.saved = saved
	}
}

// learnTimers takes in those that a plan of a request leaves in force.
func (w *watcher) learnTimers(request Request, timers map[manifest.Key]manifest.Timers) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, deferred := range []map[manifest.Key]manifest.Timers{w.timers, timers} {
		for key := range deferred {
			w.reconsider(key)
		}
	}
	if !request.Partial {
		clear(w.timers)
	}
	for _, key := range request.Keys {
		delete(w.timers, key)
	}
	maps.Copy(w.timers, timers)
}

// reconsider has a task's latest sighting judged again, by timers that may have changed.
func (w *watcher) reconsider(key manifest.Key) {
	if known := w.watched[key]; known != nil && known.isFed {
		w.feeds.news.add(key)
	}
}

// inForce returns the task with the timers that count for it.
func (w *watcher) inForce(watch *watch) *manifest.Task {
	if timers, isDeferred := w.timers[watch.key]; isDeferred {
		return withTimers(watch.task, timers)
	}
	return watch.task
}

// withTimers returns a task as it is watched while a change of its timers is deferred.
func withTimers(task *manifest.Task, timers manifest.Timers) *manifest.Task {
	inForce := *task
	inForce.Timers = timers
	return &inForce
}

// clear stops watching.
func (w *watcher) clear() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	clear(w.watched)
	w.feeds.Close()
}

// goesOn passes on what a sighting shows, and reports whether the task is still to be watched.
func (w *watcher) goesOn(watch *watch, sighting lifecycle.Sighting) bool {
	actor := sighting.Actor
	if actor == nil {
		return false
	}
	if !sighting.IsUnanswered() {
		watch.unanswered = time.Time{}
	} else if watch.unanswered.IsZero() {
		watch.unanswered = time.Now()
	}
	sighting.StaysUnanswered = sighting.IsUnanswered() && time.Since(watch.unanswered) >= runnerPatience
	task := w.inForce(watch)
	if event := sighting.Event(task, watch.saved, time.Now()); event != nil || actor.IsBroken() {
		w.seen.add(seen{sighting, event})
		return false
	}
	if !actor.IsUp() {
		// A request may wake it, and it then has all its work stored.
		watch.saved = time.Now()
		if !watch.isSettled || task.IdleSuspend == 0 || actor.Holds.Any() {
			watch.isSettled = true
			w.settled.add(watch)
		}
		return task.IdleSuspend > 0 && !actor.Holds.Any()
	}
	if watch.isSettled || sighting.IsStarting() {
		watch.isSettled = watch.isSettled && !sighting.IsStarting()
		return true
	}
	watch.isSettled = true
	w.settled.add(watch)
	if !watch.started.IsZero() {
		level := log.InfoLevel
		if len(w.watched) > maxQuietTasks {
			level = log.DebugLevel
		}
		w.log.Log(level, "ready", "task", watch.key.FullName(), "reason", sighting.Status(state.Task{}).Ready().Reason)
	}
	return true
}
