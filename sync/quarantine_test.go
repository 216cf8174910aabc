package sync_test

import (
	"errors"
	"testing"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

func TestAReleasedTaskThatLeftGitIsNotWokenByAFreeze(t *testing.T) {
	w := newWorld(t)
	w.tasks("", "a", "b")
	w.apply()
	w.quarantineA()
	w.remove("a")
	w.apply()
	w.freeze()
	must(0, w.do(lifecycle.Release{Hold: hold.Quarantined}, "a"))(t)
	must(w.tryApply())(t)
	equal(t, "up", w.actor("a").IsUp(), false)
}

func TestADeleteGivesWayToAQuarantine(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = "prune: {keep: 0s}\n"
	w.tasks("", "a", "b")
	w.apply()
	w.remove("a")
	must(0, w.locked(func(a *apply.Applier) error {
		p := w.plan()
		_, err := w.reconciler().Quarantine(t.Context(), sync.Lock{Holder: "q"}, []manifest.Key{w.key("a")}, "")
		equal(t, "the quarantine went ahead without the lease", errors.Is(err, sync.ErrNotRecorded), true)
		_, err = a.Apply(t.Context(), p, apply.Options{})
		return err
	}))(t)
	equal(t, "the quarantined actor exists", w.actor("a") != nil, true)
}

func TestRecordsKnowTheGatewayThatQuarantineSelectsBy(t *testing.T) {
	t.Run("a running task whose create is not recorded yet", func(t *testing.T) {
		w := newWorld(t)
		w.gateway("a.example.com")
		w.task("a", viaGateway)
		gateway := make(chan string, 1)
		w.proxy.Hook(func(call *testbed.Call) error {
			err := call.Forward()
			if call.Method == "ResumeActor" {
				gateway <- w.record("a").Task.Gateway
			}
			return err
		})
		w.apply()
		equal(t, "gateway", <-gateway, "gw")
	})
	t.Run("a quarantined task after an emptied store", func(t *testing.T) {
		w := newWorld(t)
		w.gateway("a.example.com")
		w.task("a", viaGateway)
		w.apply()
		w.quarantineA()
		w.flush()
		w.apply()
		equal(t, "gateway", w.record("a").Task.Gateway, "gw")
	})
}

func TestAQuarantineEndsWhenItsActorIsGone(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.quarantineA()
	must(w.api.DeleteActor(t.Context(), &ateapi.DeleteActorRequest{Actor: w.ref("a")}))(t)
	must(0, w.do(lifecycle.Release{Hold: hold.Quarantined}, "a"))(t)
	w.apply()
	equal(t, "made again", w.actor("a") != nil, true)
}

func TestAReleaseWakesNoTaskThatAPersonSuspended(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	must(0, w.do(lifecycle.Suspend{}, "a"))(t)
	w.quarantineA()
	must(0, w.do(lifecycle.Release{Hold: hold.Quarantined}, "a"))(t)
	equal(t, "up", w.actor("a").IsUp(), false)
}

func TestALeaselessQuarantineIsNotRegranted(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.gateway("a.example.com")
	w.task("a", viaGateway)
	must(0, w.locked(func(a *apply.Applier) error {
		p := w.plan()
		_, err := w.reconciler().Quarantine(t.Context(), sync.Lock{Holder: "q"}, []manifest.Key{w.key("a")}, "")
		equal(t, "the quarantine went ahead without the lease", errors.Is(err, sync.ErrNotRecorded), true)
		_, err = a.Apply(t.Context(), p, apply.Options{})
		return err
	}))(t)
	equal(t, "reach", w.reach("a"), nil)
}
