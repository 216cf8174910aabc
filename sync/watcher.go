package sync

import (
	"context"
	"slices"
	stdsync "sync"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
)

const (
	// A task is looked at often just after it starts, and calmly after that.
	youngInterval  = 100 * time.Millisecond
	youngAge       = 10 * time.Second
	steadyInterval = time.Second
	// These keep a large fleet from flooding the router: it is looked at more slowly.
	youngPerRound, steadyPerRound = 1000, 50
	// maxQuietTasks is the size of fleet up to which each task's start is logged and followed closely.
	maxQuietTasks = 50
)

// watcher looks at running tasks, since Substrate has no watch and reports no exit.
type watcher struct {
	target Target
	log    *log.Logger
	// news fires when take has something.
	news chan struct{}

	mutex   stdsync.Mutex
	watched map[manifest.Key]*watch
	// Each queue has one interval, so it is in the order of its due times.
	young, steady []*watch
	ended         []Sighting
	settled       []manifest.Key
}

type watch struct {
	key  manifest.Key
	task *manifest.Task
	// started is zero for a task that was found running; added is when the watch began.
	started, added, due time.Time
	settled             bool
}

func newWatcher(target Target, logger *log.Logger) *watcher {
	return &watcher{target: target, log: logger, news: make(chan struct{}, 1), watched: map[manifest.Key]*watch{}}
}

// addStarted watches a task from its start, in place of any earlier watch.
func (w *watcher) addStarted(task *manifest.Task) {
	key := task.Key
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.settled = slices.DeleteFunc(w.settled, func(settled manifest.Key) bool { return settled == key })
	w.watched[key] = &watch{key: key, task: task, started: time.Now(), added: time.Now()}
	w.young = append(w.young, w.watched[key])
}

// addActive watches tasks that were found running, or that a request may wake.
func (w *watcher) addActive(fleet *manifest.Fleet, keys []manifest.Key) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, key := range keys {
		if fleet.Tasks.Get(key) == nil {
			continue
		}
		if w.watched[key] == nil {
			w.watched[key] = &watch{key: key, added: time.Now(), settled: true}
			w.steady = append(w.steady, w.watched[key])
		}
		w.watched[key].task = fleet.Tasks.Get(key)
	}
}

// clear stops watching.
func (w *watcher) clear() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	clear(w.watched)
}

// take returns what happened since the last call: the tasks that need tending, and
// those that were started and are no longer on their way up.
func (w *watcher) take() (ended []Sighting, settled []manifest.Key) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	ended, settled, w.ended, w.settled = w.ended, w.settled, nil, nil
	return ended, settled
}

func (w *watcher) run(ctx context.Context) {
	for parallel.Pause(ctx, youngInterval) == nil {
		due := w.takeDue()
		keys := make([]manifest.Key, len(due))
		for i, watch := range due {
			keys[i] = watch.key
		}
		sightings, err := w.target.LookAt(ctx, keys)
		w.mutex.Lock()
		for i, watch := range due {
			if w.watched[watch.key] != watch {
				continue
			}
			if err != nil || w.stillRuns(watch, sightings[i]) {
				w.requeue(watch)
			} else {
				delete(w.watched, watch.key)
			}
		}
		if len(w.ended)+len(w.settled) > 0 {
			parallel.Wake(w.news)
		}
		w.mutex.Unlock()
	}
}

func (w *watcher) takeDue() []*watch {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var due []*watch
	for queue, limit := range map[*[]*watch]int{&w.young: youngPerRound, &w.steady: steadyPerRound} {
		for taken := 0; taken < limit && len(*queue) > 0 && !(*queue)[0].due.After(time.Now()); *queue = (*queue)[1:] {
			if next := (*queue)[0]; w.watched[next.key] == next {
				due, taken = append(due, next), taken+1
			}
		}
	}
	return due
}

func (w *watcher) requeue(watch *watch) {
	if time.Since(watch.started) < youngAge && (!watch.settled || len(w.watched) <= maxQuietTasks) {
		w.young = append(w.young, watch)
	} else {
		watch.due, w.steady = time.Now().Add(steadyInterval), append(w.steady, watch)
	}
}

func (w *watcher) stillRuns(watch *watch, sighting Sighting) bool {
	actor := sighting.Actor
	if actor == nil {
		w.settled = append(w.settled, watch.key)
		return false
	}
	sighting.checkpointDue = watch.task.Checkpoint > 0 && time.Since(watch.added) >= watch.task.Checkpoint && sighting.Runner != nil
	ended := sighting.Outcome() != nil || actor.IsBroken() || sighting.isIdle(watch.task) || sighting.checkpointDue
	if ended {
		w.ended = append(w.ended, sighting)
	}
	runs, readiness := !ended && (actor.IsUp() || watch.task.IdleSuspend > 0 && !actor.Holds.Any()), sighting.readiness()
	if watch.settled || runs && sighting.isStarting() {
		return runs
	}
	watch.settled, w.settled = true, append(w.settled, watch.key)
	if runs && actor.IsUp() {
		level := log.InfoLevel
		if len(w.watched) > maxQuietTasks {
			level = log.DebugLevel
		}
		w.log.Log(level, "ready", "task", watch.key.FullName(), "reason", readiness.Reason)
	}
	return runs
}
