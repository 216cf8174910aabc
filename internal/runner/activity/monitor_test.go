package activity

import (
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
)

func TestWhatHappensDuringARestCounts(t *testing.T) {
	const wholeRest = sampleEvery + restEvery
	for name, c := range map[string]struct {
		gap         time.Duration
		seen        sample
		idle, pause time.Duration
	}{
		"nothing":               {restEvery, sample{}, wholeRest, restEvery},
		"a little CPU":          {restEvery, sample{cpu: tick}, wholeRest, sampleEvery},
		"work":                  {restEvery, sample{cpu: time.Second}, 0, sampleEvery},
		"a connection":          {restEvery, sample{dials: 1}, 0, sampleEvery},
		"the machine has slept": {time.Hour, sample{}, 0, sampleEvery},
	} {
		t.Run(name, func(t *testing.T) {
			m := afterAQuietSample(false)
			testbed.Equal(t, m.pause, restEvery)
			m.takeIn(m.sampled.Add(c.gap), c.seen, true)
			testbed.Equal(t, []time.Duration{m.sampled.Sub(m.active), m.pause}, []time.Duration{c.idle, c.pause})
		})
	}
}

func TestAShortFreezeIsSeen(t *testing.T) {
	m := afterAQuietSample(true)
	m.takeIn(m.sampled.Add(restEvery/2), sample{}, true)
	testbed.Equal(t, m.active, m.sampled)
}

func afterAQuietSample(mayFreeze bool) *Monitor {
	began := wallClock()
	m := &Monitor{active: began, sampled: began, windowStart: began, pause: sampleEvery, mayFreeze: mayFreeze}
	m.takeIn(began.Add(sampleEvery), sample{}, true)
	return m
}
