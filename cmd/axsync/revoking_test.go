package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

func TestRevoking(t *testing.T) {
	registry := imagetest.Registry(t, nil)
	runScripts(t, "testdata/revoking", map[string]scriptCommand{
		// use-registry sets $REGISTRY to one that has no image.
		"use-registry": func(ts *testscript.TestScript, _ bool, _ []string) { ts.Setenv("REGISTRY", registry) },
	})
}

// reach-becomes TASK TARGET... waits for a task's live policy. It asks the runtime alone.
func reachBecomes(ts *testscript.TestScript, _ bool, args []string) {
	client, err := substrate.Dial(substrate.Config{Address: "unix://" + local.Home(ts.Getenv("AXSYNC_HOME")).ControlSocket()})
	ts.Check(err)
	defer client.Close()
	waitFor(ts, func() error {
		policy, err := client.Policy(testOf(ts).Context(), manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: args[0]})
		if err == nil && !slices.Equal(policy.Rules.Targets(), args[1:]) {
			return fmt.Errorf("it reaches %v", policy.Rules.Targets())
		}
		return err
	})
}

// listenToNotifications returns a way to read all that the loop has posted.
func (f *gitFleet) listenToNotifications() func() string {
	var mutex sync.Mutex
	var posted []byte
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mutex.Lock()
		defer mutex.Unlock()
		posted = append(append(posted, body...), '\n')
	}))
	f.t.Cleanup(server.Close)
	f.env = append(f.env, "AXSYNC_NOTIFY_URL="+server.URL)
	return func() string {
		mutex.Lock()
		defer mutex.Unlock()
		return string(posted)
	}
}

func TestOnlyFetchingWaitsForAGitServerThatHangs(t *testing.T) {
	if err := sandbox.Check(); err != nil {
		testbed.Skip(t, err.Error())
	}
	t.Parallel()
	f := newGitFleet(t)
	f.Write("axsync.yaml", "fleet: acme\ntasks: [{match: {name: worker}, dependsOn: [{task: build, until: Succeeded}]}]\n")
	f.Write("build.yaml", taskYAML("build", "until [ -e go ]; do sleep 0.02; done")+"  debug: true\n")
	f.Write("job.yaml", taskYAML("job", "exit 3"))
	f.Commit("Add a dependency")
	var hangs atomic.Bool
	hanging, git := make(chan struct{}, 1), f.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !hangs.Load() || r.Method == http.MethodGet {
			git.ServeHTTP(w, r)
			return
		}
		select {
		case hanging <- struct{}{}:
		default:
		}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	posted := f.listenToNotifications()
	log, _ := f.loop("--repo", server.URL+"/.git", "--interval", "30ms", "--drift-interval", "150ms", "--listen", "127.0.0.1:0")
	page, tasks := listeningAt(t, log), func() string { return f.axsync(0, nil, "get", "tasks", "--local") }
	becomes(t, `"event":"failed".*default/job`, posted)
	becomes(t, "build +default +Running", tasks)

	hangs.Store(true)
	f.Commit("Nobody can fetch this")
	<-hanging
	f.axsync(0, nil, "exec", "build", "--local", "--", "touch", "go")
	becomes(t, "worker +default +Running", tasks)
	f.openEgress("evil.example.com")
	becomes(t, `"event":"healed"`, posted)
	holds(t, log(), "!cannot read the source")

	becomes(t, "cannot read the source.*since=", log)
	becomes(t, `axsync_outage_since_timestamp_seconds{duty="read_source"} 1`, fetcher(f, page+"/metrics"))
	becomes(t, "cannot read the source", fetcher(f, page))
	becomes(t, `"event":"outage".*"duty":"read_source","since":`, posted)
	hangs.Store(false)
	server.CloseClientConnections()
	all := becomes(t, `"event":"outageOver"`, posted)
	if failures := regexp.MustCompile(`"event":"failed"`).FindAllString(all, -1); len(failures) != 1 {
		t.Errorf("the task's failure was posted %d times:\n%s", len(failures), all)
	}
}
