package sync_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

func TestOneReplicaLeadsAndAStandbyTakesOver(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com")
	l.task("a", viaGateway)
	stopLeader := l.start(nil)
	l.sync()

	// Only the standby sweeps, so drift is healed only if it hands over what it finds.
	var roles atomic.Value
	l.start(func(loop *sync.Loop) {
		sweepOften(loop)
		loop.Holder, loop.Leading = "standby", func(leading bool) { roles.Store(leading) }
		report := loop.Report
		loop.Report = func(r sync.Report) {
			if roles.Load() != true {
				t.Errorf("a standby reported %q", r.Message)
			}
			report(r)
		}
	})
	l.eventually("the second replica leads", roles.Load, "false")
	l.editPolicy("a", "*")
	l.awaitFirstGrant()
	l.task("b", "")
	l.sync()

	stopLeader()
	l.task("c", "")
	l.sync()
	var authors []string
	for _, entry := range must(l.target.State.History(t.Context(), "acme", 3))(t) {
		authors = append(authors, entry.By+": "+entry.Summary)
	}
	equal(t, "history", authors, []string{"standby: 1 created", "test: 1 created", "test: 1 updated"})
}

func TestARolloutGivesWayToADrainingWorker(t *testing.T) {
	l := newLooping(t)
	l.tasks("command: [old]", "a", "b", "c", "z")
	l.start(sweepOften)
	l.sync()
	var isDraining atomic.Bool
	sweeps, lastAtMove := make(chan struct{}), make(chan []string, 1)
	firstWave := stdsync.OnceFunc(func() {
		isDraining.Store(true)
		<-sweeps
		<-sweeps // The one before has been handed on by now.
	})
	l.proxy.Hook(func(call *testbed.Call) error {
		suspend, isSuspend := call.Request.(*ateapi.SuspendActorRequest)
		switch {
		case isSuspend && suspend.Actor.Name != "z":
			firstWave()
		case isSuspend && isDraining.Swap(false):
			lastAtMove <- l.commands("c")
		}
		err := call.Forward()
		if list, isList := call.Reply.(*ateapi.ListWorkersResponse); isList && isDraining.Load() {
			list.Workers[0].Status.State = ateapi.WorkerState_WORKER_STATE_DRAINING
			parallel.Wake(sweeps)
		}
		return err
	})
	l.tasks("command: [new]", "a", "b", "c")
	l.commit()
	equal(t, "the last task of the rollout, when z is moved", <-lastAtMove, []string{"old"})
	l.eventually("the rollout", func() any { return l.commands("a", "b", "c") }, "[new new new]")
}

func TestANewLeaderThatCannotFetchDoesNotGoBackToItsOlderCommit(t *testing.T) {
	l := newLooping(t)
	l.task("a", "")
	stopLeader := l.start(nil)
	l.sync()
	cutOff := &failingSource{}
	l.start(func(loop *sync.Loop) { cutOff.Source, loop.Source = loop.Source, cutOff })
	l.eventually("the standby has read", func() any { return cutOff.polls.Load() > 0 }, "true")
	cutOff.fails.Store(true)
	older := l.tip

	l.task("b", "")
	l.sync()
	stopLeader()
	l.tip = older
	l.await(sync.Unavailable, "")
	equal(t, "phase", l.status("b").Phase, lifecycle.PhaseRunning)
}

func TestASweepThatHangsDelaysNoCommit(t *testing.T) {
	l := newLooping(t)
	l.task("a", "")
	l.start(sweepOften)
	l.sync()

	hanging, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	noteHanging := stdsync.OnceFunc(func() { close(hanging) })
	l.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "ListActorTemplates" {
			noteHanging()
			<-release
		}
		return call.Forward()
	})
	<-hanging
	l.task("b", "")
	l.sync()
}

func TestSweepsDeleteWhatIsDue(t *testing.T) {
	l := newLooping(t)
	l.files["axsync.yaml"] = "prune: {keep: 1s}\n"
	l.task("a", "command: [v1]")
	l.task("b", "")
	l.start(sweepOften)
	l.sync()
	l.task("a", "command: [v2]")
	l.remove("b")
	l.sync()
	l.eventually("the templates", func() any { return must(l.direct.Templates(t.Context(), "default"))(t) }, fmt.Sprint([]any{l.actor("a").Template}))
	equal(t, "actor", l.actor("b"), nil)
}

func TestATaskOnADrainingWorkerIsSuspendedAndResumed(t *testing.T) {
	l := newLooping(t)
	l.task("a", "")
	l.start(sweepOften)
	l.sync()
	var moves atomic.Value
	moves.Store("")
	l.proxy.Hook(func(call *testbed.Call) error {
		err := call.Forward()
		if list, isList := call.Reply.(*ateapi.ListWorkersResponse); isList && moves.Load() == "" {
			list.Workers[0].Status.State = ateapi.WorkerState_WORKER_STATE_DRAINING
		}
		if name, isMove := strings.CutSuffix(call.Method, "Actor"); isMove && (name == "Suspend" || name == "Resume") && !strings.HasSuffix(moves.Load().(string), "Resume") {
			// A sweep that was under way may move it again, since this runtime has one worker.
			moves.Store(moves.Load().(string) + name)
		}
		return err
	})
	l.eventually("the calls", moves.Load, "SuspendResume")
}

func TestANewLeaderThatCannotFetchDoesNotUndoACommitThatWasAppliedInPart(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com", "revoked.example.com")
	l.tasks(viaGateway+" command: [old]", "a", "b")
	l.commit()
	l.request.Commit = l.tip
	lead := must(l.target.State.Acquire(t.Context(), "acme#lead", "leader"))(t)
	l.apply()
	cutOff := &failingSource{}
	l.start(func(loop *sync.Loop) { cutOff.Source, loop.Source = loop.Source, cutOff })
	l.eventually("the standby has read", func() any { return cutOff.polls.Load() > 0 }, "true")
	cutOff.fails.Store(true)

	l.gateway("a.example.com")
	l.tasks(viaGateway+" command: [new]", "a", "b")
	l.request.Commit = "newer"
	ctx, stopLeader := context.WithCancel(t.Context())
	l.roll(ctx, func() apply.Verdict { stopLeader(); return apply.Verdict{} })
	must(0, lead.Release(t.Context()))(t)
	l.eventually("the standby has reported", func() any {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		return slices.ContainsFunc(l.reports, func(report sync.Report) bool { return report.Stage != sync.Applying })
	}, "true")
	equal(t, "reach", l.reach("a"), []string{"a.example.com:443"})
}

func TestANewLeaderOnAnInvalidTipEnforcesTheCommitThatItMissed(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com", "revoked.example.com")
	l.task("a", viaGateway)
	stopLeader := l.start(nil)
	l.sync()
	var stoodBy atomic.Bool
	var enforced atomic.Value
	l.start(func(loop *sync.Loop) {
		loop.Interval, loop.Leading = time.Hour, func(bool) { stoodBy.Store(true) }
		loop.Report = func(report sync.Report) {
			if report.Stage == sync.Synced {
				enforced.Store(report.Commit)
			}
		}
	})
	l.eventually("the standby has read", func() any { return stoodBy.Load() }, "true")

	l.gateway("a.example.com")
	l.sync()
	missed := l.tip
	l.files["a.yaml"] += "\t{"
	l.commit()
	stopLeader()
	l.eventually("the standby has applied", func() any { return enforced.Load() != nil }, "true")
	equal(t, "reach", l.reach("a"), []string{"a.example.com:443"})
	equal(t, "commit", enforced.Load(), any(missed))
}

type failingSource struct {
	source.Source
	polls atomic.Int32
	fails atomic.Bool
}

func (s *failingSource) Poll(ctx context.Context) (source.Revision, bool, error) {
	if s.fails.Load() {
		return source.Revision{}, false, errors.New("the network is down")
	}
	defer s.polls.Add(1)
	return s.Source.Poll(ctx)
}
