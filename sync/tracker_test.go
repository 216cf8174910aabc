package sync_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

func TestAFrozenCommitCannotSwapADependencyForOneThatIsMet(t *testing.T) {
	l := newLooping(t)
	l.tasks("", "a", "db")
	l.files[manifest.ConfigFile] = aDependsOnDB
	l.start(sweepOften)
	l.sync()
	l.freeze()
	l.files[manifest.ConfigFile] = "tasks: [{match: {name: a}, dependsOn: [db]}]\n"
	l.commit()
	l.await(sync.Applying, "frozen")
	l.afterAnotherPass()
	equal(t, "up", l.actor("a").IsUp(), false)
	l.unfreeze()
	l.eventually("up", func() any { return l.actor("a").IsUp() }, "true")
}

func TestAChainOfDependenciesCostsAFewCallsForEachLink(t *testing.T) {
	const links = 60
	l := newLooping(t)
	l.task("t0", "")
	l.files[manifest.ConfigFile] = "tasks:\n"
	for i := 1; i <= links; i++ {
		l.task(fmt.Sprint("t", i), "")
		l.files[manifest.ConfigFile] += fmt.Sprintf("- {match: {name: t%d}, dependsOn: [t%d]}\n", i, i-1)
	}
	l.start(nil)
	// The watcher reads the tasks that run at its own pace, so only reads of those that wait are counted.
	var last atomic.Int32
	l.proxy.Hook(func(call *testbed.Call) error {
		if get, isGet := call.Request.(*ateapi.GetActorRequest); isGet && get.GetActor().GetName() == fmt.Sprint("t", links-1) {
			last.Add(1)
		}
		if resume, isResume := call.Request.(*ateapi.ResumeActorRequest); isResume && resume.GetActor().GetName() == fmt.Sprint("t", links-1) && last.Load() > 10 {
			t.Errorf("the last dependency was read %d times before it could start", last.Load())
		}
		return call.Forward()
	})
	l.sync()
	equal(t, "the last is up", l.actor(fmt.Sprint("t", links)).IsUp(), true)
}

func TestACheckpointIsTimedFromTheRecord(t *testing.T) {
	l := newLooping(t)
	l.files[manifest.ConfigFile] = "defaults: {checkpoint: 1h}\n"
	l.task("a", "")
	stop := l.start(nil)
	l.sync()
	stop()
	record := l.record("a")
	record.Task.Saved = record.Task.Saved.Add(-time.Hour)
	lease := must(l.target.State.Acquire(t.Context(), "acme", "test"))(t)
	must(0, errors.Join(lease.Write(t.Context(), state.Batch{Put: []*state.Record{record}}), lease.Release(t.Context())))(t)

	l.start(nil)
	l.eventually("a checkpoint was taken", func() any { return l.actor("a").HasSnapshot && l.actor("a").IsUp() }, "true")
}
