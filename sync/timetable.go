package sync

import (
	"context"
	"time"

	"github.com/tidwall/btree"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// timetable has each task's next slot or retry, as plans have found them. Between two alarms
// it costs a look at the first.
type timetable struct {
	byTime *btree.BTreeG[*alarm]
	byTask map[manifest.Key]*alarm
}

type alarm struct {
	lifecycle.Alarm
	key manifest.Key
	// rung counts how often in a row it has gone off with no run to show, and last is when.
	rung int
	last time.Time
}

func newTimetable() timetable {
	isEarlier := func(a, b *alarm) bool { return a.At.Before(b.At) || a.At.Equal(b.At) && a.key.Compare(b.key) < 0 }
	return timetable{btree.NewBTreeGOptions(isEarlier, btree.Options{NoLocks: true}), map[manifest.Key]*alarm{}}
}

// learn replaces the alarms of the tasks that a request has looked at.
func (t *timetable) learn(request Request, alarms map[manifest.Key]lifecycle.Alarm) {
	drop := func(key manifest.Key) {
		if _, stays := alarms[key]; !stays && t.byTask[key] != nil {
			t.byTime.Delete(t.byTask[key])
			delete(t.byTask, key)
		}
	}
	if !request.Partial {
		for key := range t.byTask {
			drop(key)
		}
	}
	for _, key := range request.Keys {
		drop(key)
	}
	for key, next := range alarms {
		t.set(key, next)
	}
}

func (t *timetable) set(key manifest.Key, next lifecycle.Alarm) {
	entry := &alarm{Alarm: next, key: key}
	if known := t.byTask[key]; known != nil {
		t.byTime.Delete(known)
		// The run did not begin, and trying again at once would leave no time for anything else.
		if !next.At.After(known.last) {
			entry.rung, entry.last, entry.At = known.rung, known.last, known.last.Add(delayAfter(known.rung))
		}
	}
	t.byTask[key] = entry
	t.byTime.Set(entry)
}

func (t *timetable) isDue(now time.Time) bool {
	first, exists := t.byTime.Min()
	return exists && !first.At.After(now)
}

// take returns the events that are due. Their tasks must be planned again, for their next alarms.
func (t *timetable) take(now time.Time) Events {
	events := Events{}
	for t.isDue(now) {
		first, _ := t.byTime.PopMin()
		first.rung, first.last, events[first.key] = first.rung+1, now, first.Event
	}
	return events
}

// ringAlarms begins the runs that are due. It returns the tasks to plan again, and the steps
// by which it found earlier runs finished.
func (t *tracker) ringAlarms(ctx context.Context, r *Reconciler, writer *apply.Applier, fleet *manifest.Fleet) (keys []manifest.Key, ended []*plan.Step, err error) {
	events := t.timetable.take(r.now())
	keys = events.keys()
	// A run that has just ended must not be listed as replaced.
	sightings, err := r.LookAt(ctx, t.watcher.among(keys))
	if err == nil {
		ended, err = r.Tend(ctx, writer, &manifest.Fleet{}, sightings)
	}
	if err != nil {
		return keys, ended, err
	}
	begun, err := r.Do(ctx, writer, events, "")
	for _, step := range begun {
		delete(t.timetable.byTask, step.Key)
	}
	t.watchRuns(fleet, begun)
	return keys, ended, err
}

// watchRuns follows the tasks that events have started.
func (t *tracker) watchRuns(fleet *manifest.Fleet, steps []*plan.Step) {
	for i, step := range steps {
		task := fleet.Tasks.Get(step.Key)
		if task == nil || !step.Runs() {
			continue
		}
		occasion := step.Record.Task.Occasion
		if occasion.IsOfCommit() || t.started != nil {
			t.watchStart(task)
			continue
		}
		// No commit waits for this run.
		t.watcher.addStarted(task)
		if i < maxLoggedLines {
			t.log.Info("started", "task", step.FullName(), "run", occasion.Number, "cause", occasion.Cause)
		}
	}
}

// among returns those of the keys that are watched.
func (w *watcher) among(keys []manifest.Key) (watched []manifest.Key) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, key := range keys {
		if w.watched[key] != nil {
			watched = append(watched, key)
		}
	}
	return watched
}

func (t Target) now() time.Time {
	if t.Clock == nil {
		return time.Now()
	}
	return t.Clock()
}
