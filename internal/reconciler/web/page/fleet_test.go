package page_test

import (
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

// fleet is testdata/fleet in Git, on a simulated runtime.
type fleet struct {
	*testbed.Repo
	t           *testing.T
	home        local.Home
	target      sync.Target
	stopRuntime func()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	t.Parallel()
	f := &fleet{Repo: testbed.NewRepo(t), t: t, home: local.Home(testbed.ShortDir(t))}
	for _, file := range must(filepath.Glob("testdata/fleet/*")) {
		f.Write(filepath.Base(file), string(must(os.ReadFile(file))))
	}
	f.Commit("Start the coding and research agents")
	f.stopRuntime = localtest.Serve(t, f.home, local.Options{Sandbox: local.Simulated})
	f.target = sync.Target{
		Substrate: must(substrate.Dial(substrate.Config{Address: "unix://" + f.home.ControlSocket()})),
		Router:    must(substrate.NewRouter(substrate.RouterConfig{Address: "unix://" + f.home.RouterSocket()})),
		State:     must(state.OpenSQLite(t.Context(), f.home.StateFile())), DefaultImage: local.HostImage, RunnerImage: local.RunnerImage,
	}
	t.Cleanup(func() {
		f.target.Router.Close()
		_, _ = f.target.Substrate.Close(), f.target.State.Close()
	})
	return f
}

func (f *fleet) edit(file, before, after, subject string) string {
	f.Write(file, strings.Replace(string(must(os.ReadFile(filepath.Join(f.Dir, file)))), before, after, 1))
	return f.Commit(subject)
}

// replica is a loop that heals no drift, and its page.
type replica struct {
	*httptest.Server
	t *testing.T
}

func (f *fleet) follow(config page.Config) replica {
	git := must(source.OpenGit(source.GitOptions{URL: f.Dir}))
	identify := func(settings manifest.Settings) (plan.Identity, error) {
		return plan.Identity{Fleet: settings.Name}, nil
	}
	config.View = view.New(f.target, identify)
	server := httptest.NewUnstartedServer(nil)
	config.Listening = server.Listener.Addr()
	server.Config.Handler = page.New(config)
	server.Start()
	loop := &sync.Loop{
		Target: f.target, Source: git, Repository: git.Repository, Desired: sync.Desired{Path: "."}, Identify: identify, Holder: "run",
		Interval: 50 * time.Millisecond, DriftInterval: 500 * time.Millisecond, Log: log.New(io.Discard),
		Listeners: sync.Listeners{Loaded: config.View.Loaded, Report: config.View.Report, Progress: config.View.Progress, Leading: config.View.Leading},
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	var running stdsync.WaitGroup
	running.Go(func() { loop.Run(ctx) })
	f.t.Cleanup(func() {
		cancel()
		running.Wait()
		server.Close()
		_ = git.Close()
	})
	return replica{server, f.t}
}

var (
	blockEnd = regexp.MustCompile(`</(td|th|dt|dd|b|title|text)>`)
	tag      = regexp.MustCompile(`<[^>]*>`)
)

func (r replica) get(path string) (status int, source string) {
	response, err := http.Get(r.URL + "/" + path)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// shows waits until a page's text has each part, and none of those that start with "!".
func (r replica) shows(path string, parts ...string) {
	r.t.Helper()
	testbed.Eventually(r.t, func() error {
		_, source := r.get(path)
		if strings.Contains(source, "hunter2") || strings.Contains(source, "<img src=x") {
			r.t.Fatalf("/%s has an env value or a user's markup:\n%s", path, source)
		}
		text := strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(blockEnd.ReplaceAllString(source, " "), ""))), " ")
		for _, part := range parts {
			if rest, negated := strings.CutPrefix(part, "!"); strings.Contains(text, rest) == negated {
				return fmt.Errorf("want %q at /%s:\n%s", part, path, text)
			}
		}
		return nil
	})
}
