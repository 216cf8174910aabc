package runner

import (
	"os"
	"os/signal"
	"sync"
	"syscall"

	"github.com/axsync/axsync/internal/parallel"
)

// eviction remembers that a cluster's worker is about to go. The runner must outlive that
// warning, since Substrate cannot suspend a task whose main process has ended.
type eviction struct {
	mu     sync.Mutex
	warned bool
	// worker is the first that a status request has named since the warning.
	worker  string
	changed parallel.Broadcast
}

// listen takes each SIGTERM as a warning.
func (e *eviction) listen() {
	warnings := make(chan os.Signal, 1)
	signal.Notify(warnings, syscall.SIGTERM)
	go func() {
		for range warnings {
			e.mu.Lock()
			e.warned, e.worker = true, ""
			e.mu.Unlock()
			e.changed.Send()
		}
	}()
}

// threatens reports whether the task has yet to move. A process cannot tell that it was
// restored elsewhere, so whoever asks names its present worker, if they know it.
func (e *eviction) threatens(worker string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.worker == "" {
		e.worker = worker
	} else if worker != "" && worker != e.worker {
		e.warned = false
	}
	return e.warned
}
