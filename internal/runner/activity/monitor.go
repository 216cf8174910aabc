package activity

import (
	"context"
	"sync"
	"time"
)

const (
	// A task that uses more than busyCPU within a window is at work: 1% of a core.
	busyCPU = 100 * time.Millisecond
	window  = 10 * time.Second

	sampleEvery = 5 * time.Second
	// sampleAtMost bounds what frequent polls cost.
	sampleAtMost = 200 * time.Millisecond
)

// Monitor measures for how long a task has been idle. Its times are the wall clock's,
// which goes on while a sandbox is frozen in a snapshot.
type Monitor struct {
	mu                           sync.Mutex
	working                      int
	active, sampled, windowStart time.Time
	windowCPU                    time.Duration
	connected                    bool
}

func wallClock() time.Time { return time.Now().Round(0) }

// NewMonitor watches until ctx ends.
func NewMonitor(ctx context.Context) *Monitor {
	now := wallClock()
	m := &Monitor{active: now, sampled: now, windowStart: now}
	go func() {
		for ticks := time.Tick(sampleEvery); ; {
			select {
			case <-ticks:
				m.Idle()
			case <-ctx.Done():
				return
			}
		}
	}()
	return m
}

// Work counts the task as active until done is called.
func (m *Monitor) Work() (done func()) {
	m.addWork(1)
	return func() { m.addWork(-1) }
}

func (m *Monitor) addWork(n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.working, m.active = m.working+n, wallClock()
}

// Idle is the time for which the task has been seen to do nothing.
func (m *Monitor) Idle() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := wallClock(); now.Sub(m.sampled).Abs() >= sampleAtMost {
		m.observe(now)
	}
	if m.working > 0 {
		return 0
	}
	return max(0, m.sampled.Sub(m.active))
}

// IsConnected reports whether the last sample had a connection to the outside, or the runner is at work for the task.
func (m *Monitor) IsConnected() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.connected || m.working > 0
}

func (m *Monitor) observe(now time.Time) {
	seen, err := takeSample()
	wasFrozen := now.Sub(m.sampled).Abs() > sampleEvery+time.Second
	computed := seen.cpu-m.windowCPU > busyCPU
	m.connected = seen.isConnected()
	if err != nil || wasFrozen || computed || m.connected {
		m.active = now
	}
	if computed || now.Sub(m.windowStart).Abs() >= window {
		m.windowStart, m.windowCPU = now, seen.cpu
	}
	m.sampled = now
}
