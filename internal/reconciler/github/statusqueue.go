package github

import (
	"slices"
	"sync"

	"github.com/axsync/axsync/internal/parallel"
)

// maxQueued bounds the statuses that wait while GitHub is away.
const maxQueued = 1000

// statusQueue holds the newest status for each commit and context, until it is settled.
type statusQueue struct {
	mutex   sync.Mutex
	order   []statusKey
	waiting map[statusKey]Status
	// added wakes the sender.
	added chan struct{}
	// emptied is closed while nothing waits.
	emptied chan struct{}
}

func newStatusQueue() *statusQueue {
	queue := &statusQueue{waiting: map[statusKey]Status{}, added: make(chan struct{}, 1), emptied: make(chan struct{})}
	close(queue.emptied)
	return queue
}

// add returns the status that had to make room, if any.
func (q *statusQueue) add(status Status) (dropped Status, overflowed bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.order) == 0 {
		q.emptied = make(chan struct{})
	}
	key := status.key()
	if _, queued := q.waiting[key]; !queued {
		q.order = append(q.order, key)
	}
	q.waiting[key] = status
	if len(q.order) > maxQueued {
		dropped, overflowed = q.waiting[q.order[0]], true
		q.remove(q.order[0])
	}
	parallel.Wake(q.added)
	return dropped, overflowed
}

// next moves the first status to the back, so that one that keeps failing blocks no other.
func (q *statusQueue) next() (statusKey, bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.order) == 0 {
		return statusKey{}, false
	}
	key := q.order[0]
	q.order = append(q.order[1:], key)
	return key, true
}

func (q *statusQueue) newest(key statusKey) (Status, bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	status, queued := q.waiting[key]
	return status, queued
}

// settle removes a status, unless a newer one has taken its place.
func (q *statusQueue) settle(status Status) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if waiting, queued := q.waiting[status.key()]; queued && waiting == status {
		q.remove(status.key())
	}
}

func (q *statusQueue) remove(key statusKey) {
	delete(q.waiting, key)
	q.order = slices.DeleteFunc(q.order, func(other statusKey) bool { return other == key })
	if len(q.order) == 0 {
		close(q.emptied)
	}
}

func (q *statusQueue) progress() (waiting int, emptied <-chan struct{}) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return len(q.order), q.emptied
}
