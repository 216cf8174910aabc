package sync_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func effects(p *plan.Plan) (lines []string) {
	for _, change := range p.Changes {
		if change.Kind == manifest.KindTask {
			lines = append(lines, fmt.Sprintf("%s, running %t: %s", change.Name, change.Running, change.Effect))
		}
	}
	return lines
}

// checkout is a command that keeps what it has shown.
func (w *world) checkout() (once *sync.Once, shown *[]*plan.Plan) {
	once, shown = w.command(), new([]*plan.Plan)
	once.Loaded.Readable = once.Loaded.Fleet
	once.Show = func(p *plan.Plan) error { *shown = append(*shown, p); return nil }
	return once, shown
}

func TestWithNoLoopAPlanKnowsWhichCommandsHaveFinished(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com", "revoked.example.com")
	w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: f, content: old}]")
	w.task("loses", viaGateway)
	w.task("moves", "workspaces: [{name: ws}]")
	w.apply()
	fake := w.fakeRunners(t, false)
	preview := func() *plan.Plan { return must(w.command().MakePlan(t.Context()))(t) }
	preview()
	equal(t, "requests of a plan that finds nothing", fake.requests.Load(), 0)

	w.gateway("a.example.com")
	w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: f, content: new}]")
	saved := preview()
	equal(t, "while they run", effects(saved), []string{"loses, running true: live, no restart", "moves, running true: restart, /workspace kept"})

	fake.set(launch.Status{Stage: launch.Exited})
	want := []string{"loses, running false: live, no restart", "moves, running false: has finished: takes the new spec and does not run again"}
	equal(t, "writes", w.writes(func() { equal(t, "once they have finished", effects(preview()), want) }), nil)

	blind := w.command()
	blind.Router = nil
	equal(t, "with no router", must(blind.MakePlan(t.Context()))(t).Notes,
		[]string{"Of 2 tasks counted as running, it is not known whether the command has finished. That takes --router."})

	t.Log("their ends make no saved plan stale, and the apply does what a plan says now")
	once, _ := w.checkout()
	once.Saved = saved.Fingerprint()
	must(0, once.Apply(t.Context()))(t)
	equal(t, "applied", effects(once.Plan), want)
}

func TestADestructionCallsNoFinishedTaskRunning(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.fakeRunners(t, false).set(launch.Status{Stage: launch.Exited})
	once, shown := w.checkout()
	must(0, once.Destroy(t.Context()))(t)
	equal(t, "shown", effects((*shown)[0]), []string{"a, running false: deleted with its files, for good"})
}

func TestARunThatIsReplacedOrAsleepHasItsTimes(t *testing.T) {
	w := newWorld(t)
	now := time.Date(2030, 1, 1, 1, 0, 0, 0, time.UTC)
	w.target.Clock = func() time.Time { return now }
	w.task("a", "command: [old]")
	w.apply()
	now = now.Add(time.Hour)
	w.task("a", "command: [new]")
	w.apply()
	for _, event := range []lifecycle.Event{lifecycle.Checkpoint{}, lifecycle.Rerun{}, lifecycle.Suspend{}} {
		now = now.Add(time.Hour)
		must(0, w.do(event, "a"))(t)
	}
	var lines []string
	for _, run := range must(w.reconciler().Runs(t.Context(), w.key("a")))(t).List {
		lines = append(lines, fmt.Sprint(run.Reason, " ", run.Started.Hour(), "-", run.Finished.Hour()))
	}
	equal(t, "runs", lines, []string{"Replaced 1-2", "Replaced 2-4", "TaskSuspended 4-0"})
}

func TestOnAClusterEveryRestartLetsTheTaskSaveFirst(t *testing.T) {
	w := newWorld(t)
	w.tasks("command: [old]", "a", "b")
	w.apply()

	w.tasks("command: [broken]", "a", "b")
	var saved []string
	must(0, w.locked(func(a *apply.Applier) error {
		_, err := a.Apply(t.Context(), w.plan(), apply.Options{
			Verify:        func(context.Context, []manifest.Key) apply.Verdict { return notReady() },
			BeforeSuspend: func(_ context.Context, key manifest.Key) { saved = append(saved, key.Name) },
		})
		return err
	}))(t)
	equal(t, "saves on the way there and back", saved, []string{"a", "a"})

	w.target.IsCluster = true
	fake, heir := w.fakeRunners(t, false), w.world(t, "heir", w.atespace)
	heir.files = w.files
	must(0, heir.command().Adopt(t.Context(), plan.Identity{Fleet: w.name}))(t)
	equal(t, "saves of an adoption", fake.saves.Load(), 2)
}

func TestADestructionOutlastsWhatTheGatewayKeeps(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	once := w.command()
	once.EgressLag, once.Progress = time.Hour, func(int, int) { time.AfterFunc(50*time.Millisecond, stop) }
	equal(t, "it waited until it was stopped", once.Destroy(ctx) != nil, true)
	equal(t, "the actor", w.actor("a"), nil)
}

func TestARestartThatTwoCommitsCauseIsInTheHistoryOnce(t *testing.T) {
	l := newLooping(t)
	l.gateway()
	l.tasks(viaGateway, "a", "b", "c", "d")
	stop := l.start(nil)
	l.sync()
	stop()
	for _, spec := range []string{"command: [one]", "command: [two]"} {
		l.task("a", viaGateway+spec)
		l.commit()
	}
	l.gateway("a.example.com")
	l.commit()
	l.start(nil)
	l.await(sync.Synced, "")
	l.block("a.example.com")

	var lines []string
	for _, entry := range must(l.target.State.History(t.Context(), state.Owner(l.name), 5))(t) {
		for _, change := range entry.Changes {
			if change.Name == "a" {
				lines = append(lines, strings.TrimSpace(entry.Summary+": "+change.Action+" "+strings.Join(change.Granted, " ")))
			}
		}
	}
	equal(t, "history, newest first", lines,
		[]string{"block a, b, c and 1 more: block", "4 updated, 1 edited: edit a.example.com:443", "1 restarted: restart", "1 edited: edit"})
}
