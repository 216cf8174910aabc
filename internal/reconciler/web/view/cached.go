package view

import (
	"context"
	"errors"
	stdsync "sync"
	"time"
)

const (
	readTimeout = time.Minute
	// patience is how long a caller waits for a read before it makes do with the last one.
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
		c.reading = make(chan struct{})
		go c.refresh(read)
	}
	reading := c.reading
	c.mutex.Unlock()
	select {
	case <-reading:
	case <-time.After(patience):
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
