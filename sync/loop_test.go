package sync_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/charmbracelet/log"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

// looping is a world whose files reach a Loop through a real Git repository.
type looping struct {
	*world
	test      *testing.T
	repo      *testbed.Repo
	committed map[string]string
	tip       string

	mutex   stdsync.Mutex
	reports []sync.Report
}

func newLooping(t *testing.T) *looping {
	t.Helper()
	return &looping{world: newWorld(t), test: t, repo: testbed.NewRepo(t), committed: map[string]string{}}
}

// start runs a loop that looks at the whole fleet only when it begins, unless configure says otherwise.
func (l *looping) start(configure func(*sync.Loop)) (stop func()) {
	git := must(source.OpenGit(source.GitOptions{URL: l.repo.Dir}))(l.t)
	loop := &sync.Loop{
		Target: l.target, Source: git, Repository: git.Repository, Desired: sync.Desired{Path: "."},
		Identify: func(settings manifest.Settings) (plan.Identity, error) {
			if settings.Name != "" {
				return plan.Identity{Fleet: settings.Name}, nil
			}
			return plan.Identity{Fleet: l.name}, nil
		},
		Holder: "test", Interval: 5 * time.Millisecond, DriftInterval: noSweep, SelfHeal: true, Log: log.New(io.Discard),
	}
	loop.Report = func(report sync.Report) {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		l.reports = append(l.reports, report)
	}
	if configure != nil {
		configure(loop)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running stdsync.WaitGroup
	running.Go(func() { loop.Run(ctx) })
	stop = stdsync.OnceFunc(func() {
		cancel()
		running.Wait()
		_ = git.Close()
	})
	l.test.Cleanup(stop)
	return stop
}

// noSweep is this long because sweeps begin on the clock: an hourly one could fall into any test.
const noSweep = 200 * 365 * 24 * time.Hour

func sweepOften(loop *sync.Loop) { loop.DriftInterval = 10 * time.Millisecond }

func (l *looping) commit() {
	for name := range l.committed {
		if _, stays := l.files[name]; !stays {
			must(0, os.Remove(l.repo.Dir+"/"+name))(l.t)
			delete(l.committed, name)
		}
	}
	for name, content := range l.files {
		if earlier, known := l.committed[name]; !known || earlier != content {
			l.repo.Write(name, content)
			l.committed[name] = content
		}
	}
	l.tip = l.repo.Commit("Change the fleet")
}

// await returns the tip's latest report, once that is at a stage and its message has a text.
func (l *looping) await(stage sync.Stage, text string) (latest sync.Report) {
	l.test.Helper()
	testbed.Eventually(l.test, func() error {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		for _, report := range l.reports {
			if report.Commit == l.tip {
				latest = report
			}
		}
		if latest.Commit == "" || latest.Stage != stage || !strings.Contains(latest.Message, text) {
			return fmt.Errorf("the latest report is stage %d, %q", latest.Stage, latest.Message)
		}
		return nil
	})
	return latest
}

func (l *looping) sync() {
	l.test.Helper()
	l.commit()
	l.await(sync.Synced, "")
}

func (l *looping) eventually(what string, get func() any, want string) {
	l.test.Helper()
	testbed.Eventually(l.test, func() error {
		if got := fmt.Sprint(get()); got != want {
			return fmt.Errorf("%s is %s, want %s", what, got, want)
		}
		return nil
	})
}

func (l *looping) awaitFirstGrant() {
	l.test.Helper()
	l.eventually("the reach of a", func() any { return l.reach("a") }, "[a.example.com:443]")
}

func TestACommitCostsWhatItChanges(t *testing.T) {
	l := newLooping(t)
	l.target.Router = nil
	l.gateway("a.example.com")
	for i := range 100 {
		l.task("t"+strconv.Itoa(i), "")
	}
	l.start(nil)
	l.sync()

	l.task("t7", viaGateway)
	// The watcher reads actors all the time, whatever is committed. The first and the last call read the standing orders.
	notWatching := func(call *testbed.Call) bool { return call.Method != "GetActor" }
	equal(t, "calls", l.calls(notWatching, l.sync),
		[]string{"GetActorTemplate", "GetActorEgressPolicy", "GetActorTemplate", "UpdateActorEgressPolicy", "GetActorTemplate"})
	l.files["README.md"] = "words"
	equal(t, "calls for a commit with no manifest", l.calls(notWatching, l.sync), nil)
}

func TestTheLoopHealsDriftOrOnlyReportsIt(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com")
	l.task("a", viaGateway)
	stop := l.start(func(loop *sync.Loop) { sweepOften(loop); loop.SelfHeal = false })
	l.sync()
	l.editPolicy("a", "*")
	l.eventually("the drift", func() any { return actions(l.await(sync.Synced, "").Drift) }, "[update a (drift)]")
	l.task("b", "")
	l.sync()
	equal(t, "reach without self-healing", l.reach("a"), []string{"*:443"})
	stop()

	l.start(sweepOften)
	l.awaitFirstGrant()
}

func TestTheLastGoodCommitStaysEnforced(t *testing.T) {
	for name, damage := range map[string]func(*looping){
		"one file does not parse": func(l *looping) { l.files["b.yaml"] += "\t{" },
		"the fleet is renamed":    func(l *looping) { l.files[manifest.ConfigFile] = "fleet: other\n" },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLooping(t)
			l.gateway("a.example.com")
			l.task("a", viaGateway)
			l.task("b", "")
			l.start(sweepOften)
			l.sync()

			damage(l)
			l.gateway("a.example.com", "smuggled.example.com")
			l.commit()
			l.await(sync.Invalid, "")
			l.editPolicy("a", "*")
			l.awaitFirstGrant()
			equal(t, "phase", l.status("b").Phase, lifecycle.PhaseRunning)

			l.task("b", "")
			l.files[manifest.ConfigFile] = "{}"
			l.sync()
			equal(t, "reach once the commit is mended", l.reach("a"), []string{"a.example.com:443", "smuggled.example.com:443"})
		})
	}
}

func TestALoopThatStartsOnABrokenTipEnforcesTheLastAppliedCommit(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com")
	l.task("a", viaGateway)
	stop := l.start(nil)
	l.sync()
	stop()

	l.files["a.yaml"] += "\t{"
	l.commit()
	l.editPolicy("a", "*")
	l.start(nil)
	l.awaitFirstGrant()
}

func TestAFailedFetchRemovesNothing(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com")
	l.task("a", viaGateway)
	l.start(sweepOften)
	l.sync()
	l.repo.Git("update-ref", "-d", "refs/heads/main")
	l.editPolicy("a", "*")
	l.awaitFirstGrant()
	equal(t, "phase", l.status("a").Phase, lifecycle.PhaseRunning)
}

func TestAChangeThatNeverConvergesIsNamedAndANewCommitDoesNotWait(t *testing.T) {
	l := newLooping(t)
	l.gateway("a.example.com")
	l.task("a", viaGateway)
	l.start(sweepOften)
	l.sync()

	writes := make(chan struct{}, 1000)
	l.proxy.Hook(func(call *testbed.Call) error {
		if update, isUpdate := call.Request.(*ateapi.UpdateActorEgressPolicyRequest); isUpdate && strings.Contains(update.String(), "a.example.com") {
			writes <- struct{}{}
			return nil
		}
		return call.Forward()
	})
	l.editPolicy("a", "*")
	l.await(sync.Incomplete, "default/a: does not converge: its egress policy was edited")
	if len(writes) > 10 {
		t.Errorf("%d writes: every sweep tried again", len(writes))
	}
	l.gateway("b.example.com")
	l.sync()
	equal(t, "reach", l.reach("a"), []string{"b.example.com:443"})
}

func TestAFailedChangeIsRetriedUntilItWorks(t *testing.T) {
	l := newLooping(t)
	l.task("a", "")
	l.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "ResumeActor" {
			return status.Error(codes.ResourceExhausted, "no worker has room for the actor")
		}
		return call.Forward()
	})
	l.start(nil)
	l.commit()
	l.await(sync.Incomplete, "no worker has room")
	l.proxy.Hook(nil)
	l.await(sync.Synced, "1 task")
}
