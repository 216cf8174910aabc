package page_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func TestARemoteThatRefusesOrHangsIsNeverInSync(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	var fault atomic.Value
	fault.Store("")
	backend := f.Handler()
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch fault.Load() {
		case "refuse":
			http.Error(w, "no", http.StatusForbidden)
		case "hang":
			if r.Method == http.MethodPost {
				_, _ = io.Copy(io.Discard, r.Body) // Only then does the server see the client leave.
				<-r.Context().Done()
				return
			}
			fallthrough
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(remote.Close)
	r := f.followAt(remote.URL, page.Config{}, nil)
	b.open(r, "", "In sync")

	fault.Store("refuse")
	b.reads("axsync cannot read the source. That began", "62 Running", "!In sync")
	b.finds("document.querySelector('.hero.bad') && document.querySelector('[role=alert] time')")
	b.open(r, page.CommitPath(f.Git("rev-parse", "HEAD")), "cannot read the source", "!In sync")

	fault.Store("hang")
	b.open(r, "", "In sync")
	f.edit("gateways.yaml", "proxy.example.com", "new.example.com", "Move the proxy")
	b.reads("axsync cannot read the source. That began", "the transfer was cut", "!In sync")
}

func TestAFailureComesFirstWithItsExitCode(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync", "62 Running")
	f.finish(0, "librarian", "review-1", "review-2", "review-3", "review-4", "review-5")
	f.finish(42, "triage")
	b.open(r, "", "In sync, 1 task failed", "Needs attention 1 task", "triage Failed coding CommandFailed the command exited with code 42", "!cgroup")
	b.finds("document.querySelectorAll('#attention tbody tr').length == 1")
	b.open(r, "tasks?phase=Succeeded", "librarian Succeeded research Completed", "!cgroup")
	b.open(r, "task?name=triage", "Exit code 42", "1 CommandFailed 42 apply", "no cgroup is delegated")
}

func TestARejectedOrDeferredCommitIsHeadedAsSuch(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync")

	f.replace("tasks.yaml", "command: [read]", "comand: [read]")
	broken := f.edit("gateways.yaml", "port: 80", "prot: 80", "Break two files")
	r.shows("", "not valid")
	for _, path := range []string{"", page.CommitPath(broken[:7])} {
		b.open(r, path, "tasks.yaml:17", "gateways.yaml:15", `"command"`, `"port"`)
	}

	f.freeze(state.Freeze{By: "test", Reason: "release day"})
	f.Git("revert", "--no-edit", "HEAD")
	f.edit("gateways.yaml", "{host: arxiv.org,", "{host: held.example.com}, {host: arxiv.org,", "Grant")
	r.shows("", "Grant", "!not valid")
	b.open(r, "", "Frozen by test: release day", "!Applying")
	b.finds("document.querySelector('h1').innerText == 'Frozen'")
}

func TestAFreezeByTheCalendarIsHeadedFrozen(t *testing.T) {
	f := newFleet(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync")
	now := time.Now().UTC()
	f.replace("axsync.yaml", "tasks:", fmt.Sprintf("policy:\n  freezes: [{name: break, from: %s, to: %s, reason: holidays}]\ntasks:",
		now.AddDate(0, 0, -2).Format(time.DateOnly), now.AddDate(0, 0, 2).Format(time.DateOnly)))
	f.edit("gateways.yaml", "{host: arxiv.org,", "{host: held.example.com}, {host: arxiv.org,", "Grant")
	r.shows("", "Frozen deferred:", "holidays", "!Applying")
}

func TestBlocksAndRollbacksAreShown(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync")
	first := f.Git("rev-parse", "HEAD")
	must(f.reconciler().Block(t.Context(), testLock, egress.Endpoint{Host: "arxiv.org"}, markup))
	r.shows("reach?host=arxiv.org", "No task can reach", "arxiv.org:* is blocked, by test")
	b.open(r, "", "In sync, under 1 order", "arxiv.org:* is blocked", markup)

	second := f.edit("tasks.yaml", "command: [read]", "command: [write]", "Write")
	r.shows("", "In sync", second[:7])
	repository, _, err := source.OpenWorkTree(f.Dir)
	testbed.Check(t, err)
	defer repository.Close()
	once := &sync.Once{Reconciler: f.reconciler(), Lock: testLock, Show: func(*plan.Plan) error { return nil }}
	once.History = sync.History{Repository: repository, Path: "."}
	once.Loaded = must(once.History.At(second))
	testbed.Check(t, once.Rollback(t.Context(), first, "it loops"))
	b.reads("Rolled back", "In force: "+first[:7], "it loops", "axsync rollback --end --fleet acme", "!In sync")
	b.open(r, page.CommitPath(first), "In force, by a rollback")
}

func TestPullRequestsOnALeaderAndAStandby(t *testing.T) {
	f, b, host := newFleet(t), newBrowser(t), githubtest.New(t)
	leader := f.followAt(f.Dir, page.Config{}, host)
	leader.shows("", "In sync", "None is open")
	standby := f.followAt(f.Dir, page.Config{}, host)

	for number, edit := range [][2]string{{"{host: arxiv.org,", "{host: pypi.org}, {host: arxiv.org,"}, {"port: 80", `"` + markup + `": 80`}} {
		f.pull(host, number+1, "gateways.yaml", edit[0], edit[1])
	}
	leader.shows("", "Agents gain reach", "Not valid, 1 error")
	b.open(leader, "", "Open pull requests")
	b.click("#pulls tr:last-child a")
	b.reads("#1", "Agents gain reach", "+ pypi.org:443", "librarian")
	b.open(leader, "pull?number=2", "Not valid, 1 error", markup)
	b.open(leader, "pull?number=3", "No such open pull request")

	commit := f.edit("gateways.yaml", "proxy.example.com", "new.example.com", "Move the proxy")
	standby.shows("", "The leader has applied "+commit[:7], "new.example.com:443")
	b.open(standby, "", "Standing by", "Move the proxy", "62 Running", "– Drifted", "Only the leader knows.", "!None is open", "!In sync")
	b.open(standby, "pull?number=1", "Only the leader knows of pull requests")
}

// pull opens a pull request with one edit.
func (f *fleet) pull(host *githubtest.Server, number int, file, before, after string) {
	f.Git("checkout", "--quiet", "--detach")
	head := f.edit(file, before, after, "Propose")
	f.Git("update-ref", fmt.Sprintf("refs/pull/%d/head", number), head)
	f.Git("checkout", "--quiet", "main")
	host.OpenPull(head, false)
}
