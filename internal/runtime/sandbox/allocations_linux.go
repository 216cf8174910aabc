package sandbox

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// allocations counts the bytes that the kernel has handed out since its boot, to anyone. One cheap
// reading so spares every watch on a quiet machine its look at each process, and even its wake.
type allocations struct {
	mu sync.Mutex
	// waiting has a goroutine for each of its keys, which reads the count at that interval.
	waiting map[time.Duration][]allocationWait
}

type allocationWait struct {
	count   int64
	reached chan int64
	done    <-chan struct{}
}

var machineAllocations = allocations{waiting: map[time.Duration][]allocationWait{}}

// reach gives the count at most pause after it has come to the one that is asked for, unless done is closed first.
func (a *allocations) reach(count int64, pause time.Duration, done <-chan struct{}) <-chan int64 {
	// Few intervals let many watches share each.
	interval := longestPause
	for interval > pause && interval > shortestPause {
		interval = max(interval*3/4, shortestPause)
	}
	wait := allocationWait{count, make(chan int64, 1), done}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.waiting[interval] == nil {
		go a.readEvery(interval)
	}
	a.waiting[interval] = append(a.waiting[interval], wait)
	return wait.reached
}

func (a *allocations) readEvery(interval time.Duration) {
	for {
		time.Sleep(interval)
		if !a.tell(interval, allocatedBytes()) {
			return
		}
	}
}

// tell reports whether anyone still waits at that interval.
func (a *allocations) tell(interval time.Duration, count int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiting[interval] = slices.DeleteFunc(a.waiting[interval], func(wait allocationWait) bool {
		if count == 0 || count >= wait.count {
			wait.reached <- count
			return true
		}
		select {
		case <-wait.done:
			return true
		default:
			return false
		}
	})
	if len(a.waiting[interval]) == 0 {
		delete(a.waiting, interval)
	}
	return a.waiting[interval] != nil
}

// allocatedBytes is 0 where the kernel does not count.
func allocatedBytes() (bytes int64) {
	text, _ := os.ReadFile("/proc/vmstat")
	for line := range strings.Lines(string(text)) {
		if zone, isCount := strings.CutPrefix(line, "pgalloc_"); isCount {
			_, number, _ := strings.Cut(strings.TrimSpace(zone), " ")
			pages, _ := strconv.ParseInt(number, 10, 64)
			bytes += pages * int64(os.Getpagesize())
		}
	}
	return bytes
}
