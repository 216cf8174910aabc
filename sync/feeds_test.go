package sync_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	stdsync "sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/sync"
)

// runners stands in for the router and for every task's runner, since a real one cannot be
// made to fall silent.
type runners struct {
	// givesFeeds is false for the first release's.
	givesFeeds bool
	requests   atomic.Int32
	saves      atomic.Int32
	changed    parallel.Broadcast

	mutex  stdsync.Mutex
	status launch.Status
}

func (w *world) fakeRunners(t *testing.T, givesFeeds bool) *runners {
	fake := &runners{givesFeeds: givesFeeds, status: launch.Status{Stage: launch.Running}}
	socket := filepath.Join(testbed.ShortDir(t), "router.sock")
	server, listener := &http.Server{Handler: fake}, must(net.Listen("unix", socket))(t)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	w.target.Router = must(substrate.NewRouter(substrate.RouterConfig{Address: "unix://" + socket}))(t)
	return fake
}

// set tells no follower.
func (f *runners) set(status launch.Status) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.status = status
}

func (f *runners) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.requests.Add(1)
	if r.URL.Path == launch.SavePath {
		f.saves.Add(1)
	}
	follows := f.givesFeeds && r.FormValue("follow") == "true"
	if follows {
		w.Header().Set(launch.FollowHeader, "true")
	}
	for {
		changed := f.changed.Next()
		f.mutex.Lock()
		_ = json.NewEncoder(w).Encode(f.status)
		f.mutex.Unlock()
		if !follows || http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

func TestAnExitIsSeenHoweverTheRunnerSpeaks(t *testing.T) {
	for name, runner := range map[string]struct{ givesFeeds, tells, onCluster bool }{
		"in its feed":                   {givesFeeds: true, tells: true},
		"only when asked":               {},
		"not at all, after a lost link": {givesFeeds: true, onCluster: true},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLooping(t)
			l.target.IsCluster = runner.onCluster
			fake := l.fakeRunners(t, runner.givesFeeds)
			l.task("a", "")
			l.start(nil)
			l.sync()
			if runner.tells {
				asked := fake.requests.Load()
				l.task("b", "suspend: true")
				l.sync()
				equal(t, "requests while it is fed", fake.requests.Load(), asked)
			}
			fake.set(launch.Status{Stage: launch.Exited})
			if runner.tells {
				fake.changed.Send()
			}
			l.eventually("the end is recorded", func() any { return l.record("a").Task.Outcome != nil }, "true")
		})
	}
}

func TestWaitHearsOfReadyWithNoSecondRequest(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.target.IsCluster = false
	fake := w.fakeRunners(t, true)
	fake.set(launch.Status{Stage: launch.Preparing})
	go func() {
		for fake.requests.Load() == 0 && parallel.Pause(t.Context(), time.Millisecond) == nil {
			continue
		}
		fake.set(launch.Status{Stage: launch.Running})
		fake.changed.Send()
	}()
	how := sync.Waiting{Timeout: time.Minute, Settle: sync.DefaultSettle}
	sightings := must(w.target.Wait(t.Context(), []manifest.Key{w.key("a")}, how))(t)
	equal(t, "the stage", sightings[0].Runner.Stage, launch.Running)
	equal(t, "requests", fake.requests.Load(), 1)
}

func TestSleepersAreListedAndOneThatWakesIsWatched(t *testing.T) {
	const tasks = 20
	l := newLooping(t)
	fake := l.fakeRunners(t, false)
	fake.set(launch.Status{Stage: launch.Running, IdleSeconds: time.Hour.Seconds()})
	l.files[manifest.ConfigFile] = "defaults: {idleSuspend: 1m}\n"
	for i := range tasks {
		l.task(fmt.Sprint("t", i), "")
	}
	l.start(nil)
	l.sync()
	for i := range tasks {
		l.eventually("the state", func() any { return l.actor(fmt.Sprint("t", i)).State }, substrate.Suspended.String())
	}
	var lists, reads atomic.Int32
	l.proxy.Hook(func(call *testbed.Call) error {
		switch call.Method {
		case "ListActors":
			lists.Add(1)
		case "GetActor":
			reads.Add(1)
		}
		return call.Forward()
	})
	l.eventually("a round of lists alone", func() any {
		before, listed := reads.Load(), lists.Load()
		l.eventually("two lists", func() any { return lists.Load() >= listed+2 }, "true")
		return reads.Load() == before
	}, "true")
	must(l.api.ResumeActor(t.Context(), &ateapi.ResumeActorRequest{Actor: l.ref("t3")}))(t)
	l.eventually("the state of the one that woke", func() any { return l.actor("t3").State }, substrate.Suspended.String())
}
