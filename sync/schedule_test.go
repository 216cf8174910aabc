package sync_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

// timed is a looping world with a clock that can be put forward. It notes each run that Substrate starts.
type timed struct {
	*looping
	offset atomic.Int64
	// writes is how many more a loop gets through before it is dead.
	writes doom

	startsMutex stdsync.Mutex
	seen        map[string]bool
	starts      map[string][]string
}

const alive = 1 << 30

func newTimed(t *testing.T, now string) *timed {
	l := &timed{looping: newLooping(t), seen: map[string]bool{}, starts: map[string][]string{}}
	l.target.Clock = l.now
	l.setClock(now)
	l.writes.left.Store(alive)
	l.proxy.Hook(func(call *testbed.Call) error {
		if call.IsWrite() && !l.writes.survives() {
			return status.Error(codes.Internal, "killed")
		}
		err := call.Forward()
		if reply, isResume := call.Reply.(*ateapi.ResumeActorResponse); isResume && err == nil {
			l.noteStart(reply.GetActor())
		}
		return err
	})
	return l
}

func (l *timed) now() time.Time { return time.Now().Add(time.Duration(l.offset.Load())) }

func (l *timed) setClock(to string) {
	l.offset.Store(int64(time.Until(must(time.Parse("2006-01-02 15:04", to))(l.t))))
}

// noteStart goes by what the runner is given: it runs the command once for each Run.
func (l *timed) noteStart(actor *ateapi.Actor) {
	template, _ := l.direct.Template(context.Background(), substrate.TemplateRef{Atespace: l.atespace, Name: actor.GetActorTemplate().GetName()})
	l.startsMutex.Lock()
	defer l.startsMutex.Unlock()
	if template == nil || l.seen[template.Spec.Name+template.Run] {
		return
	}
	name, text := template.Spec.Name, string(template.Occasion.Cause)
	if template.Occasion.Cause == launch.BySchedule {
		text = template.Occasion.Slot.Format("01-02 15:04")
	}
	l.seen[name+template.Run], l.starts[name] = true, append(l.starts[name], text)
}

func (l *timed) startsOf(name string) string {
	l.startsMutex.Lock()
	defer l.startsMutex.Unlock()
	return strings.Join(l.starts[name], ", ")
}

func (l *timed) awaitStarts(name, want string) {
	l.test.Helper()
	l.eventually("the runs of "+name, func() any { return l.startsOf(name) }, want)
}

// end finishes a task's run at the clock's time.
func (l *timed) end(name string, code int) {
	l.test.Helper()
	sighting := lifecycle.Sighting{Actor: l.actor(name), Runner: &launch.Status{Stage: launch.Exited, ExitCode: code, FinishedAt: l.now(), KnowsRuns: true}}
	must(0, l.locked(func(applier *apply.Applier) error {
		_, err := l.reconciler().Tend(l.t.Context(), applier, &manifest.Fleet{}, []lifecycle.Sighting{sighting})
		return err
	}))(l.t)
}

// settle returns after a pass that began later than the call.
func (l *timed) settle(stage sync.Stage) {
	l.test.Helper()
	l.files["README.md"] += "."
	l.commit()
	l.await(stage, "")
}

// doomedStore lets a loop die between any two writes, to the state too.
type doomedStore struct {
	state.Store
	writes *doom
}

type doomedLease struct {
	state.Lease
	writes *doom
}

func (s doomedStore) Acquire(ctx context.Context, owner state.Owner, holder string) (state.Lease, error) {
	lease, err := s.Store.Acquire(ctx, owner, holder)
	if err != nil {
		return nil, err
	}
	return doomedLease{lease, s.writes}, nil
}

func (l doomedLease) Write(ctx context.Context, batch state.Batch) error {
	if !l.writes.survives() {
		return state.ErrLeaseLost
	}
	return l.Lease.Write(ctx, batch)
}

func TestEachSlotRunsOnceThroughKillsFailoversAndAnEmptiedStore(t *testing.T) {
	for seed := range uint64(4) {
		t.Run("seed "+strconv.FormatUint(seed, 10), func(t *testing.T) { runSlotsThroughFaults(t, seed) })
	}
}

func runSlotsThroughFaults(t *testing.T, seed uint64) {
	// In UTC. Berlin skips 02:00 to 03:00 on 31 March, and has that hour twice on 27 October.
	steps := []struct{ clock, nightly, hourly string }{
		{"2030-03-30 01:40", "03-30 01:30", "03-30 01:00"},
		{"2030-03-31 00:40", "", "03-31 00:00"},
		{"2030-03-31 01:10", "03-31 01:00", "03-31 01:00"},
		{"2030-03-31 01:40", "", ""},
		{"2030-03-31 02:10", "", "03-31 02:00"},
		{"2030-04-01 00:40", "04-01 00:30", "04-01 00:00"},
		{"2030-10-26 23:10", "10-26 00:30", "10-26 23:00"},
		{"2030-10-27 00:40", "10-27 00:30", "10-27 00:00"},
		{"2030-10-27 01:10", "", "10-27 01:00"},
		{"2030-10-27 01:40", "", ""},
		{"2030-10-27 02:10", "", "10-27 02:00"},
		{"2030-10-28 01:40", "10-28 01:30", "10-28 01:00"},
	}
	l, random := newTimed(t, "2030-03-30 00:10"), rand.New(rand.NewPCG(seed, 17))
	// With queue, only the task's own memory of its slots keeps one from running twice.
	l.files["axsync.yaml"] = `defaults: {timeZone: Europe/Berlin, overlap: ` + []string{"queue", "skip"}[seed%2] + `}
tasks:
  - {match: {name: nightly}, schedule: "30 2 * * *"}
  - {match: {name: hourly}, schedule: "0 * * * *"}
  - {match: {name: after}, dependsOn: [{task: nightly, until: Succeeded}]}`
	names := []string{"nightly", "hourly", "after"}
	for _, name := range names {
		l.task(name, "")
	}
	start := func() func() {
		return l.start(func(loop *sync.Loop) { loop.Target.State = doomedStore{loop.Target.State, &l.writes} })
	}
	stop := start()
	l.sync()
	want := map[string][]string{}
	for _, step := range steps {
		isDue := step.hourly != ""
		fate := random.IntN(4)
		standby := func() {}
		if fate == 0 {
			standby = start()
		}
		if isDue {
			l.writes.left.Store(int32(random.IntN(6)))
		}
		l.setClock(step.clock)
		l.eventually("the loop has died", func() any { return l.writes.struck() }, strconv.FormatBool(isDue))
		stop()
		if fate >= 2 {
			l.flush()
		}
		l.writes.left.Store(alive)
		if stop = standby; fate != 0 {
			stop = start()
		}
		due := map[string]string{"nightly": step.nightly, "hourly": step.hourly}
		if step.nightly != "" {
			due["after"] = "dependency"
		}
		for _, name := range names {
			if due[name] != "" {
				want[name] = append(want[name], due[name])
				l.awaitStarts(name, strings.Join(want[name], ", "))
				l.end(name, 0)
			}
		}
		if fate == 3 {
			stop()
			l.flush()
			stop = start()
		}
		l.settle(sync.Synced)
		for _, name := range names {
			equal(t, name+" at "+step.clock, l.startsOf(name), strings.Join(want[name], ", "))
		}
	}
}

func TestOverlap(t *testing.T) {
	l := newTimed(t, "2030-01-01 00:10")
	l.files["axsync.yaml"] = `defaults: {schedule: "@hourly"}
tasks: [{match: {name: queue}, overlap: queue}, {match: {name: replace}, overlap: replace}]`
	for _, name := range []string{"skip", "queue", "replace"} {
		l.task(name, "")
	}
	l.start(nil)
	l.sync()
	var slots []string
	for _, hour := range []string{"01", "02", "03"} {
		l.setClock("2030-01-01 " + hour + ":10")
		slots = append(slots, "01-01 "+hour+":00")
		l.awaitStarts("replace", strings.Join(slots, ", "))
	}
	l.end("skip", 0)
	l.end("queue", 0)
	l.awaitStarts("queue", "01-01 01:00, 01-01 03:00")
	l.setClock("2030-01-01 04:10")
	l.awaitStarts("skip", "01-01 01:00, 01-01 04:00")
}

func TestAFreezeDefersANewScheduleAndStopsNoRun(t *testing.T) {
	l := newTimed(t, "2030-01-01 00:10")
	settings := func(schedule, dependency string) {
		l.files["axsync.yaml"] = fmt.Sprintf(`policy: {freezes: [{name: winter, from: "2030-01-01 00:30", to: "2030-01-01 05:30"}]}
tasks:
  - {match: {name: a}, schedule: %q}
  - {match: {name: b}, dependsOn: [{task: a, until: Succeeded}]}
  - {match: {name: c}, dependsOn: [%s]}`, schedule, dependency)
	}
	settings("0 3 * * *", "")
	for _, name := range []string{"a", "b", "c"} {
		l.task(name, "")
	}
	l.start(nil)
	l.sync()
	l.end("c", 0)

	l.setClock("2030-01-01 00:40")
	settings("0 * * * *", "{task: a, until: Succeeded}")
	l.task("b", "command: [other]")
	l.settle(sync.Applying)
	l.setClock("2030-01-01 02:10")
	l.settle(sync.Applying)
	l.setClock("2030-01-01 04:10")
	l.awaitStarts("a", "01-01 03:00")
	l.end("a", 0)
	l.awaitStarts("b", "dependency")
	equal(t, "the command of b", l.template("b").Spec.Command, nil)

	l.setClock("2030-01-01 05:40")
	l.settle(sync.Synced)
	l.setClock("2030-01-01 06:10")
	l.awaitStarts("a", "01-01 03:00, 01-01 06:00")
	equal(t, "the runs of c", l.startsOf("c"), "apply")
}

func TestHoldsStopRunsAndTheirSlotsAreDropped(t *testing.T) {
	l := newTimed(t, "2030-01-01 00:10")
	l.files["axsync.yaml"] = `defaults: {schedule: "@hourly"}`
	l.task("free", "")
	l.task("quarantined", "")
	l.task("suspended", "suspend: true")
	l.start(nil)
	l.sync()
	command := func(event lifecycle.Event) {
		must(l.reconciler().Command(t.Context(), sync.Lock{Holder: "test", Timeout: time.Minute}, sync.Events{l.key("quarantined"): event}))(t)
	}
	command(lifecycle.Quarantine{Hold: hold.Quarantined})
	l.setClock("2030-01-01 01:10")
	l.awaitStarts("free", "01-01 01:00")
	command(lifecycle.Release{Hold: hold.Quarantined})
	l.task("suspended", "")
	l.sync()
	l.settle(sync.Synced)
	l.setClock("2030-01-01 02:10")
	l.awaitStarts("quarantined", "01-01 02:00")
	l.awaitStarts("suspended", "01-01 02:00")
}

func TestRetriesBackOffAndEnd(t *testing.T) {
	l := newTimed(t, "2030-01-01 00:00")
	l.files["axsync.yaml"] = `defaults: {retries: 2, retryDelay: 10m}`
	l.task("a", "")
	l.start(nil)
	l.sync()
	for _, step := range []struct{ early, late, want string }{{"00:09", "00:11", "apply, retry"}, {"00:30", "00:32", "apply, retry, retry"}} {
		l.end("a", 1)
		before := l.startsOf("a")
		l.setClock("2030-01-01 " + step.early)
		l.flush()
		l.settle(sync.Synced)
		equal(t, "runs at "+step.early, l.startsOf("a"), before)
		l.setClock("2030-01-01 " + step.late)
		l.awaitStarts("a", step.want)
	}
	l.end("a", 1)
	l.setClock("2030-01-02 00:00")
	l.settle(sync.Synced)
	equal(t, "runs", l.startsOf("a"), "apply, retry, retry")
}

func TestScheduledTasksCostNoCallBetweenSlots(t *testing.T) {
	l := newTimed(t, "2030-01-01 00:10")
	l.files["axsync.yaml"] = `tasks: [{match: {}, schedule: "0 3 * * *", matrix: {count: 50}}]`
	l.task("a", "")
	l.start(nil)
	l.sync()
	aboutATask := func(call *testbed.Call) bool { return call.Method != "GetActorTemplate" } // That reads the standing orders.
	equal(t, "calls", l.calls(aboutATask, func() {
		l.setClock("2030-01-01 02:59")
		l.settle(sync.Synced)
	}), nil)
}
