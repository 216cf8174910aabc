package sync

import (
	"context"
	stdsync "sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

const (
	// Each feed holds a connection, and a cluster's router has others to serve.
	maxFeeds, maxClusterFeeds = 4096, 256
	// On a cluster a lost worker, a dead runner or a suspend may close no connection. So its
	// runners speak at each beat, and a silence ends the feed as soon as a poll would have come.
	clusterBeat, clusterSilence = 750 * time.Millisecond, 1100 * time.Millisecond
	// These bound the work that one sandbox can cause.
	newsPerSecond, newsBurst = 4, 32
)

// Feeds looks at tasks as a Target does, and keeps the runners' answers open. While a task is
// fed, a look at it costs nothing and each change is told at once. The rest must be polled:
// tasks that do not run, those past the limit, and those whose runner gives no feed.
type Feeds struct {
	target Target
	// news has the tasks whose feed has told something, or has ended.
	news queue[manifest.Key]

	mutex  stdsync.Mutex
	open   map[manifest.Key]*feed
	limits map[manifest.Key]*rate.Limiter
}

type feed struct {
	*substrate.StatusFeed
	beat   time.Duration
	latest lifecycle.Sighting
}

// Feeds must be closed.
func (t Target) Feeds() *Feeds {
	return &Feeds{target: t, news: queue[manifest.Key]{wake: newSignal()}, open: map[manifest.Key]*feed{}, limits: map[manifest.Key]*rate.Limiter{}}
}

// LookAt gives a sighting for each key.
func (f *Feeds) LookAt(ctx context.Context, keys []manifest.Key) ([]lifecycle.Sighting, error) {
	sightings := make([]lifecycle.Sighting, len(keys))
	err := parallel.Each(ctx, len(keys), substrate.RouterConcurrency, func(i int) (err error) {
		sightings[i], _, err = f.look(ctx, keys[i], 0)
		return err
	})
	return sightings, err
}

// Await returns the tasks that have news, as soon as there are any, or none after patience.
func (f *Feeds) Await(ctx context.Context, patience time.Duration) ([]manifest.Key, error) {
	select {
	case <-ctx.Done():
	case <-f.news.wake:
	case <-time.After(patience):
	}
	return f.news.take(), ctx.Err()
}

// look takes a beat for a task whose idleness counts, since that is no change which a runner tells.
func (f *Feeds) look(ctx context.Context, key manifest.Key, beat time.Duration) (_ lifecycle.Sighting, isFed bool, _ error) {
	limit := maxFeeds
	if f.target.IsCluster {
		limit, beat = maxClusterFeeds, clusterBeat
	}
	f.mutex.Lock()
	if known := f.open[key]; known != nil && known.beat == beat {
		defer f.mutex.Unlock()
		return known.latest, true, nil
	}
	f.end(key)
	hasRoom := len(f.open) < limit
	f.mutex.Unlock()

	sighting, statuses, err := f.target.look(ctx, key, substrate.StatusRequest{Follow: hasRoom, Beat: beat})
	if statuses == nil {
		return sighting, false, err
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.end(key)
	f.open[key] = &feed{statuses, beat, sighting}
	if f.limits[key] == nil {
		f.limits[key] = rate.NewLimiter(newsPerSecond, newsBurst)
	}
	go f.read(key, f.open[key], f.limits[key])
	return sighting, true, nil
}

// read passes on no final status. That calls for action, so a new look gets it with the actor as it is then.
func (f *Feeds) read(key manifest.Key, from *feed, limit *rate.Limiter) {
	for limit.Allow() {
		heard := func() bool { return true }
		if f.target.IsCluster {
			heard = time.AfterFunc(clusterSilence, from.Close).Stop
		}
		status, err := from.Next()
		if !heard() || err != nil || status.IsFinal() {
			break
		}
		f.mutex.Lock()
		from.latest.Runner = &status
		f.mutex.Unlock()
		f.news.add(key)
	}
	from.Close()
	time.Sleep(limit.Reserve().Delay())
	f.mutex.Lock()
	if f.open[key] == from {
		delete(f.open, key)
	}
	f.mutex.Unlock()
	f.news.add(key)
}

// end is called with the mutex held.
func (f *Feeds) end(key manifest.Key) {
	if known := f.open[key]; known != nil {
		known.Close()
		delete(f.open, key)
	}
}

// forget makes the next look at a task a new one.
func (f *Feeds) forget(key manifest.Key) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.end(key)
	delete(f.limits, key)
}

// Close ends every feed. A later look opens a new one.
func (f *Feeds) Close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for key := range f.open {
		f.end(key)
	}
	clear(f.limits)
}
