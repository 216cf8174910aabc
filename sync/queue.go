package sync

import (
	"slices"
	stdsync "sync"

	"github.com/axsync/axsync/internal/parallel"
)

// queue hands items from one worker to another, and never makes the first wait.
type queue[T any] struct {
	// wake is the reader's. It may serve several queues.
	wake  chan struct{}
	mutex stdsync.Mutex
	items []T
}

func (q *queue[T]) add(items ...T) {
	if len(items) == 0 {
		return
	}
	q.mutex.Lock()
	q.items = append(q.items, items...)
	q.mutex.Unlock()
	parallel.Wake(q.wake)
}

func (q *queue[T]) take() (items []T) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	items, q.items = q.items, nil
	return items
}

func (q *queue[T]) has(isWanted func(T) bool) bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return slices.ContainsFunc(q.items, isWanted)
}

func (q *queue[T]) isEmpty() bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return len(q.items) == 0
}

func newSignal() chan struct{} { return make(chan struct{}, 1) }
