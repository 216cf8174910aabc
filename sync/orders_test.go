package sync_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

// block does not wait for the lease.
func (w *world) block(host string) sync.Blocked {
	w.t.Helper()
	blocked, err := w.reconciler().Block(w.t.Context(), sync.Lock{Holder: "operator"}, egress.Endpoint{Host: host}, "a test")
	if err != nil && !errors.Is(err, sync.ErrNotRecorded) {
		w.t.Fatalf("%v", err)
	}
	return blocked
}

func TestABlockOutlivesTheStoreAndTheAtespaceThatItWasGivenIn(t *testing.T) {
	w := newWorld(t)
	w.files[manifest.ConfigFile] = keepNothing
	w.gateway("a.example.com", "bad.example.com")
	w.task("a", viaGateway)
	w.apply()
	w.block("bad.example.com")
	equal(t, "the plan after a block", len(w.plan().Steps), 0)
	equal(t, "history", w.revocations(), []string{"a bad.example.com:443"})

	w.atespace, w.request.AllowPrune = "elsewhere", true
	w.apply()
	w.flush()
	w.task("b", viaGateway)
	w.apply()
	equal(t, "reach", slices.Concat(w.reach("a"), w.reach("b")), []string{"a.example.com:443", "a.example.com:443"})
}

func TestOrdersGivenAtOnceAllStand(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	// Every other reply is lost.
	lose := make(chan bool, 1)
	lose <- true
	w.proxy.Hook(func(call *testbed.Call) error {
		err := call.Forward()
		if call.Method == "CreateActorTemplate" {
			isLost := <-lose
			lose <- !isLost
			if isLost {
				return status.Error(codes.Unavailable, "the reply was lost")
			}
		}
		return err
	})
	var operators errgroup.Group
	const count = 9
	for i := range count {
		operators.Go(func() error {
			_, err := w.reconciler().Block(t.Context(), sync.Lock{Holder: fmt.Sprint(i), Timeout: time.Minute}, egress.Endpoint{Host: fmt.Sprintf("h%d.example.com", i)}, "")
			return err
		})
	}
	must(0, operators.Wait())(t)
	orders := must(w.reconciler().StandingOrders(t.Context()))(t)
	equal(t, "blocks and their serial", []int{len(orders.Blocks), orders.Serial}, []int{count, count})
}

func TestAReleaseGivesBackNothingThatWasBlockedMeanwhile(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com", "bad.example.com")
	w.task("a", viaGateway)
	w.apply()
	w.quarantineA()
	// The block cannot be recorded, so the release has only the order to go by.
	must(0, w.locked(func(*apply.Applier) error { w.block("bad.example.com"); return nil }))(t)
	must(0, w.do(lifecycle.Release{Hold: hold.Quarantined}, "a"))(t)
	equal(t, "reach", w.reach("a"), []string{"a.example.com:443"})
}

func TestATaskThatGitMovesOntoAQuarantinedGatewayGoesDownUntilItsRelease(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	w.task("a", "")
	w.apply()
	lock, gateway := sync.Lock{Holder: "operator"}, manifest.Key{Kind: manifest.KindGateway, Atespace: "default", Name: "gw"}
	must(w.reconciler().QuarantineGateway(t.Context(), lock, gateway, ""))(t)
	w.task("a", viaGateway)
	must(w.tryApply())(t)
	equal(t, "status", w.status("a").Ready().Reason, "Quarantined")
	equal(t, "reach", w.reach("a"), nil)

	w.flush()
	must(w.reconciler().ReleaseGateway(t.Context(), lock, gateway))(t)
	w.apply()
	equal(t, "phase", w.status("a").Phase, lifecycle.PhaseRunning)
	equal(t, "reach", w.reach("a"), []string{"a.example.com:443"})
}
