package sync_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

var ownerLock = sync.Lock{Holder: "test", Timeout: time.Minute}

// mortalStore gives leases that share one life, counted in writes.
type mortalStore struct {
	state.Store
	left *atomic.Int32
}

type mortalLease struct {
	state.Lease
	left *atomic.Int32
}

func (s mortalStore) Acquire(ctx context.Context, owner state.Owner, holder string) (state.Lease, error) {
	lease, err := s.Store.Acquire(ctx, owner, holder)
	return mortalLease{lease, s.left}, err
}

func (l mortalLease) Write(ctx context.Context, batch state.Batch) error {
	if l.left.Add(-1) < 0 {
		return state.ErrLeaseLost
	}
	return l.Lease.Write(ctx, batch)
}

func (l mortalLease) Erase(ctx context.Context) error {
	if l.left.Add(-1) < 0 {
		return state.ErrLeaseLost
	}
	return l.Lease.Erase(ctx)
}

func (w *world) command() *sync.Once {
	return &sync.Once{
		Reconciler: w.reconciler(), Loaded: &sync.Loaded{Result: manifest.Result{Fleet: w.fleet()}, Below: "."}, Lock: ownerLock,
		Show: func(*plan.Plan) error { return nil }, Wake: func(context.Context) error { return nil }, Warn: func(string, ...any) {},
	}
}

// killAfter runs a command for a number of writes, to Substrate and to the store alike.
func (w *world) killAfter(writes int32, run func(*sync.Once) error) (wasKilled bool) {
	var left atomic.Int32
	left.Store(writes)
	w.proxy.Hook(func(call *testbed.Call) error {
		if call.IsWrite() && left.Add(-1) < 0 {
			return status.Error(codes.Internal, "killed")
		}
		return call.Forward()
	})
	defer w.proxy.Hook(nil)
	once := w.command()
	once.State = mortalStore{once.State, &left}
	if err := run(once); err != nil && left.Load() >= 0 {
		w.t.Fatalf("%v", err)
	}
	return left.Load() < 0
}

// variedFleet has a task in each state that an owner's command must keep, and a block.
func variedFleet(w *world) {
	firstCommit(w, "runs", "done", "asleep", "rogue")
	w.finish("done", 3)
	ctx := w.t.Context()
	must(w.reconciler().Block(ctx, ownerLock, egress.Endpoint{Host: "old.example.com"}, "a test"))(w.t)
	must(w.reconciler().Command(ctx, ownerLock, sync.Events{w.key("asleep"): lifecycle.Suspend{}, w.key("rogue"): lifecycle.Quarantine{Hold: hold.Quarantined}}))(w.t)
}

func (w *world) portrait(name string) string {
	actor, template := w.actor(name), w.template(name)
	return fmt.Sprint(actor.UID, actor.State, actor.Holds, template.Run, template.Spec.Command, w.reach(name))
}

func TestAnAdoptionThatIsKilledAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	servers := startServers(t)
	for writes, killed := int32(0), true; killed; writes++ {
		former := servers.world(t, fmt.Sprint("former-", writes), fmt.Sprint("space-", writes))
		former.task("stays", "")
		variedFleet(former)
		former.remove("stays")
		heir := servers.world(t, fmt.Sprint("heir-", writes), former.atespace)
		heir.files = former.files
		before := map[string]string{}
		for _, name := range []string{"runs", "done", "asleep", "rogue", "stays"} {
			before[name] = former.portrait(name)
		}
		equal(t, "the error names the way", strings.Contains(heir.plan().Problems[0].Message, "axsync adopt --from "+former.name), true)

		adopt := func(once *sync.Once) error { return once.Adopt(t.Context(), plan.Identity{Fleet: former.name}) }
		killed = heir.killAfter(writes, adopt)
		equal(t, "tasks with no owner, or with two", len(heir.plan().Problems)+len(former.plan().Problems), 4)
		resumes := heir.calls(func(call *testbed.Call) bool {
			resume, isResume := call.Request.(*ateapi.ResumeActorRequest)
			return isResume && resume.GetActor().GetName() != "runs"
		}, func() {
			must(0, adopt(heir.command()))(t)
			equal(t, "changes that are left", heir.apply(), nil)
		})
		where := fmt.Sprintf(" after a kill at write %d", writes)
		equal(t, "resumes of tasks that were down"+where, resumes, nil)
		for name, want := range before {
			owner := heir
			if name == "stays" {
				owner = former
			}
			equal(t, name+where, heir.portrait(name), want)
			equal(t, "the owner of "+name+where, heir.template(name).Owner, owner.name)
			equal(t, "the former record of "+name+where, former.record(name) != nil, name == "stays")
		}
		equal(t, "the exit code"+where, heir.record("done").Task.Outcome.ExitCode, 3)
	}
}

func TestADestructionThatIsKilledAtAnyWriteIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	servers, ctx := startServers(t), t.Context()
	for writes, killed := int32(0), true; killed; writes++ {
		w := servers.world(t, fmt.Sprint("doomed-", writes), fmt.Sprint("space-", writes))
		neighbour := servers.world(t, fmt.Sprint("neighbour-", writes), w.atespace)
		neighbour.task("other", "")
		neighbour.apply()
		variedFleet(w)
		must(w.reconciler().Command(ctx, ownerLock, sync.Events{w.key("done"): lifecycle.Fork{Tag: substrate.TagName("copy", substrate.OwnerMark(w.name), time.Now())}}))(t)

		destroy := func(once *sync.Once) error { return once.Destroy(ctx) }
		killed = w.killAfter(writes, destroy)
		if killed {
			must(0, destroy(w.command()))(t)
		}
		where := fmt.Sprintf(" after a kill at write %d", writes)
		equal(t, "actors"+where, len(must(w.direct.Actors(ctx, w.atespace))(t)), 1)
		equal(t, "templates"+where, must(w.direct.Templates(ctx, w.atespace))(t), []substrate.TemplateRef{neighbour.actor("other").Template})
		equal(t, "tags"+where, must(w.direct.Tags(ctx, w.atespace))(t), nil)
		equal(t, "keys in Redis"+where, must(w.redis.Keys(ctx, "*"+w.name+"[}#]*").Result())(t), nil)
		equal(t, "a second destruction", strings.Contains(destroy(w.command()).Error(), "there is no fleet"), true)
	}
}

func TestAFleetThatALoopFollowsIsNotDestroyed(t *testing.T) {
	l := newLooping(t)
	l.task("a", "")
	l.commit()
	stop := l.start(nil)
	l.await(sync.Synced, "in sync")
	_, isRefusal := errors.AsType[sync.Refusal](l.command().Destroy(t.Context()))
	equal(t, "refused", isRefusal, true)
	stop()
	l.flush()
	must(0, l.command().Destroy(t.Context()))(t)
	equal(t, "the actor", l.actor("a"), nil)
}

func TestALoopTakesNothingFromAnotherProjectOfItsName(t *testing.T) {
	l := newLooping(t)
	firstCommit(l.world, "a")
	l.commit()
	// The first release recorded no project, so the first to come is the one.
	stop := l.start(func(loop *sync.Loop) { loop.Project.Places = []string{"/one/acme"} })
	l.await(sync.Synced, "in sync")
	stop()
	l.gateway()
	l.commit()
	equal(t, "writes", l.writes(func() {
		stop = l.start(func(loop *sync.Loop) { loop.Project.Places = []string{"/two/acme"} })
		l.await(sync.Invalid, "so is the one in /one/acme")
		stop()
	}), nil)
}
