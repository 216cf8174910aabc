package page_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

const markup = "<img src=x onerror=alert(1)>"

func keyOf(name string) manifest.Key {
	return manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: name}
}

func TestThePagesFollowTheFleet(t *testing.T) {
	f := newFleet(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync", "63 Tasks 62 Running", "1 Suspended", "0 Drifted", "Start the coding and research agents", "and 59 more")
	r.shows("tasks", "1–50 of 63", "librarian Running research", "!triage")
	r.shows("tasks?page=99", "51–63 of 63", "triage")
	r.shows("tasks?q=RESEARCH&phase=Suspended", "All 2", "nightly-digest", "!librarian")
	r.shows("tasks?like=librarian", "nightly-digest", "!review")
	r.shows("task?name=default/triage", "tasks.yaml:1", "env.PASSWORD not shown", markup, "Ready True", "x-api-key from ate-secret://", "create by git")

	commit := f.edit("gateways.yaml", "proxy.example.com", "new.example.com", markup)
	r.shows(page.CommitPath(commit), "In sync", markup, "+new.example.com:443 −proxy.example.com:443")
	r.shows("history", markup, "Start the coding")

	broken := f.edit("tasks.yaml", "command: [read]", `"`+markup+`": 1`, "Break it")
	r.shows("", "The latest revision is not valid", "tasks.yaml:17", "In force: "+commit[:7], "62 Running")
	r.shows(page.CommitPath(broken), "Not valid", "unknown field")

	f.Git("revert", "--no-edit", "HEAD")
	f.edit("tasks.yaml", "name: librarian", "name: archivist", "Rename")
	r.shows("", "In sync", "1 Retired")
	r.shows("reach?host=arxiv.org", "archivist", "!librarian")

	for _, path := range []string{"task?name=nobody", "commit?id=../x", "pull?number=1", "assets/", "nothing"} {
		if status, _ := r.get(path); status != http.StatusNotFound {
			t.Errorf("/%s has status %d, want 404", path, status)
		}
	}

	f.stopRuntime()
	r.shows("", "The fleet cannot be read", "This is how it stood", "1 Retired", "!In sync")
}

func TestTheSearchMatchesAsTheGatewayDoes(t *testing.T) {
	r := newFleet(t).follow(page.Config{})
	r.shows("", "In sync", "62 Running")
	for asked, answer := range map[string]string{
		"api.anthropic.com":                 "63 tasks can reach api.anthropic.com.",
		"API.GitHub.com.:443":               "61 tasks can reach api.github.com:443",
		"api.github.com:80":                 "No task can reach",
		"https://en.wikipedia.org/wiki/Git": "2 tasks can reach en.wikipedia.org:443",
		"wikipedia.org":                     "No task can reach",
		"a.b.wikipedia.org":                 "No task can reach",
		"arxiv.org":                         "2 tasks can reach",
		"https://arxiv.org":                 "No task can reach",
		"a_b":                               "That is no host",
		"a.org:99999":                       "a port is from 1 to 65535",
	} {
		r.shows("reach?host="+asked, answer)
	}
}

func TestTheSearchAnswersForWhatTasksHoldAndNotForGit(t *testing.T) {
	f := newFleet(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync")

	t.Log("a grant that a rule holds back is not held")
	f.edit("axsync.yaml", "tasks:", "policy:\n  rules: [{name: grants, for: Change, requireApproval: 'true', message: ask}]\ntasks:", "Add a rule")
	f.edit("gateways.yaml", "{host: arxiv.org,", "{host: held.example.com}, {host: arxiv.org,", "Grant")
	r.shows("task?name=librarian", "Git differs: +held.example.com:443")
	r.shows("", "Waiting for approval", "axsync approve")
	r.shows("reach?host=held.example.com", "No task can reach")
	r.shows("reach?host=arxiv.org", "2 tasks can reach")

	t.Log("one that was made behind Git's back is")
	key := keyOf("triage")
	actor, policy := must(f.target.Substrate.Actor(t.Context(), key)), must(f.target.Substrate.Policy(t.Context(), key))
	open := egress.Policy{{Host: "*", Port: 443, Protocol: egress.Passthrough}}
	must(f.target.Substrate.Writer(func() error { return nil }).SetPolicy(t.Context(), actor, policy, func(egress.Policy) egress.Policy { return open }))
	r.shows("reach?host=held.example.com", "1 task can reach", "triage", "*:443 wildcard")
	r.shows("tasks?phase=Attention", "triage Running coding Drifted")
}

func TestLookingWakesNoTask(t *testing.T) {
	f := newFleet(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync")
	r.shows("task?name=triage", "Ready True")
	reconciler := &sync.Reconciler{Target: f.target, Identity: plan.Identity{Fleet: "acme"}}
	if err := reconciler.Locked(t.Context(), sync.Lock{Holder: "suspend", Timeout: time.Minute}, func(applier *apply.Applier) error {
		_, err := reconciler.Do(t.Context(), applier, sync.Each([]manifest.Key{keyOf("triage")}, lifecycle.Suspend{}), "test")
		return err
	}); err != nil {
		t.Fatal(err)
	}
	r.shows("", "2 Suspended")
	r.shows("task?name=triage", "Ready False TaskSuspended")
	if actor := must(f.target.Substrate.Actor(t.Context(), keyOf("triage"))); actor.IsUp() {
		t.Errorf("the task is %s", actor.State)
	}
}

func TestAStandbyShowsWhatTheLeaderApplied(t *testing.T) {
	f := newFleet(t)
	f.follow(page.Config{}).shows("", "In sync")
	standby := f.follow(page.Config{})
	commit := f.edit("gateways.yaml", "proxy.example.com", "new.example.com", "Move the proxy")
	standby.shows("", "Applied", commit[:7]+" Move the proxy", "stands by", "62 Running", "new.example.com:443")
}
