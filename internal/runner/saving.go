package runner

import (
	"context"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runner/setup"
	"github.com/axsync/axsync/launch"
)

const saveInterval = time.Second

// save puts on the durable volume what only this boot still has: the runner's files that the
// task removed, and what it put in the place of a link.
func (t *task) save() {
	if t.supervisor == nil {
		return
	}
	t.saving.Lock()
	defer t.saving.Unlock()
	t.restoreRecord()
	if job := t.prepared.Load(); job != nil {
		err := job.Rescue()
		if err != nil && !t.rescueFails {
			t.say(t.explain(&setup.StepError{Step: "saving paths outside " + launch.DurableDir, Err: err}))
		}
		t.rescueFails = err != nil
	}
	t.log.Restore()
}

// keepSaving is for a sandbox that may be suspended with no warning. It works at most a
// tenth of the time.
func (t *task) keepSaving(ctx context.Context) {
	for took := time.Duration(0); parallel.Pause(ctx, max(saveInterval, 10*took)) == nil; {
		began := time.Now()
		t.save()
		took = time.Since(began)
	}
}
