package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// heapFloor is the size that the heap may reach between collections, however little of it is live.
const heapFloor = 64 << 20

// By how many percent the heap may outgrow what is live.
const (
	usualGrowth = 100
	// leanGrowth is for a plan, which makes little garbage once it has read the fleet.
	leanGrowth = 50
	// maxGrowth bounds the overshoot when a new pace is set late.
	maxGrowth = 300
)

var isHeapLean atomic.Bool

// paceCollector keeps the collector from running dozens of times while a fleet is read.
// It sets the pace anew after each collection, unless GOGC does.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	toFloor, least := int(100*heapFloor/max(live[0].Value.Uint64(), 1))-100, usualGrowth
	if isHeapLean.Load() {
		least = leanGrowth
	}
	debug.SetGCPercent(min(max(toFloor, least), maxGrowth))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{})
}
