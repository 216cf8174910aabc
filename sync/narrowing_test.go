package sync_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

// switchedStore is a store that can be taken away.
type switchedStore struct {
	state.Store
	isAway atomic.Bool
}

var errAway = errors.New("the store is away")

func (w *world) switchStore() *switchedStore {
	store := &switchedStore{Store: w.target.State}
	w.target.State = store
	return store
}

func (s *switchedStore) current() state.Store {
	if s.isAway.Load() {
		return state.Unavailable{Err: errAway}
	}
	return s.Store
}

func (s *switchedStore) Head(ctx context.Context, owner state.Owner) (state.Head, error) {
	return s.current().Head(ctx, owner)
}

func (s *switchedStore) Records(ctx context.Context, owner state.Owner) (map[manifest.Key]*state.Record, error) {
	return s.current().Records(ctx, owner)
}

func (s *switchedStore) Lookup(ctx context.Context, owner state.Owner, keys []manifest.Key) (map[manifest.Key]*state.Record, error) {
	return s.current().Lookup(ctx, owner, keys)
}

func (s *switchedStore) Acquire(ctx context.Context, owner state.Owner, holder string) (state.Lease, error) {
	return s.current().Acquire(ctx, owner, holder)
}

// awaitNarrowing returns once a loop has read the tip, and done its revocations.
func (l *looping) awaitNarrowing(loop *sync.Loop) {
	l.test.Helper()
	must(0, loop.AwaitRevocations(l.test.Context(), time.Now()))(l.t)
}

// pauseAt stops the first call that accept takes, until goOn is called.
func (w *world) pauseAt(t *testing.T, accept func(*testbed.Call) bool) (reached <-chan struct{}, goOn func()) {
	arrived, released := make(chan struct{}), make(chan struct{})
	var isTaken atomic.Bool
	w.proxy.Hook(func(call *testbed.Call) error {
		if accept(call) && isTaken.CompareAndSwap(false, true) {
			close(arrived)
			<-released
		}
		return call.Forward()
	})
	goOn = stdsync.OnceFunc(func() { close(released) })
	t.Cleanup(goOn)
	return arrived, goOn
}

func method(name string) func(*testbed.Call) bool {
	return func(call *testbed.Call) bool { return call.Method == name }
}

// revocations lists what the history says was taken from tasks, oldest first.
func (w *world) revocations() (revoked []string) {
	for _, entry := range slices.Backward(must(w.target.State.History(w.t.Context(), state.Owner(w.name), 100))(w.t)) {
		for _, change := range entry.Changes {
			if change.Kind == manifest.KindTask && len(change.Revoked) > 0 {
				revoked = append(revoked, change.Name+" "+strings.Join(change.Revoked, " "))
			}
		}
	}
	return revoked
}

// withTwoHosts starts a loop on task a, which can reach a.example.com and revoked.example.com.
func withTwoHosts(t *testing.T, configure func(*looping, *sync.Loop)) (l *looping, stop func()) {
	l = newLooping(t)
	l.gateway("a.example.com", "revoked.example.com")
	l.task("a", viaGateway)
	l.commit()
	stop = l.start(func(loop *sync.Loop) {
		if configure != nil {
			configure(l, loop)
		}
	})
	l.await(sync.Synced, "")
	return l, stop
}

func (l *looping) revoke() {
	l.test.Helper()
	l.gateway("a.example.com")
	l.commit()
	l.awaitFirstGrant()
}

func TestARevocationDoesNotWaitForARestartAndIsRecordedAfterwards(t *testing.T) {
	l, _ := withTwoHosts(t, nil)
	reached, goOn := l.pauseAt(t, method("SuspendActor"))
	l.gateway("a.example.com", "revoked.example.com", "passing.example.com")
	l.task("a", viaGateway+"command: [v2]")
	l.commit()
	<-reached
	l.revoke()

	t.Log("the restart, which was planned before, gives nothing back")
	l.proxy.Hook(func(call *testbed.Call) error {
		if update, isUpdate := call.Request.(*ateapi.UpdateActorEgressPolicyRequest); isUpdate && len(ateapi.PolicyOf(update.GetEgressPolicy().GetRules())) > 1 {
			t.Errorf("it wrote %v", update)
		}
		return call.Forward()
	})
	goOn()
	l.await(sync.Synced, "in sync")
	equal(t, "history", slices.ContainsFunc(l.revocations(), func(line string) bool { return strings.Contains(line, "revoked.example.com") }), true)
}

func TestATaskThatIsBeingCreatedNeverStartsWithAHostThatWasTakenMeanwhile(t *testing.T) {
	for name, take := range map[string]func(*looping){
		"by a commit": (*looping).revoke,
		"by a block":  func(l *looping) { l.block("revoked.example.com") },
	} {
		t.Run(name, func(t *testing.T) {
			l, _ := withTwoHosts(t, nil)
			reached, goOn := l.pauseAt(t, method("CreateActorEgressPolicy"))
			l.task("b", viaGateway)
			l.commit()
			<-reached
			take(l)
			atStart := make(chan []string, 1)
			l.proxy.Hook(func(call *testbed.Call) error {
				if call.Method == "ResumeActor" {
					atStart <- l.reach("b")
				}
				return call.Forward()
			})
			goOn()
			equal(t, "its reach at the start", <-atStart, []string{"a.example.com:443"})
		})
	}
}

func TestARevocationNeedsNoStateStore(t *testing.T) {
	var store *switchedStore
	l, stop := withTwoHosts(t, func(l *looping, loop *sync.Loop) { store = l.switchStore(); loop.Target = l.target })
	store.isAway.Store(true)
	l.revoke()

	t.Log("nor does a loop that starts without one")
	stop()
	l.gateway()
	l.commit()
	l.start(nil)
	l.eventually("the reach", func() any { return l.reach("a") }, "[]")

	store.isAway.Store(false)
	l.await(sync.Synced, "")
	equal(t, "history", l.revocations(), []string{"a revoked.example.com:443", "a a.example.com:443"})
}

func TestANarrowingThatALaterCommitUndoesIsStillRecordedAndIsNoDrift(t *testing.T) {
	var store *switchedStore
	l, _ := withTwoHosts(t, func(l *looping, loop *sync.Loop) {
		store = l.switchStore()
		loop.Target, loop.SelfHeal = l.target, false
	})
	store.isAway.Store(true)
	l.revoke()
	l.gateway("a.example.com", "revoked.example.com")
	l.commit()
	store.isAway.Store(false)
	l.await(sync.Synced, "")
	equal(t, "reach", len(l.reach("a")), 2)
	equal(t, "history", l.revocations(), []string{"a revoked.example.com:443"})
}

func TestAnInvalidCommitAppliesItsRevocationsAndNoMore(t *testing.T) {
	for name, damage := range map[string]func(*looping){
		"another task names no Gateway": func(l *looping) { l.task("theirs", "gateway: {name: typo}") },
		"the task's own file is broken": func(l *looping) { l.files["a.yaml"] += "\t{" },
		"a rule does not compile":       func(l *looping) { l.files[manifest.ConfigFile] = `policy: {rules: [{name: r, for: Task, deny: "("}]}` },
	} {
		t.Run(name, func(t *testing.T) {
			l, stop := withTwoHosts(t, func(_ *looping, loop *sync.Loop) { sweepOften(loop) })
			damage(l)
			l.gateway("a.example.com", "smuggled.example.com")
			l.commit()
			l.await(sync.Invalid, "")
			l.awaitFirstGrant()
			l.eventually("the history", func() any { return l.revocations() }, "[a revoked.example.com:443]")

			t.Log("a Gateway that cannot be read takes nothing and gives nothing back, after a restart too")
			l.files["gw.yaml"] += "\t{"
			l.commit()
			l.await(sync.Invalid, "")
			l.afterAnotherPass()
			stop()
			l.start(sweepOften)
			l.afterAnotherPass()
			equal(t, "reach", l.reach("a"), []string{"a.example.com:443"})
		})
	}
}

func TestATaskWhoseRemovalIsGuardedStillLosesWhatItsGatewayLoses(t *testing.T) {
	l, _ := withTwoHosts(t, nil)
	l.remove("a")
	l.commit()
	l.await(sync.Incomplete, "every task")
	l.revoke()
	equal(t, "phase", l.status("a").Phase, lifecycle.PhaseRunning)
}

func TestAStandbyNarrowsAndTheLeaderRecordsIt(t *testing.T) {
	behind := &hangingSource{}
	l, _ := withTwoHosts(t, func(_ *looping, loop *sync.Loop) { behind.Source, loop.Source = loop.Source, behind })
	l.start(nil)
	goOn := behind.hang(t)
	l.revoke()
	goOn()
	l.await(sync.Synced, "")
	equal(t, "history", l.revocations(), []string{"a revoked.example.com:443"})
}

func TestALeaderFetchesBeforeItTakesANarrowingForDrift(t *testing.T) {
	l, _ := withTwoHosts(t, func(_ *looping, loop *sync.Loop) { sweepOften(loop); loop.Interval = time.Hour })
	l.proxy.Hook(func(call *testbed.Call) error {
		if update, isUpdate := call.Request.(*ateapi.UpdateActorEgressPolicyRequest); isUpdate && strings.Contains(update.String(), "revoked") {
			t.Error("the host was given back")
		}
		return call.Forward()
	})
	l.start(nil)
	l.revoke()
	l.await(sync.Synced, "")
}

// hangingSource is a source whose fetches can be made to wait.
type hangingSource struct {
	source.Source
	gate stdsync.Mutex
}

func (s *hangingSource) Poll(ctx context.Context) (source.Revision, bool, error) {
	s.gate.Lock()
	defer s.gate.Unlock()
	return s.Source.Poll(ctx)
}

func (s *hangingSource) hang(t *testing.T) (goOn func()) {
	s.gate.Lock()
	goOn = stdsync.OnceFunc(s.gate.Unlock)
	t.Cleanup(goOn)
	return goOn
}

func TestAFetchThatHangsStopsNothingElse(t *testing.T) {
	l, hanging := newLooping(t), &hangingSource{}
	l.gateway("a.example.com")
	l.tasks(viaGateway, "a", "db")
	l.files[manifest.ConfigFile] = aDependsOnDB
	l.start(func(loop *sync.Loop) { sweepOften(loop); hanging.Source, loop.Source = loop.Source, hanging })
	l.sync()
	hanging.hang(t)

	l.finish("db", 0)
	l.eventually("the dependent is up", func() any { return l.actor("a").IsUp() }, "true")
	l.editPolicy("a", "*")
	l.awaitFirstGrant()
}

func TestAWeakerProtocolDoesNotPassAFreezeWithARevocation(t *testing.T) {
	w := newWorld(t)
	w.files["gw.yaml"] = document("Gateway", "gw", "egress: [{https: {hostnames: [a.example.com, revoked.example.com]}}]")
	w.task("a", viaGateway)
	w.apply()
	w.freeze()
	w.files["gw.yaml"] = document("Gateway", "gw", "egress: [{tlsPassthrough: {hostnames: [a.example.com], ports: {numbers: [443]}}}]")
	equal(t, "the plan's grants", w.plan().Changes[1].Egress.Weakened, []string{"a.example.com:443"})
	must(w.tryApply())(t)
	equal(t, "policy", must(w.direct.Policy(t.Context(), w.key("a")))(t).Rules, egress.Policy{{Host: "a.example.com", Port: 443, Protocol: egress.HTTPS}})
}
