package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
)

const (
	syncContext  = "axsync/acme"
	planContext  = "axsync/acme (plan)"
	driftContext = "axsync/acme (drift)"
)

type edits = map[string]string

func TestPullRequestsArePlannedAsMergedIntoTheCurrentBase(t *testing.T) {
	f := newHostedFleet(t)
	_, stop := f.follow()
	first, _ := f.open("first", false, edits{
		"x.yaml": taskYAML("x", "true"), "gateway.yaml": gatewayYAML("first.example.com", "b.example.com", "c.example.com", "d.example.com"),
	})
	second, _ := f.open("second", false, edits{"gateway.yaml": gatewayYAML("a.example.com", "b.example.com", "c.example.com", "second.example.com")})
	clash, clashHead := f.open("clash", false, edits{"gateway.yaml": gatewayYAML("clash.example.com", "b.example.com", "c.example.com", "d.example.com")})
	holds(t, becomes(t, "Gains", f.comment(second)), "`second.example.com:443` for `default/worker`\n")
	becomes(t, "Creates", f.comment(first))
	becomes(t, "^success", f.statuses(clashHead, planContext))

	merged := f.merge(first, "first")
	becomes(t, "success: in sync: 2 tasks\n$", f.statuses(merged, syncContext))
	outcome := becomes(t, "Merged and applied", f.comment(first))
	holds(t, outcome, "the same, 1 created, 2 updated", "**Creates:** 1 task, `default/x`")
	holds(t, becomes(t, "for `default/worker` and `default/x`", f.comment(second)), "!Removes", "!first.example.com", "!a.example.com")
	holds(t, becomes(t, "Conflicts with its base", f.comment(clash)), "`gateway.yaml`")
	becomes(t, "failure: Conflicts with its base: gateway.yaml\n$", f.statuses(clashHead, planContext))
	f.staysQuiet()

	// All that a restart needs is on GitHub.
	stop()
	writes, _ := f.github.Usage()
	f.follow()
	f.staysQuiet()
	if now, _ := f.github.Usage(); now != writes || f.comment(first)() != outcome {
		t.Errorf("a restart wrote %d times, and left:\n%s", now-writes, f.comment(first)())
	}
}

func TestTheOutcomeSaysHowItDiffersFromTheReviewedPlan(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	becomes(t, "success", f.statuses(f.Git("rev-parse", "main"), syncContext))
	// The comment is made and its reply is lost, which must not lead to a second one.
	f.github.Fail(githubtest.Fault{Method: http.MethodPost, Code: http.StatusBadGateway, TakesEffect: true})
	number, head := f.open("topic", false, edits{"x.yaml": taskYAML("x", "true")})
	becomes(t, "success", f.statuses(head, planContext))
	f.branch("topic", edits{"gateway.yaml": gatewayYAML("late.example.com")})
	f.merge(number, "topic")
	holds(t, becomes(t, "Merged and applied", f.comment(number)), "**not the same.** Planned: 1 to create. Applied: 1 created, 2 updated.",
		"`Task default/worker` was updated, which was not in the plan; it gained `late.example.com:443`",
		"`Task default/x` was created in another way than planned")
}

func TestAPullRequestThatLeavesTheFleetAloneGetsOnlyAStatus(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	number, head := f.open("docs", false, edits{"README.md": "Theirs\n"})
	becomes(t, "^success: No changes\n$", f.statuses(head, planContext))
	f.Write("README.md", "Ours\n")
	becomes(t, "success", f.statuses(f.Commit("Conflict outside the fleet"), syncContext))
	f.staysQuiet()
	holds(t, f.statuses(head, planContext)(), "!failure")
	if comments := f.github.Comments(number); len(comments) > 0 {
		t.Errorf("it got the comments %v", comments)
	}
}

func TestAForkIsPlannedOffline(t *testing.T) {
	f := newHostedFleet(t)
	var lookUps atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		lookUps.Add(1)
		http.NotFound(w, r)
	}))
	defer registry.Close()
	withKey := func(value string) string {
		return taskYAML("worker", "true") + "  env: [{name: KEY, value: '" + value + "'}]\n"
	}
	f.Write("worker.yaml", withKey("${KEY}"))
	f.Commit("Use a secret")
	f.env = append(f.env, "KEY=hunter2")
	f.follow("--var", "KEY", "--self-heal=false")
	f.openEgress("live.example.com")
	becomes(t, "open", f.issues)

	// Were the secret loaded, a right guess would show as no change.
	change := edits{
		"worker.yaml": withKey("hunter2"),
		"new.yaml":    taskYAML("new", "true") + "  image: " + strings.TrimPrefix(registry.URL, "http://") + "/agent:v1\n",
	}
	fork, _ := f.open("fork", true, change)
	holds(t, becomes(t, "Planned offline", f.comment(fork)), "env.KEY", "`default/new`", "!live.example.com", "!drifted", "!hunter2")
	if lookUps.Load() > 0 {
		t.Error("a fork's image was looked up")
	}

	own, _ := f.open("own", false, change)
	holds(t, becomes(t, "cannot be applied", f.comment(own)), "!env.KEY", "1 task had drifted")
	if lookUps.Load() == 0 {
		t.Error("the image of a branch was not looked up")
	}
}

func TestAPullRequestCannotRenameOrEmptyTheFleet(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	_, renames := f.open("rename", false, edits{"axsync.yaml": "fleet: other\n"})
	_, empties := f.open("empty", false, edits{"worker.yaml": ""})
	broken, breaks := f.open("break", false, edits{"worker.yaml": strings.Replace(taskYAML("worker", "true"), "command", "comand", 1)})
	becomes(t, "^failure: Cannot be planned: it changes the name of fleet acme", f.statuses(renames, planContext))
	becomes(t, "^failure: Denied by policy: prune-guard", f.statuses(empties, planContext))
	becomes(t, "^failure: Not valid, 1 error: worker.yaml:6", f.statuses(breaks, planContext))

	f.merge(broken, "break")
	becomes(t, "Merged, and not applied", f.comment(broken))
	mend, _ := f.open("mend", false, edits{"worker.yaml": taskYAML("worker", "true")})
	becomes(t, "Restarts", f.comment(mend))
}

const noDebug = "fleet: acme\npolicy:\n  rules:\n    - {name: no-debug, for: Task, deny: task.debug, message: debug opens a shell}\n"

func TestTheBasesRulesJudgeAPullRequestThatDropsThem(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", noDebug)
	f.Commit("Add a rule")
	f.follow()
	for _, fromFork := range []bool{false, true} {
		number, head := f.open(fmt.Sprint("fork-", fromFork), fromFork, edits{
			"axsync.yaml": "fleet: acme\n", "x.yaml": taskYAML("x", fmt.Sprint(fromFork)) + "  debug: true\n",
		})
		holds(t, becomes(t, "Denied by policy", f.comment(number)), "`no-debug`", "debug opens a shell", "The rules change")
		becomes(t, "^failure: Denied by policy: no-debug", f.statuses(head, planContext))
	}
	only, _ := f.open("only", false, edits{"axsync.yaml": "fleet: acme\n"})
	becomes(t, "### ⚠️ The rules change", f.comment(only))
	_, typo := f.open("typo", false, edits{"axsync.yaml": strings.Replace(noDebug, "task.debug", "task.debog", 1)})
	becomes(t, "^failure: Not valid, 1 error: axsync.yaml:4", f.statuses(typo, planContext))
}

func TestThePlansStatusWaitsForAnApprovalOfTheHead(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", strings.Replace(noDebug, "deny:", "approvers: [lead], requireApproval:", 1))
	f.Commit("Add a rule")
	f.follow()
	number, head := f.open("topic", false, edits{"x.yaml": taskYAML("x", "true") + "  debug: true\n"})
	becomes(t, "^pending: Needs approval: no-debug, from lead: .* for default/x\n$", f.statuses(head, planContext))
	f.github.Review(number, "lead", "APPROVED")
	becomes(t, "\nsuccess: .*\n$", f.statuses(head, planContext))
	f.github.Review(number, "lead", "DISMISSED")
	becomes(t, "\nsuccess: .*\npending: ", f.statuses(head, planContext))
	holds(t, f.comment(number)(), "Needs approval")
}

func TestASettingThatDeletesTasksShowsInThePlan(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("x.yaml", taskYAML("x", "true"))
	f.Commit("Add a task")
	f.follow()
	f.Remove("x.yaml")
	becomes(t, "success", f.statuses(f.Commit("Retire it"), syncContext))
	number, _ := f.open("topic", false, edits{"axsync.yaml": "fleet: acme\nprune: {keep: 0s}\n"})
	becomes(t, "Removes.*`default/x` \\(deleted with its files, for good", f.comment(number))
}

func TestALargePlanIsOneCommentInWhichTextStaysText(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	var tasks []string
	for i := range 500 {
		tasks = append(tasks, taskYAML(fmt.Sprint("t", i), "echo ``` @acme/team ::error "+strings.Repeat("日本語🙂", 20))+
			fmt.Sprintf("  env: [{name: V%d, value: x}]\n", i))
	}
	head := f.branch("large", edits{"many.yaml": strings.Join(tasks, "---\n"), "worker.yaml": ""})
	f.Git("update-ref", "refs/heads/large", f.Git("commit-tree", head+"^{tree}", "-p", head, "-m", "Allow\n\nAxsync-Allow-Prune: true"))
	head = f.Git("rev-parse", "large")
	number := f.github.OpenPull(f.Git("rev-parse", "main"), false)
	// Ours must be found behind a page of imitations, and none of them be taken for it.
	for range 120 {
		f.github.AddComment(number, githubtest.Author, "<!-- axsync:comment acme -->\nmine")
	}
	f.github.Push(number, head)
	holds(t, becomes(t, "Cut to fit", f.comment(number)), "**Creates:** 500 tasks", "**Removes:** 1 running task, `default/worker`", "\n````diff\n", "日本語")
	becomes(t, "^success: Agents gain reach: 500 to create, 1 to retire", f.statuses(head, planContext))

	f.merge(number, "large")
	becomes(t, "Merged.*Cut to fit", f.comment(number))
	holds(t, f.github.Comments(number)[0].Body, "mine")
}

func TestTwoEnvironmentsReportApart(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", "fleet: acme\nenvironments:\n  prod: {vars: {HOST: prod.example.com}}\n  test: {vars: {HOST: 10.0.0.1}}\n")
	f.Commit("Declare environments")
	f.follow("--env", "prod")
	other := &hostedFleet{newGitFleet(t), f.github}
	other.Repo, other.env = f.Repo, append(other.env, "AXSYNC_GITHUB_API="+f.github.URL, "AXSYNC_GITHUB_REPO="+githubtest.Repo)
	other.follow("--env", "test")

	number, head := f.open("topic", false, edits{"gateway.yaml": gatewayYAML("${HOST}")})
	becomes(t, "^success", f.statuses(head, "axsync/acme/prod (plan)"))
	becomes(t, "^failure", f.statuses(head, "axsync/acme/test (plan)"))
	merged := f.merge(number, "topic")
	becomes(t, "success: in sync: 1 task\n$", f.statuses(merged, "axsync/acme/prod"))
	becomes(t, "^failure: gateway.yaml", f.statuses(merged, "axsync/acme/test"))
	if comments := f.github.Comments(number); len(comments) != 2 {
		t.Errorf("got %d comments, want one for each environment", len(comments))
	}
}

func TestARateLimitDelaysOnlyTheReports(t *testing.T) {
	for name, code := range map[string]int{"403": http.StatusForbidden, "429": http.StatusTooManyRequests} {
		t.Run(name, func(t *testing.T) {
			f := newHostedFleet(t)
			log, _ := f.follow()
			number, _ := f.open("topic", false, edits{"x.yaml": taskYAML("x", "true")})
			becomes(t, "Creates", f.comment(number))
			f.github.Fail(githubtest.Fault{Method: http.MethodPost, Code: code, Header: map[string]string{"Retry-After": "2"}})
			merged := f.merge(number, "topic")
			becomes(t, "created.*default/x", log)
			becomes(t, "Merged and applied", f.comment(number))
			if text := becomes(t, "success", f.statuses(merged, syncContext)); strings.Count(text, "success") != 1 {
				t.Errorf("the statuses are:\n%s", text)
			}
		})
	}
}

func TestAFailedReviewIsTriedAgainBeforeTheNextPoll(t *testing.T) {
	f := newHostedFleet(t)
	number, _ := f.open("topic", false, edits{"x.yaml": taskYAML("x", "true")})
	_, stop := f.follow()
	becomes(t, "default/x", f.comment(number))
	stop()

	f.github.Push(number, f.branch("topic", edits{"y.yaml": taskYAML("y", "true")}))
	f.github.Fail(githubtest.Fault{Method: http.MethodPatch, Code: http.StatusBadGateway})
	log, _ := f.follow("--interval", "1h")
	becomes(t, "cannot review a pull request yet", log)
	becomes(t, "default/y", f.comment(number))
}

func TestTheLoopGoesOnWhileGitHubAsksForAnHour(t *testing.T) {
	f := newHostedFleet(t)
	f.github.Fail(githubtest.Fault{Code: http.StatusTooManyRequests, Header: map[string]string{"Retry-After": "3600"}})
	log, _ := f.follow()
	f.Write("x.yaml", taskYAML("x", "true"))
	f.Commit("Add a task")
	becomes(t, "created.*default/x", log)
	if requests := f.github.Requests(); len(requests) > 1 {
		t.Errorf("the loop pressed on: %v", requests)
	}
}

// chat collects what is posted to a notification webhook.
func (f *hostedFleet) chat() func() string {
	var mutex sync.Mutex
	var posts strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mutex.Lock()
		defer mutex.Unlock()
		_, _ = io.Copy(&posts, r.Body)
	}))
	f.t.Cleanup(server.Close)
	f.env = append(f.env, "AXSYNC_NOTIFY_URL="+server.URL)
	return func() string {
		mutex.Lock()
		defer mutex.Unlock()
		return posts.String()
	}
}

func TestDriftHasAStatusAndOneIssue(t *testing.T) {
	f := newHostedFleet(t)
	chat, tip := f.chat(), f.Git("rev-parse", "HEAD")
	_, stop := f.follow("--self-heal=false")
	f.openEgress("one.example.com")
	becomes(t, "^#1 open.*though Git does not allow it:\\*\\* `one.example.com:443`", f.issues)
	becomes(t, "failure: differs from Git", f.statuses(tip, driftContext))
	becomes(t, `"event":"drift".*one.example.com`, chat)
	f.openEgress("two.example.com")
	becomes(t, "^#1 open.*two.example.com", f.issues)
	f.axsync(0, nil, "apply", "--local", "--yes")
	becomes(t, "^#1 closed", f.issues)
	becomes(t, "success: no drift\n$", f.statuses(tip, driftContext))
	f.openEgress("three.example.com")
	holds(t, becomes(t, "^#1 open.*three.example.com", f.issues), "!#2")

	stop()
	f.follow()
	becomes(t, "^#1 closed", f.issues)
	becomes(t, "success: drift was healed", f.statuses(tip, driftContext))
	becomes(t, `"event":"healed".*three.example.com`, chat)
	holds(t, f.axsync(0, nil, "history", "--local"), "drift")

	f.Write("worker.yaml", "kind: Task\napiVersion: ax.io/v1alpha1\n")
	f.Commit("Break it")
	becomes(t, `"event":"failed"`, chat)
	f.Git("revert", "--no-edit", "HEAD")
	becomes(t, `"event":"recovered"`, chat)
}

func TestAMergeDuringAFreezeIsSaidToBeDeferred(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	number, _ := f.open("topic", false, edits{"x.yaml": taskYAML("x", "true")})
	becomes(t, "Creates", f.comment(number))
	f.axsync(0, nil, "freeze", "--local")
	f.merge(number, "topic")
	becomes(t, "Merged, and deferred", f.comment(number))
	f.axsync(0, nil, "unfreeze", "--local")
	becomes(t, "Merged and applied", f.comment(number))
}
