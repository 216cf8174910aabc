package sync_test

import (
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

const keepNothing = "prune: {keep: 0s}\n"

func TestARemovedTaskIsRetiredAndARevertRestoresIt(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	w.apply()
	uid := w.actor("a").UID

	w.remove("a")
	w.wantApply("retire a")
	equal(t, "phase", w.status("a").Phase, lifecycle.PhaseRetired)
	equal(t, "state", w.actor("a").State, substrate.Suspended)
	equal(t, "reach", w.reach("a"), nil)

	w.task("a", viaGateway)
	w.wantApply("restore a")
	equal(t, "the actor, and so its files", w.actor("a").UID, uid)
	equal(t, "phase", w.status("a").Phase, lifecycle.PhaseRunning)
	equal(t, "reach", w.reach("a"), []string{"a.example.com:443"})
}

func TestAFailedDeleteKeepsItsRecordAndIsRetried(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.remove("a")
	w.apply()

	w.files[manifest.ConfigFile] = keepNothing
	w.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "DeleteActor" {
			return status.Error(codes.Internal, "the disk is busy")
		}
		return call.Forward()
	})
	equal(t, "failures", len(must(w.tryApply())(t).Failed()), 1)
	if record := w.record("a"); record == nil || !strings.Contains(record.Task.Error, "the disk is busy") {
		t.Fatalf("record = %+v, want one with the cause", record)
	}

	w.proxy.Hook(nil)
	w.wantApply("delete a")
	equal(t, "actor", w.actor("a"), nil)
	equal(t, "record", w.record("a"), nil)
	equal(t, "templates", must(w.direct.Templates(t.Context(), "default"))(t), nil)
}

func TestThePruneGuard(t *testing.T) {
	w := newWorld(t)
	for i := range 12 {
		w.task("t"+strconv.Itoa(i), "")
	}
	w.apply()
	guarded := func() bool { return len(w.plan().Violations) > 0 }
	for i := range 10 {
		w.remove("t" + strconv.Itoa(i))
	}
	equal(t, "guarded at ten removals", guarded(), false)
	w.remove("t10")
	equal(t, "guarded at eleven", guarded(), true)
	w.request.AllowPrune = true
	equal(t, "guarded although allowed", guarded(), false)
	w.apply()

	w.request.AllowPrune = false
	w.remove("t11")
	w.task("from-the-wrong-directory", "")
	equal(t, "guarded when no task stays", guarded(), true)
}

func TestANameThatAnotherFleetOwnsIsAnErrorAndIsLeftAlone(t *testing.T) {
	w := newWorld(t)
	other := w.world(t, "other", "default")
	other.task("theirs", "command: [theirs]")
	other.apply()

	w.files[manifest.ConfigFile] = keepNothing
	w.task("theirs", "command: [mine]")
	equal(t, "writes", w.writes(func() { w.wantApply() }), nil)
	equal(t, "problems", len(w.plan().Problems), 1)
	w.remove("theirs")
	equal(t, "writes", w.writes(func() { w.wantApply() }), nil)
}

func TestATemplateThatAnyActorUsesIsNotCollected(t *testing.T) {
	w := newWorld(t)
	w.task("a", "command: [v1]")
	w.apply()
	old, borrower := w.actor("a").Template, w.key("borrower")
	borrower.Atespace = "elsewhere"
	must(0, w.byHand().EnsureAtespace(t.Context(), borrower.Atespace))(t)
	must(w.byHand().Create(t.Context(), substrate.Actor{Key: borrower, Template: old}))(t)

	w.task("a", "command: [v2]")
	w.wantApply("restart a")
	if must(w.direct.Template(t.Context(), old))(t) == nil {
		t.Error("a template in use was deleted")
	}
}

func TestAnActorThatSomeoneMadeFromOurTemplateIsNotOurs(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	must(w.byHand().Create(t.Context(), substrate.Actor{Key: w.key("a-copy"), Template: w.actor("a").Template}))(t)
	equal(t, "writes", w.writes(func() { w.wantApply() }), nil)
}

func TestAnEmptiedRedisIsRebuiltWithNoWriteToSubstrate(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	for _, name := range []string{"running", "finished", "retired", "asleep"} {
		w.task(name, viaGateway)
	}
	w.task("held", "suspend: true")
	w.apply()
	w.finish("finished", 0)
	must(w.byHand().Suspend(t.Context(), w.actor("asleep")))(t)
	w.remove("retired")
	w.apply()

	w.flush()
	equal(t, "changes", len(w.plan().Changes), 0)
	equal(t, "writes", w.writes(func() { w.wantApply() }), nil)
	for name, phase := range map[string]lifecycle.Phase{
		"running": lifecycle.PhaseRunning, "finished": lifecycle.PhaseSucceeded, "retired": lifecycle.PhaseRetired, "asleep": lifecycle.PhaseSuspended, "held": lifecycle.PhaseSuspended,
	} {
		equal(t, "the phase of "+name, w.status(name).Phase, phase)
	}

	t.Log("also where no manifest names the atespace any more")
	w.flush()
	w.files = map[string]string{}
	w.wantApply("retire asleep", "retire finished", "retire held", "retire running")
}
