package sync_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

// doom kills a process after a number of writes, to Substrate and to the store alike.
// Dying before a write and dying after the one before leave the same world behind.
type doom struct {
	state.Lease
	left atomic.Int32
}

func (d *doom) survives() bool { return d.left.Add(-1) >= 0 }
func (d *doom) struck() bool   { return d.left.Load() < 0 }

func (d *doom) Check() error {
	if d.struck() {
		return state.ErrLeaseLost
	}
	return nil
}

func (d *doom) Write(ctx context.Context, batch state.Batch) error {
	if !d.survives() {
		return state.ErrLeaseLost
	}
	return d.Lease.Write(ctx, batch)
}

// killedApply applies for a number of writes. Those that get through go to forward, if set.
func (w *world) killedApply(writes int32, forward func(*testbed.Call) error) (wasKilled bool) {
	ctx, owner := w.t.Context(), state.Owner(w.name)
	d := &doom{Lease: must(w.target.State.Acquire(ctx, owner, "doomed"))(w.t)}
	defer func() { _ = d.Release(ctx) }()
	d.left.Store(writes)
	w.proxy.Hook(func(call *testbed.Call) error {
		switch {
		case call.IsWrite() && !d.survives():
			return status.Error(codes.Internal, "killed")
		case forward != nil:
			return forward(call)
		}
		return call.Forward()
	})
	defer w.proxy.Hook(forward)
	p := w.plan()
	applier := apply.New(w.target.Substrate, d, must(w.target.State.Head(ctx, owner))(w.t))
	_, _ = w.reconciler().Apply(ctx, applier, p, p.Allowed, sync.ApplyOptions{})
	return d.struck()
}

// witness forwards calls over a bad network, and notes each broken promise.
type witness struct {
	*world
	test *testing.T

	mutex   stdsync.Mutex
	random  *rand.Rand
	allowed []egress.Policy
	// starts counts the resumes of each task.
	starts map[string]int
}

func (v *witness) forward(call *testbed.Call) error {
	v.mutex.Lock()
	fault := v.random.IntN(16)
	v.mutex.Unlock()
	if fault == 0 {
		time.Sleep(3 * time.Millisecond) // A delay reorders the calls of different tasks.
	}
	err := call.Forward()
	if err == nil {
		v.inspect(call)
	}
	switch {
	case fault == 1 && call.IsWrite():
		return status.Error(codes.Unavailable, "the reply was lost")
	case fault == 2 && call.IsWrite() && err == nil:
		return call.Forward()
	}
	return err
}

func (v *witness) inspect(call *testbed.Call) {
	switch request := call.Request.(type) {
	case interface {
		GetActor() *ateapi.ObjectRef
		GetEgressPolicy() *ateapi.EgressPolicy
	}:
		name, rules := request.GetActor().GetName(), ateapi.PolicyOf(request.GetEgressPolicy().GetRules())
		if !slices.ContainsFunc(v.allowed, func(policy egress.Policy) bool { return !egress.Compare(policy, rules).Grants() }) {
			v.test.Errorf("%s held %v, which neither commit allows", name, rules.Targets())
		}
		if slices.Contains(rules.Targets(), "new.example.com:443") && slices.Contains(v.template(name).Spec.Command, "old") {
			v.test.Errorf("the old command of %s held the new grant", name)
		}
	case *ateapi.ResumeActorRequest:
		v.mutex.Lock()
		v.starts[request.GetActor().GetName()]++
		v.mutex.Unlock()
	case *ateapi.DeleteActorRequest, *ateapi.RevertActorRequest:
		v.test.Errorf("%s loses a workspace", call.Method)
	}
}

// change is two commits, of which the first is applied.
type change struct{ before, after func(*world) }

func firstCommit(w *world, names ...string) {
	w.gateway("old.example.com", "kept.example.com")
	w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: f, content: one}]")
	for _, name := range names {
		w.task(name, viaGateway+"command: [old]")
	}
	w.apply()
}

func secondCommit(w *world, names ...string) {
	w.gateway("new.example.com", "kept.example.com")
	for _, name := range names {
		w.task(name, viaGateway+"command: [new]")
	}
}

var changes = map[string]change{
	"create":  {func(w *world) { firstCommit(w) }, func(w *world) { secondCommit(w, "a") }},
	"restart": {func(w *world) { firstCommit(w, "a") }, func(w *world) { secondCommit(w, "a") }},
	"waves":   {func(w *world) { firstCommit(w, "a", "b") }, func(w *world) { secondCommit(w, "a", "b") }},
	"retire":  {func(w *world) { firstCommit(w, "a") }, func(w *world) { w.remove("a") }},
	"restore": {func(w *world) { firstCommit(w, "a"); w.remove("a"); w.apply() }, func(w *world) { secondCommit(w, "a") }},
	"rerun":   {func(w *world) { firstCommit(w, "a"); w.finish("a", 1) }, func(w *world) { secondCommit(w, "a") }},
	"shared change of a finished task": {func(w *world) {
		w.task("done", viaGateway+"workspaces: [{name: ws}], command: [once]")
		firstCommit(w)
		w.finish("done", 0)
	}, func(w *world) {
		secondCommit(w)
		w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: f, content: two}]")
	}},
}

func TestAnApplyThatIsKilledAtAnyWriteIsHealedByTheNext(t *testing.T) {
	for name, c := range changes {
		for _, reverted := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, reverted %v", name, reverted), func(t *testing.T) {
				t.Parallel()
				servers := startServers(t)
				for writes, killed := int32(0), true; killed; writes++ {
					label := fmt.Sprint("after-", writes)
					v := &witness{world: servers.world(t, label, label), test: t, random: rand.New(rand.NewPCG(1, uint64(writes))), starts: map[string]int{}}
					if killed = v.killAndHeal(c, writes, reverted); writes > 100 {
						t.Fatal("the apply never ends")
					}
				}
			})
		}
	}
}

func (v *witness) killAndHeal(c change, writes int32, reverted bool) (wasKilled bool) {
	defer v.proxy.Hook(nil)
	noteAllowed := func() {
		for _, gateway := range v.fleet().Gateways.All() {
			v.allowed = append(v.allowed, gateway.Egress)
		}
	}
	c.before(v.world)
	noteAllowed()
	files, uids := maps.Clone(v.files), map[string]string{}
	for _, actor := range must(v.direct.Actors(v.t.Context(), v.atespace))(v.t) {
		uids[actor.Name] = actor.UID
	}
	c.after(v.world)
	noteAllowed()

	if wasKilled = v.killedApply(writes, v.forward); reverted {
		v.files = files
	}
	for _, change := range v.apply() {
		equal(v.t, fmt.Sprintf("%q after a kill at write %d is called drift", change, writes), strings.Contains(change, "drift"), false)
	}
	equal(v.t, "starts of the task that had finished", v.starts["done"], 0)
	fleet := v.fleet()
	for _, actor := range must(v.direct.Actors(v.t.Context(), v.atespace))(v.t) {
		where := fmt.Sprintf(" of %s after a kill at write %d", actor.Name, writes)
		if uid, existed := uids[actor.Name]; existed {
			equal(v.t, "the uid"+where, actor.UID, uid)
		}
		phase, wanted := v.status(actor.Name).Phase, fleet.Tasks.Get(actor.Key)
		if wanted == nil {
			equal(v.t, "the phase"+where, phase, lifecycle.PhaseRetired)
			continue
		}
		equal(v.t, "the command"+where, v.template(actor.Name).Spec.Command, wanted.Launch.Command)
		equal(v.t, "the reach"+where, v.reach(actor.Name), wanted.Egress.Targets())
		stillFinished := actor.Holds.Has(hold.Finished) && (reverted || actor.Name == "done")
		equal(v.t, "running"+where, phase == lifecycle.PhaseRunning || stillFinished, true)
	}
	return wasKilled
}
