package sync

import (
	"context"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// listedPerRead is how many actors in a list cost as much as one that is read alone.
const listedPerRead = 10

// sleepers are the suspended tasks that a request may wake. No runner speaks for them, so
// they are polled, all together. Only the watcher's own goroutine uses them.
type sleepers struct {
	watches []*watch
	due     time.Time
	// sizes has the number of actors that each atespace last listed.
	sizes map[string]int
}

func isAsleep(actor *substrate.Actor) bool { return actor.State == substrate.Suspended }

// listAsleep returns the sleepers when they are due. Those that a list shows still asleep
// have their sighting.
func (w *watcher) listAsleep(ctx context.Context) (due []look) {
	s := &w.asleep
	if len(s.watches) == 0 || time.Now().Before(s.due) {
		return nil
	}
	counts := map[string]int{}
	w.mutex.Lock()
	for _, watch := range s.watches {
		if w.watched[watch.key] == watch {
			due = append(due, look{watch: watch, beat: w.beatOf(watch)})
			counts[watch.key.Atespace]++
		}
	}
	w.mutex.Unlock()

	listed, reads := map[manifest.Key]*substrate.Actor{}, 0
	for atespace, count := range counts {
		if count < listedPerRead || count*listedPerRead < s.sizes[atespace] {
			reads += count
			continue
		}
		actors, _ := w.target.Substrate.Actors(ctx, atespace) // What is not listed is read alone.
		s.sizes[atespace] = len(actors)
		reads += max(count, len(actors)) / listedPerRead
		for _, actor := range actors {
			listed[actor.Key] = actor
		}
	}
	for i := range due {
		if actor := listed[due[i].watch.key]; actor != nil && isAsleep(actor) {
			due[i].sighting.Actor = actor
		}
	}
	s.watches, s.due = nil, time.Now().Add(max(steadyInterval, time.Duration(reads)*time.Second/steadyPerSecond))
	return due
}
