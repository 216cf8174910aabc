package sync_test

import (
	"context"
	"encoding/json"
	"fmt"
	stdsync "sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

func TestARejectedCommitDuringARolloutUndoesNoRevocation(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com", "revoked.example.com")
	l.tasks(viaGateway+" command: [old]", "a", "b")
	l.start(func(loop *sync.Loop) { sweepOften(loop); loop.Interval = time.Millisecond })
	l.sync()
	reached, goOn := make(chan struct{}), make(chan struct{})
	var once stdsync.Once
	l.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "ResumeActor" {
			once.Do(func() { close(reached); <-goOn })
		}
		return call.Forward()
	})
	l.gateway("a.example.com")
	l.tasks(viaGateway+" command: [new]", "a", "b")
	l.commit()
	<-reached
	l.files[manifest.ConfigFile] = "fleet: renamed\n"
	l.commit()
	close(goOn)
	l.await(sync.Invalid, "")
	l.afterAnotherPass()
	l.eventually("the commands", func() any { return l.commands("a", "b") }, "[new new]")
	equal(t, "reach", l.reach("a"), []string{"a.example.com:443"})
}

func TestAnInterruptedRolloutStillGoesBack(t *testing.T) {
	for _, names := range [][]string{{"a", "b"}, {"a", "b", "c"}} {
		t.Run(fmt.Sprint(len(names)), func(t *testing.T) {
			w := newWorld(t)
			w.tasks("command: [old]", names...)
			w.apply()
			want := w.commands(names...)
			w.tasks("command: [broken]", names...)
			ctx, cancel := context.WithCancel(t.Context())
			w.roll(ctx, func() apply.Verdict { cancel(); return apply.Verdict{} })
			w.roll(t.Context(), notReady)
			equal(t, "commands", w.commands(names...), want)
		})
	}
}

func TestAFailedWayBackIsTriedAgain(t *testing.T) {
	w := newWorld(t)
	w.tasks("command: [old]", "a", "b", "c")
	w.apply()
	w.tasks("command: [broken]", "a", "b", "c")
	w.roll(t.Context(), func() apply.Verdict { w.failCalls("SuspendActor", "", codes.Internal); return notReady() })
	w.proxy.Hook(nil)
	w.roll(t.Context(), notReady)
	equal(t, "commands", w.commands("a", "b", "c"), []string{"old", "old", "old"})
}

func TestAnUnrelatedFailureBlocksNoRollout(t *testing.T) {
	w := newWorld(t)
	w.tasks("command: [old]", "a", "b")
	w.apply()
	w.task("toobig", "")
	w.failCalls("ResumeActor", "toobig", codes.ResourceExhausted)
	must(w.tryApply())(t)
	w.tasks("command: [new]", "a", "b")
	for range 3 {
		must(w.tryApply())(t)
	}
	equal(t, "commands", w.commands("a", "b"), []string{"new", "new"})
}

func TestAHaltedRolloutStillCutsConnections(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = "egress: {cutOpenConnections: true}\n"
	w.gateway("a.example.com", "revoked.example.com")
	w.tasks(viaGateway+" command: [old]", "a", "b")
	w.apply()
	w.gateway("a.example.com")
	w.tasks(viaGateway+" command: [broken]", "a", "b")
	w.roll(t.Context(), notReady)
	w.roll(t.Context(), notReady)
	equal(t, "b was suspended once", w.actor("b").HasSnapshot, true)
}

func TestAFailedCallDoesNotSkipTheCanary(t *testing.T) {
	w := newWorld(t)
	w.tasks("command: [old]", "a", "b")
	w.apply()
	w.tasks("command: [broken]", "a", "b")
	w.failCalls("ResumeActor", "", codes.Internal)
	w.roll(t.Context(), func() apply.Verdict { return apply.Verdict{} })
	w.proxy.Hook(nil)
	w.roll(t.Context(), notReady)
	equal(t, "commands", w.commands("a", "b"), []string{"old", "old"})
}

func TestWavesGrowFromOneTask(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = "rollout: {growth: 3, maxWave: 5}\ntasks: [{match: {name: a}, matrix: {count: 12}}]\n"
	w.task("a", "command: [old]")
	w.apply()
	w.task("a", "command: [new]")
	var sizes []int
	must(0, w.locked(func(a *apply.Applier) error {
		_, err := a.Apply(t.Context(), w.plan(), apply.Options{Verify: func(_ context.Context, wave []manifest.Key) apply.Verdict {
			sizes = append(sizes, len(wave))
			return apply.Verdict{Ready: true}
		}})
		return err
	}))(t)
	equal(t, "waves", sizes, []int{1, 3, 5, 3})
	w.wantApply()
}

func TestConnectionsAreCutOnlyOnceTheNewPolicyIsWritten(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = "egress: {cutOpenConnections: true}\n"
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	w.apply()
	w.gateway("a.example.com", "b.example.com")
	equal(t, "writes of a grant", w.writes(func() { w.apply() }), []string{"UpdateActorEgressPolicy"})
	w.gateway("b.example.com")
	equal(t, "writes of a revocation", w.writes(func() { w.apply() }),
		[]string{"UpdateActorEgressPolicy", "UpdateActor", "SuspendActor", "UpdateActor", "ResumeActor"})
}

func TestATaskThatIsSuspendedDuringARolloutDoesNotBlockIt(t *testing.T) {
	for name, suspended := range map[string]string{"it was moved": "a", "it was not reached": "c"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.tasks("command: [old]", "a", "b", "c")
			w.apply()
			w.tasks("command: [new]", "a", "b", "c")
			w.roll(t.Context(), func() apply.Verdict { return apply.Verdict{} })
			must(0, w.locked(func(applier *apply.Applier) error {
				_, err := w.reconciler().Do(t.Context(), applier, sync.Events{w.key(suspended): lifecycle.Idle{}}, "")
				return err
			}))(t)
			w.apply()
			equal(t, "commands", w.commands("a", "b", "c"), []string{"new", "new", "new"})
			equal(t, "phase", w.status(suspended).Phase, lifecycle.PhaseSuspended)
		})
	}
}

func TestATaskThatFailsUnderItsOldSpecHaltsNoRolloutAndDoesNotRunAgain(t *testing.T) {
	w := newWorld(t)
	w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: f, content: old}]")
	w.tasks("workspaces: [{name: ws}]", "a", "b", "c")
	w.apply()
	w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: f, content: new}]")
	w.roll(t.Context(), func() apply.Verdict { return apply.Verdict{} })
	w.finish("c", 1)
	result := must(w.tryApply())(t)
	equal(t, "phase", w.status("c").Phase, lifecycle.PhaseFailed)
	equal(t, "failures", len(result.Failed()), 0)
}

func TestALateSweepDoesNotDeleteTheWayBackOfARollout(t *testing.T) {
	l := newLooping(t)
	l.tasks("command: [old]", "a", "b")
	l.start(nil)
	l.sync()
	wayBack := l.actor("a").Template
	l.failCalls("ResumeActor", "", codes.Internal)
	l.tasks("command: [new]", "a", "b")
	l.commit()
	l.await(sync.Incomplete, "injected")

	// A standby may have seen the template unused before the task came to use it.
	unused := must(json.Marshal(map[string][]substrate.TemplateRef{"unused": {wayBack}}))(t)
	must(0, l.target.State.Post(t.Context(), "acme", string(unused)))(t)
	l.afterAnotherPass()
	if must(l.direct.Template(t.Context(), wayBack))(t) == nil {
		t.Error("the template was deleted")
	}
}

func TestAHaltedRolloutIsTriedAgainOnlyWhenItsTasksChange(t *testing.T) {
	w := newWorld(t)
	w.tasks("command: [old]", "a", "b")
	w.apply()
	w.tasks("command: [broken]", "a", "b")
	w.request.Commit = "broken"
	w.roll(t.Context(), notReady)
	w.request.Commit = "readme"
	equal(t, "restarts", w.calls(method("SuspendActor"), func() { must(w.tryApply())(t) }), nil)
	w.tasks("command: [mended]", "a", "b")
	w.wantApply("restart a", "restart b")
}
