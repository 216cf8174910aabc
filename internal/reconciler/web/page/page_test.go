package page_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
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

	r.answers(http.StatusNotFound, "task?name=nobody", "task?name=a/b/c", "task", "tasks?like=nobody", "commit?id=../x", "commit", "apply", "apply?id=0", "pull?number=1", "assets/", "nothing")
	r.answers(http.StatusOK, "history?page=99999999999", "history?host=a_b", "assets/idiomorph-LICENSE.txt")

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
		"*.wikipedia.org":                   "2 tasks can reach a host under *.wikipedia.org.",
		"*.org":                             "2 tasks can reach a host under *.org. A wildcard stands for one label. Tasks also reach hosts further down, such as *.wikipedia.org",
		"*:80":                              "2 tasks can reach a host under *:80",
		"*.github.com:80":                   "No task can reach",
		"http://api.github.com:443":         "No task can reach",
		"ssh://api.github.com:443":          "No task can reach",
		"git@api.github.com:acme/app":       "No task can reach api.github.com:22",
		"gopher://api.github.com":           "the port of gopher:// is not known",
		"a_b":                               "That is no host",
		"a.org:99999":                       "a port is from 1 to 65535",
	} {
		r.shows("reach?host="+asked, answer)
	}
}

func TestTheSearchAnswersForWhatTasksHoldAndNotForGit(t *testing.T) {
	f := newFleet(t)
	f.driftInterval = 500 * time.Millisecond
	r := f.follow(page.Config{Flags: "--local"})
	r.shows("", "In sync")

	t.Log("a grant that a rule holds back is not held")
	f.edit("axsync.yaml", "tasks:", "policy:\n  rules: [{name: grants, for: Change, requireApproval: 'true', message: ask}]\ntasks:", "Add a rule")
	f.edit("gateways.yaml", "{host: arxiv.org,", "{host: held.example.com}, {host: arxiv.org,", "Grant")
	r.shows("task?name=librarian", "Git differs: +held.example.com:443")
	r.shows("", "Waiting for approval", "axsync approve --list --local --fleet acme")
	id := must(f.target.State.Head(t.Context(), "acme")).Approvals[0].ID
	r.shows(page.CommitPath(f.Git("rev-parse", "HEAD")), "run axsync approve "+id+" --local --fleet acme.")
	r.shows("reach?host=held.example.com", "No task can reach")
	r.shows("reach?host=arxiv.org", "2 tasks can reach")

	t.Log("one that was made behind Git's back is")
	key := keyOf("triage")
	actor, policy := must(f.target.Substrate.Actor(t.Context(), key)), must(f.target.Substrate.Policy(t.Context(), key))
	open := egress.Policy{{Host: "*", Port: 443, Protocol: egress.Passthrough}}
	must(f.target.Substrate.Writer(func() error { return nil }).SetPolicy(t.Context(), actor, policy, func(egress.Policy) egress.Policy { return open }))
	r.shows("reach?host=held.example.com", "1 task can reach", "triage", "*:443 wildcard")
	r.shows("tasks?phase=Attention", "triage Running coding Drifted")
	r.shows("reach", "coding 1 of 2", "coding 2 of 2", "a numbered box for each set of hosts")
}

func TestADenialWithNoChangeToATaskIsNeverInSync(t *testing.T) {
	f := newFleet(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync")
	f.edit("axsync.yaml", "tasks:", "policy: {budgets: [{atespace: default, tasks: 10}]}\ntasks:", "Lower the budget")
	r.shows("", "Not fully applied", "its budget is 10")
	f.Write("README.md", "words")
	f.Commit("Explain")
	r.shows("", "Explain", "Not fully applied", "its budget is 10", "!In sync")
}

func TestLookingWakesNoTask(t *testing.T) {
	f := newFleet(t)
	r := f.follow(page.Config{Access: page.Access{Token: token}})
	r.shows("", "In sync")
	r.shows("task?name=triage", "Ready True")
	must(f.reconciler().Command(t.Context(), testLock, sync.Events{keyOf("triage"): lifecycle.Suspend{}}))
	r.shows("", "2 Suspended")
	r.shows("task?name=triage", "Ready False TaskSuspended")
	r.shows("log?name=triage", "this page wakes nothing", "axsync logs default/triage --fleet acme")
	if actor := must(f.target.Substrate.Actor(t.Context(), keyOf("triage"))); actor.IsUp() {
		t.Errorf("the task is %s", actor.State)
	}
}

func TestAClusterSaysThatItCountsNothing(t *testing.T) {
	t.Parallel()
	r := startFleet(t, &local.Cluster{RouterTimeout: time.Minute}).follow(page.Config{})
	const unknown = "this target keeps no request log and counts no tokens"
	r.shows("", "In sync")
	r.shows("usage", unknown, "!Tokens by day")
	r.shows("task?name=triage", unknown, "Ready True", "!No token is counted", "!has nothing of this task")
	r.shows("reach?use=unused", unknown, "api.github.com:443", "!unused")
}
