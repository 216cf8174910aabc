package parallel

import "sync"

// Broadcast wakes any number of waiters. Its zero value is ready.
type Broadcast struct {
	mutex sync.Mutex
	next  chan struct{}
}

// Next is closed by the next Send. Call it before reading what may change.
func (b *Broadcast) Next() <-chan struct{} {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Send never blocks.
func (b *Broadcast) Send() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}
