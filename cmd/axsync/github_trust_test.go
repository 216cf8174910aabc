package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
)

func TestAForksOwnRulesAreNotRun(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	number, _ := f.open("fork", true, edits{
		"axsync.yaml": strings.Replace(noDebug, "deny:", "approvers: [acme/private], requireApproval:", 1),
		"x.yaml":      taskYAML("x", "true") + "  debug: true\n",
	})
	holds(t, becomes(t, "The rules change", f.comment(number)), "a fork's own are not run", "`add rule no-debug`", "!Needs approval", "!acme/private")
	_, typo := f.open("typo", true, edits{"axsync.yaml": strings.Replace(noDebug, "task.debug", "task.debog", 1)})
	becomes(t, "^failure: Not valid, 1 error: axsync.yaml:4", f.statuses(typo, planContext))

	own, _ := f.open("own", false, edits{"axsync.yaml": noDebug, "y.yaml": taskYAML("y", "true") + "  debug: true\n"})
	becomes(t, "Denied by policy", f.comment(own))
}

func TestTheRulesOfABrokenBaseStillJudgeAFork(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", noDebug)
	f.Write("broken.yaml", "kind: Task\napiVersion: ax.io/v1alpha1\n")
	f.Git("add", ".")
	f.Git("commit", "--quiet", "--amend", "-m", "Start with no valid commit")
	f.env = append(f.env, "GITHUB_TOKEN="+githubtest.Token)
	f.loop("--sandbox", "simulated", "--repo", f.Dir, "--interval", "30ms")
	_, head := f.open("fork", true, edits{"axsync.yaml": "fleet: acme\n", "broken.yaml": taskYAML("x", "true") + "  debug: true\n"})
	holds(t, becomes(t, "\n", f.statuses(head, planContext)), "failure: Denied by policy: no-debug")
}

func TestASettingThatWillCostWorkLaterIsMentioned(t *testing.T) {
	f := newHostedFleet(t)
	_, stop := f.follow()
	number, head := f.open("topic", false, edits{"axsync.yaml": "fleet: acme\nprune: {keep: 0s}\n"})
	holds(t, becomes(t, "\n", f.statuses(head, planContext)), "The settings change: prune.keep", "→ 0s")
	holds(t, f.comment(number)(), "**The settings change:** `prune.keep")
	stop()
	job := f.step(githubtest.BotToken, f.checkOut(number, head, false))
	holds(t, f.axsync(0, job.env, "plan", "-o", "markdown"), "The settings change")
}

func TestAForkCannotTurnAnotherPullRequestsCommitGreen(t *testing.T) {
	f := newHostedFleet(t)
	registry := httptest.NewServer(http.NotFoundHandler())
	defer registry.Close()
	f.follow()
	_, head := f.open("own", false, edits{"x.yaml": taskYAML("x", "true") + "  image: " + strings.TrimPrefix(registry.URL, "http://") + "/agent:v1\n"})
	becomes(t, "^failure", f.statuses(head, planContext))
	becomes(t, "Planned offline", f.comment(f.github.OpenPull(head, true)))
	// Statuses are sent in order, so the twin's would be there before this one.
	_, later := f.open("later", true, edits{"README.md": "Words\n"})
	becomes(t, "^success", f.statuses(later, planContext))
	holds(t, f.statuses(head, planContext)(), "!success")
}

func TestActionsGiveNoVerdictOnFilesThatAreNotThePullRequests(t *testing.T) {
	f := newHostedFleet(t)
	number, head := f.open("fork", true, edits{"gateway.yaml": gatewayYAML("*")})
	job := f.step(githubtest.BotToken, f.checkOut(number, head, true))
	f.Git("checkout", "--quiet", "main")
	holds(t, f.axsync(1, job.env, "plan", "--report"), "does not hold the pull request")
	holds(t, f.statuses(head, planContext)(), "!success")
}

func TestActionsKeepTheBasesRulesWhenTheRootMovesUp(t *testing.T) {
	f := newHostedFleet(t)
	for _, name := range []string{"axsync.yaml", "gateway.yaml", "worker.yaml"} {
		f.Remove(name)
	}
	f.Write("fleet/axsync.yaml", noDebug)
	f.Write("fleet/gateway.yaml", gatewayYAML("a.example.com"))
	base := f.Commit("Move the fleet")
	number, head := f.open("topic", false, edits{
		"fleet/axsync.yaml": "", "axsync.yaml": "fleet: acme\n", "fleet/x.yaml": taskYAML("x", "true") + "  debug: true\n",
	})
	f.checkOut(number, head, false)
	event := fmt.Sprintf(`{"pull_request":{"number":%d,"head":{"sha":%q},"base":{"sha":%q}}}`, number, head, base)
	holds(t, f.axsync(3, f.step(githubtest.BotToken, event).env, "plan", "--report", "fleet"), "denied by no-debug")
}

func TestAForksHugeManifestIsNotParsed(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	padding := strings.Repeat("# Padding\n", 300_000)
	_, large := f.open("large", true, edits{"new/x.YAML": padding + taskYAML("x", "true"), "worker.yaml": padding + taskYAML("worker", "true")})
	holds(t, becomes(t, "\n", f.statuses(large, planContext)), "failure: Cannot be planned: the manifests that a fork edits may have 4 MiB")
	_, other := f.open("other", true, edits{"a.txt": padding, "b.txt": padding})
	becomes(t, "^success: No changes", f.statuses(other, planContext))
}

func TestAForkThatExpandsIsStoppedAndDelaysNoRevocation(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	_, head := f.open("large", true, edits{
		"axsync.yaml": "fleet: acme\ntasks: [{match: {name: x}, matrix: {count: 100000}}]\n", "x.yaml": taskYAML("x", strings.Repeat("x", 9000)),
	})
	f.Write("gateway.yaml", gatewayYAML("a.example.com"))
	becomes(t, "success", f.statuses(f.Commit("Revoke"), syncContext))
	becomes(t, "^failure: Cannot be planned: its manifests expand to more than a fork's may", f.statuses(head, planContext))
	_, small := f.open("small", true, edits{"y.yaml": taskYAML("y", "true")})
	becomes(t, "^success: .*1 to create", f.statuses(small, planContext))
}
