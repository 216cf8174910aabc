package runner

import (
	"context"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"syscall"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/launch"
)

func (t *task) memoryOverrun() string {
	return launch.MemoryOverrun(os.DirFS(t.path(launch.LimitsDir)))
}

// withinMemory ends the run once the sandbox has killed any of its processes for the memory
// limit. Otherwise a task could go on, or even succeed, with a part of its work missing.
func (t *task) withinMemory(ctx context.Context, run func(context.Context)) {
	limit := launch.MemoryLimit(os.DirFS(t.path(launch.LimitsDir)))
	if limit == 0 {
		run(ctx)
		return
	}
	debug.SetMemoryLimit(limit * 3 / 4)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		t.awaitMemoryOverrun(ctx)
	}()
	run(ctx)
	if t.memoryOverrun() != "" && !t.hasEnded() {
		t.end(launch.Exited, ending{})
	}
}

// awaitMemoryOverrun also returns when ctx ends. A cgroup's file wakes those who poll it, and
// the embedded runtime, where it writes that file itself, sends SIGCHLD.
func (t *task) awaitMemoryOverrun(ctx context.Context) {
	hints := make(chan os.Signal, 1)
	signal.Notify(hints, syscall.SIGCHLD)
	defer signal.Stop(hints)
	changes := make(chan struct{}, 1)
	if events, err := os.Open(filepath.Join(t.path(launch.LimitsDir), launch.MemoryEventsFile)); err == nil {
		defer events.Close()
		go tellChanges(events, changes)
	}
	for t.memoryOverrun() == "" {
		select {
		case <-hints:
		case <-changes:
		case <-ctx.Done():
			return
		}
	}
}

// tellChanges returns once the file is closed, or at once if it is an ordinary one.
func tellChanges(file *os.File, changes chan<- struct{}) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) (done bool) {
			parallel.Wake(changes)
			return false
		})
	}
}

// blameMemory replaces how a run ended if it passed its limit, and kills what is left of it.
func (t *task) blameMemory(how ending) ending {
	reason := t.memoryOverrun()
	if reason == "" || t.supervisor == nil {
		return how
	}
	t.supervisor.Stop(0)
	return ending{code: killedCode, message: reason}
}
