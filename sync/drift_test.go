package sync_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
)

func TestDriftIsToldFromGitAndHealed(t *testing.T) {
	servers := startServers(t)
	for name, c := range map[string]struct {
		cause func(w *world)
		want  string
	}{
		"policy": {func(w *world) { w.editPolicy("a", "*") }, "update a (drift)"},
		"actor":  {func(w *world) { must(0, w.byHand().Delete(w.t.Context(), w.actor("a")))(w.t) }, "create a (drift)"},
		"template": {func(w *world) {
			must(0, w.byHand().DeleteTemplate(w.t.Context(), w.actor("a").Template))(w.t)
		}, "update a (drift)"},
		"move": {func(w *world) {
			other := substrate.TemplateRef{Atespace: w.atespace, Name: "by-hand"}
			must(0, w.byHand().EnsureTemplate(w.t.Context(), other, w.template("a")))(w.t)
			must(w.byHand().Suspend(w.t.Context(), w.actor("a")))(w.t)
			must(w.byHand().Update(w.t.Context(), w.actor("a"), func(actor *substrate.Actor) error { actor.Template = other; return nil }))(w.t)
			must(w.byHand().Resume(w.t.Context(), w.actor("a")))(w.t)
		}, "restart a (drift)"},
	} {
		t.Run(name, func(t *testing.T) {
			w := servers.world(t, name, name)
			w.gateway("a.example.com")
			w.task("a", viaGateway)
			w.apply()
			template := w.actor("a").Template

			c.cause(w)
			equal(t, "writes of a plan", w.writes(func() { w.plan() }), nil)
			w.wantApply(c.want)
			equal(t, "template", w.actor("a").Template, template)
			equal(t, "name in the template", w.template("a").Spec.Name, "a")
			equal(t, "reach", w.reach("a"), []string{"a.example.com:443"})
			equal(t, "phase", w.status("a").Phase, lifecycle.PhaseRunning)
		})
	}
}

func TestACrashedTaskIsRevertedAndSaysWhatWasLost(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	var reverted atomic.Bool
	crash := func(actor *ateapi.Actor) {
		actor.Status.State, actor.Status.Crash = substrate.Crashed, &ateapi.ActorCrash{Message: "the worker is gone"}
	}
	w.proxy.Hook(func(call *testbed.Call) error {
		err := call.Forward()
		if reverted.CompareAndSwap(false, call.Method == "RevertActor") {
			switch reply := call.Reply.(type) {
			case *ateapi.Actor:
				crash(reply)
			case *ateapi.ListActorsResponse:
				crash(reply.GetActors()[0])
			}
		}
		return err
	})
	w.wantApply("restart a (drift)")
	status := w.status("a")
	equal(t, "phase", status.Phase, lifecycle.PhaseRunning)
	if message := status.Conditions[1].Message; !strings.Contains(message, "the worker is gone") || !strings.Contains(message, "may be lost") {
		t.Errorf("the status says %q", message)
	}
}
