package page_test

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/extras"
	"github.com/axsync/axsync/sync"
)

// fleet is testdata/fleet in Git, on a simulated runtime.
type fleet struct {
	*testbed.Repo
	t           *testing.T
	home        local.Home
	target      sync.Target
	stopRuntime func()
	// viewed, if set, is the client through which the page reads.
	viewed        *substrate.Client
	driftInterval time.Duration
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
	return startFleet(t, nil)
}

// noSweep is this long because sweeps begin on the clock: an hourly one could fall into any test.
const noSweep = 200 * 365 * 24 * time.Hour

// startFleet takes a nil cluster for the embedded runtime as it is.
func startFleet(t *testing.T, cluster *local.Cluster) *fleet {
	t.Helper()
	f := &fleet{Repo: testbed.NewRepo(t), t: t, home: local.Home(testbed.ShortDir(t)), driftInterval: noSweep}
	for _, file := range must(filepath.Glob("testdata/fleet/*")) {
		f.Write(filepath.Base(file), string(must(os.ReadFile(file))))
	}
	f.Commit("Start the coding and research agents")
	f.stopRuntime = localtest.Serve(t, f.home, local.Options{Sandbox: local.Simulated, Cluster: cluster})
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

func (f *fleet) replace(file, before, after string) {
	f.t.Helper()
	content := string(must(os.ReadFile(filepath.Join(f.Dir, file))))
	if !strings.Contains(content, before) {
		f.t.Fatalf("%s has no %q", file, before)
	}
	f.Write(file, strings.Replace(content, before, after, 1))
}

func (f *fleet) edit(file, before, after, subject string) string {
	f.t.Helper()
	f.replace(file, before, after)
	return f.Commit(subject)
}

var testLock = sync.Lock{Holder: "test", Timeout: time.Minute}

func (f *fleet) reconciler() *sync.Reconciler {
	return &sync.Reconciler{Target: f.target, Identity: plan.Identity{Fleet: "acme"}}
}

// finish ends runs as a runner on a machine with no cgroups reports it.
func (f *fleet) finish(code int, names ...string) {
	events := sync.Events{}
	for _, name := range names {
		events[keyOf(name)] = lifecycle.Exited{Template: must(f.target.Substrate.Actor(f.t.Context(), keyOf(name))).Template, Outcome: &state.Outcome{
			Time: time.Now().UTC().Truncate(time.Second), Ran: true, ExitCode: code,
			Conditions: []launch.Condition{{Type: "LimitsEnforced", Status: "False", Reason: "NoCgroup", Message: "no cgroup is delegated"}},
		}}
	}
	must(f.reconciler().Command(f.t.Context(), testLock, events))
}

func (f *fleet) freeze(freeze state.Freeze) {
	testbed.Check(f.t, f.reconciler().Locked(f.t.Context(), testLock, func(writer *apply.Applier) error {
		return writer.Amend(f.t.Context(), "test", "frozen: "+freeze.Reason, func(head *state.Head) { head.Freeze = freeze })
	}))
}

// call enters a task's requests in the ledger as the gateway would. Only one process can have
// that open, so it restarts the runtime.
func (f *fleet) call(requests map[string][]*extras.Request) {
	uids := map[string]string{}
	for name := range requests {
		uids[name] = must(f.target.Substrate.Actor(f.t.Context(), keyOf(name))).UID
	}
	f.stopRuntime()
	book := must(ledger.Open(filepath.Join(string(f.home), "ledger"), log.New(io.Discard)))
	for name, list := range requests {
		run := must(book.Run("default/"+name, ledger.RunID{Key: uids[name], Number: 1}))
		for _, request := range list {
			request.Time, request.Port, request.Tls = time.Now().UnixNano(), 443, true
			if request.Refused != "" {
				run.Log(request)
				continue
			}
			run.Begin(request)
			if request.Tokens != nil {
				charge, _ := run.Charge(egress.Meter{})
				charge.Settle(request.Model, request.Tokens)
			}
			run.End(request)
		}
	}
	testbed.Check(f.t, book.Close())
	f.stopRuntime = localtest.Serve(f.t, f.home, local.Options{Sandbox: local.Simulated})
}

// replica is a loop that heals no drift, and its page.
type replica struct {
	*httptest.Server
	t *testing.T
	// root has the token, if there is one.
	root string
}

func identify(settings manifest.Settings) (plan.Identity, error) {
	return plan.Identity{Fleet: settings.Name}, nil
}

func (f *fleet) follow(config page.Config) replica { return f.followAt(f.Dir, config, nil) }

// followAt reviews pull requests if it is given a host.
func (f *fleet) followAt(remote string, config page.Config, host *githubtest.Server) replica {
	options := source.GitOptions{URL: remote, Branch: "main"}
	git := must(source.OpenGit(options))
	loop := &sync.Loop{Source: git, Repository: git.Repository}
	if host == nil {
		return f.serve(loop, config)
	}
	service := review.NewService(review.Config{
		Client:   must(github.NewClient(github.Config{Repo: githubtest.Repo, API: host.URL, Token: githubtest.Token})),
		Followed: git, Git: options, Target: f.target, Path: ".", Identify: identify, Interval: 200 * time.Millisecond, Log: log.New(io.Discard),
	})
	config.Pulls, loop.Report, loop.Leading = service.Open, service.Report, service.Lead
	return f.serve(loop, config, service.Run)
}

func (f *fleet) watch() replica {
	repository, _, err := source.OpenWorkTree(f.Dir)
	testbed.Check(f.t, err)
	f.t.Cleanup(func() { _ = repository.Close() })
	return f.serve(&sync.Loop{Source: must(source.WatchDir(f.Dir)), Repository: func() *source.Repository { return repository }}, page.Config{Watches: true})
}

func both[T any](first, second func(T)) func(T) {
	return func(news T) {
		if first(news); second != nil {
			second(news)
		}
	}
}

func (f *fleet) serve(loop *sync.Loop, config page.Config, jobs ...func(context.Context)) replica {
	target := f.target
	target.Substrate = cmp.Or(f.viewed, target.Substrate)
	seen := view.New(target, identify)
	server := httptest.NewUnstartedServer(nil)
	config.View, config.Commits, config.Listening = seen, loop.Repository, server.Listener.Addr()
	server.Config.Handler = page.New(config)
	server.Start()
	loop.Target, loop.Desired, loop.Identify, loop.Holder = f.target, sync.Desired{Path: "."}, identify, "run"
	loop.Interval, loop.DriftInterval, loop.Log = 100*time.Millisecond, f.driftInterval, log.New(io.Discard)
	loop.Listeners = sync.Listeners{
		Loaded: seen.Loaded, Report: both(seen.Report, loop.Report), Progress: seen.Progress, Leading: both(seen.Leading, loop.Leading), Outages: seen.Outages,
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	var running stdsync.WaitGroup
	for _, job := range append(jobs, loop.Run) {
		running.Go(func() { job(ctx) })
	}
	f.t.Cleanup(func() {
		cancel()
		running.Wait()
		server.Close()
		_ = loop.Source.Close()
	})
	address, _ := url.Parse(server.URL)
	if config.Token != "" {
		address.User = url.UserPassword("viewer", config.Token)
	}
	return replica{server, f.t, address.String() + "/"}
}

var (
	blockEnd = regexp.MustCompile(`</(td|th|dt|dd|b|title|text|li|div)>`)
	tag      = regexp.MustCompile(`<[^>]*>`)
)

func (r replica) get(path string) (status int, source string) {
	response, err := http.Get(r.root + path)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// shows waits until a page's text has each part, and none of those that start with "!".
func (r replica) shows(path string, parts ...string) {
	r.t.Helper()
	await(r.t, func() error {
		_, source := r.get(path)
		if strings.Contains(source, "hunter2") || strings.Contains(source, "<img src=x") {
			r.t.Fatalf("/%s has an env value or a user's markup:\n%s", path, source)
		}
		text := strings.Join(strings.Fields(html.UnescapeString(tag.ReplaceAllString(blockEnd.ReplaceAllString(source, " "), ""))), " ")
		return has(text, parts)
	})
}

// await asks seldom, since each try renders a page.
func await(t *testing.T, check func() error) {
	t.Helper()
	testbed.Eventually(t, func() error {
		err := check()
		if err != nil {
			time.Sleep(100 * time.Millisecond)
		}
		return err
	})
}

func has(text string, parts []string) error {
	for _, part := range parts {
		if rest, negated := strings.CutPrefix(part, "!"); strings.Contains(text, rest) == negated {
			return fmt.Errorf("want %q in:\n%s", part, text)
		}
	}
	return nil
}

func (r replica) answers(status int, paths ...string) {
	r.t.Helper()
	for _, path := range paths {
		if got, _ := r.get(path); got != status {
			r.t.Errorf("/%s has status %d, want %d", path, got, status)
		}
	}
}
