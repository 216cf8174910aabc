package view

import (
	"context"
	"errors"
	stdsync "sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	readTimeout = time.Minute
	// patience is how long a read may take before callers make do with the last one.
	patience = 3 * time.Second
	// restFactor makes a costly read rare: reading takes a fifth of the time at most.
	restFactor = 4
	maxRest    = 30 * time.Second
)

var errSlow = errors.New("the target has not answered yet")

// cached shares one read among all who ask.
type cached[T any] struct {
	mutex stdsync.Mutex
	value T
	err   error
	began time.Time
	ended time.Time
	took  time.Duration
	// reading is closed when the read under way ends, and nil when there is none.
	reading chan struct{}
}

// get returns the last good value, with the error of the last read.
func (c *cached[T]) get(maxAge time.Duration, read func(context.Context) (T, error)) (T, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.reading == nil && time.Since(c.ended) < max(maxAge, min(restFactor*c.took, maxRest)) {
		return c.value, c.err
	}
	if c.reading == nil {
		c.reading, c.began = make(chan struct{}), time.Now()
		go c.refresh(read)
	}
	reading, wait := c.reading, patience-time.Since(c.began)
	c.mutex.Unlock()
	select {
	case <-reading:
	case <-time.After(wait):
	}
	c.mutex.Lock()
	if c.reading == reading && c.err == nil {
		return c.value, errSlow
	}
	return c.value, c.err
}

func (c *cached[T]) refresh(read func(context.Context) (T, error)) {
	// The read belongs to no caller, so one who leaves does not spoil it for the rest.
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	started := time.Now()
	value, err := read(ctx)

	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.err = err; err == nil {
		c.value = value
	}
	c.ended, c.took = time.Now(), time.Since(started)
	close(c.reading)
	c.reading = nil
}

const (
	keysKept       = 64
	readsPerSecond = 10
)

// keyed is a cached for each recent key, with one limit on the rate of all their reads.
type keyed[K comparable, T any] struct {
	limiter *rate.Limiter
	mutex   stdsync.Mutex
	byKey   *simplelru.LRU[K, *cached[T]]
}

func newKeyed[K comparable, T any]() *keyed[K, T] {
	byKey, _ := simplelru.NewLRU[K, *cached[T]](keysKept, nil) // Only a size of zero fails.
	return &keyed[K, T]{limiter: rate.NewLimiter(readsPerSecond, readsPerSecond), byKey: byKey}
}

// get gives read the key's last good value.
func (k *keyed[K, T]) get(key K, maxAge time.Duration, read func(context.Context, T) (T, error)) (T, error) {
	k.mutex.Lock()
	entry, found := k.byKey.Get(key)
	if !found {
		entry = &cached[T]{}
		k.byKey.Add(key, entry)
	}
	k.mutex.Unlock()
	return entry.get(maxAge, func(ctx context.Context) (T, error) {
		last := entry.value // Only the one read under way writes it.
		if err := k.limiter.Wait(ctx); err != nil {
			return last, err
		}
		return read(ctx, last)
	})
}
