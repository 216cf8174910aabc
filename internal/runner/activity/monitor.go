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
	// restEvery takes its place while the processes do not run at all. CPU time adds up, so
	// the next sample still shows what they did in between.
	restEvery = time.Minute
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
	// last is the latest sample, and pause the time from it to the next, which timer takes.
	last  sample
	pause time.Duration
	timer *time.Timer
	// mayFreeze rules out long pauses, in which a freeze would go unseen.
	mayFreeze bool
}

func wallClock() time.Time { return time.Now().Round(0) }

// NewMonitor watches until ctx ends.
func NewMonitor(ctx context.Context) *Monitor {
	now := wallClock()
	m := &Monitor{active: now, sampled: now, windowStart: now, pause: sampleEvery}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.timer = time.AfterFunc(m.pause, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if ctx.Err() == nil {
			m.observe(wallClock())
		}
	})
	return m
}

// ExpectFreezes is for a sandbox that may be frozen in a snapshot. A thaw counts as activity.
func (m *Monitor) ExpectFreezes() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mayFreeze = true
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
	if m.pause == restEvery {
		m.observe(m.active)
	}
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
	m.takeIn(now, seen, err == nil)
	m.timer.Reset(m.pause)
}

func (m *Monitor) takeIn(now time.Time, seen sample, isWhole bool) {
	gap := now.Sub(m.sampled).Abs()
	wasFrozen := gap > m.pause+time.Second
	// A long connection fits into a rest, and takes hardly any CPU.
	dialed := gap > sampleEvery+time.Second && seen.dials != m.last.dials
	computed := seen.cpu-m.windowCPU > busyCPU
	m.connected = seen.isConnected()
	if !isWhole || wasFrozen || dialed || computed || m.connected {
		m.active = now
	}
	if computed || now.Sub(m.windowStart).Abs() >= window {
		m.windowStart, m.windowCPU = now, seen.cpu
	}
	isStill := seen.cpu == m.last.cpu && seen.dials == m.last.dials && now.Sub(m.active) >= sampleEvery/2
	m.last, m.sampled, m.pause = seen, now, sampleEvery
	if isStill && m.working == 0 && !m.mayFreeze {
		m.pause = restEvery
	}
}
