package driver

import "sync"

// sharedSync lets the callers that arrive during one sync share the next. They cannot share the
// one under way, which may have passed their files before they wrote them.
type sharedSync struct {
	do      func() error
	running sync.Mutex

	mu   sync.Mutex
	next func() error
}

// join returns a function that waits for a sync which begins after the call of join.
func (s *sharedSync) join() (wait func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = sync.OnceValue(s.run)
	}
	return s.next
}

func (s *sharedSync) run() error {
	s.running.Lock()
	defer s.running.Unlock()
	s.mu.Lock()
	s.next = nil
	s.mu.Unlock()
	return s.do()
}
