package runner

import (
	"context"
	"os"
	"runtime/debug"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/launch"
)

const memoryPoll = time.Second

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
		for t.memoryOverrun() == "" && parallel.Pause(ctx, memoryPoll) == nil {
			continue
		}
	}()
	run(ctx)
	if t.memoryOverrun() != "" && !t.hasEnded() {
		t.end(launch.Exited, ending{})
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
