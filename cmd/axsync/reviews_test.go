package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/state"
)

const reviewGrants = "fleet: acme\npolicy:\n  approvers: [lead]\n" +
	"  rules: [{name: grants, for: Change, requireApproval: 'change.running && size(change.egress.added) > 0'}]\n"

func (f *gitFleet) waiting() state.Approvals {
	f.t.Helper()
	var list struct{ Items state.Approvals }
	f.check(json.Unmarshal([]byte(f.axsync(0, nil, "approve", "--local", "--list", "-o", "json")), &list))
	return list.Items
}

func (f *gitFleet) approveAll() {
	f.t.Helper()
	for _, approval := range f.waiting() {
		f.axsync(0, nil, "approve", "--local", approval.ID)
	}
}

func (f *gitFleet) history(args ...string) func() string {
	return func() string { return f.axsync(0, nil, append([]string{"history", "--local"}, args...)...) }
}

// commitAs commits the work tree under an author's name.
func (f *gitFleet) commitAs(name, subject string) string {
	f.Git("add", "--all")
	f.Git("commit", "--quiet", "--author", name+" <"+name+"@example.com>", "-m", subject)
	return f.Git("rev-parse", "HEAD")
}

func inAtespace(atespace, manifest string) string {
	return strings.ReplaceAll(manifest, "metadata: {", "metadata: {atespace: "+atespace+", ")
}

func TestEachTeamsChangeHasItsOwnApproval(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", reviewGrants)
	for _, team := range []string{"a", "b"} {
		f.Write(team+"/gateway.yaml", inAtespace(team, gatewayYAML()+"        []\n"))
		f.Write(team+"/tasks.yaml", inAtespace(team, taskYAML("one", "true")+"---\n"+taskYAML("two", "true")))
	}
	f.Commit("Add two teams")
	f.follow()
	f.Write("a/gateway.yaml", inAtespace("a", gatewayYAML("pypi.org")))
	f.Write("b/gateway.yaml", inAtespace("b", gatewayYAML("*")))
	becomes(t, "pending: needs .* and 1 other", f.statuses(f.Commit("Reach further"), syncContext))
	waiting := f.waiting()
	holds(t, fmt.Sprint(len(waiting), waiting[0].Hosts, waiting[0].Tasks, waiting[1].Hosts, waiting[1].Tasks), "2 [pypi.org:443] [a/one a/two] [*:443] [b/one b/two]")
	holds(t, f.axsync(1, nil, "approve", "--local", "--yes"), "+ pypi.org:443", "[EVERY HOST]", "for 2 tasks: b/one, b/two")

	f.axsync(0, nil, "approve", "--local", waiting[0].ID)
	becomes(t, `update +\+pypi.org:443 Task a/one, a/two; approved by approve \(`, f.history("--host", "pypi.org"))
	holds(t, f.history("--host", "pypi.org")(), "!b/one")
	holds(t, fmt.Sprint(f.waiting()), waiting[1].ID, "!"+waiting[0].ID)

	t.Log("while b's waits, an unreviewed revocation and a reviewed grant of a's go ahead")
	f.Write("a/gateway.yaml", inAtespace("a", gatewayYAML()+"        []\n"))
	becomes(t, "pending", f.statuses(f.Commit("Take it back"), syncContext))
	number, head := f.open("topic", false, edits{"a/gateway.yaml": inAtespace("a", gatewayYAML("npmjs.org"))})
	becomes(t, `^pending: Needs approval: grants, from lead: \+npmjs.org:443 for 2 tasks`, f.statuses(head, planContext))
	holds(t, f.comment(number)(), "`npmjs.org:443` for 2 tasks: `a/one`", "!*:443")
	f.github.Review(number, "lead", "APPROVED")
	f.merge(number, "topic")
	becomes(t, "approved by lead in pull request 1", f.history("--host", "npmjs.org"))
	becomes(t, "Merged and applied.*an earlier change waits", f.comment(number))
	holds(t, fmt.Sprint(f.waiting()), waiting[1].ID)
}

func TestLooseningARuleNeedsTheApproversInForce(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", reviewGrants)
	f.Commit("Add a rule")
	f.follow()
	_, deleted := f.open("deleted", true, edits{"axsync.yaml": "fleet: acme\n"})
	becomes(t, "^pending: Needs approval: rules, from lead: .*remove rule grants", f.statuses(deleted, planContext))
	_, stricter := f.open("stricter", false, edits{"axsync.yaml": reviewGrants + "  builtin: {debug: deny}\n"})
	becomes(t, "^success: The rules change: change builtin debug: warn → deny", f.statuses(stricter, planContext))

	number, head := f.open("swapped", false, edits{"axsync.yaml": strings.Replace(reviewGrants, "[lead]", "[friend]", 1)})
	f.github.Review(number, "friend", "APPROVED")
	becomes(t, "^pending: Needs approval: rules, from lead", f.statuses(head, planContext))
	holds(t, f.comment(number)(), "**The rules change:** `change approvers: +friend -lead` (looser)")
	merged := f.merge(number, "swapped")
	becomes(t, "pending: needs .*change approvers", f.statuses(merged, syncContext))

	t.Log("until then the new approver's word is not enough")
	grant, _ := f.open("grant", false, edits{"gateway.yaml": gatewayYAML("new.example.com")})
	f.github.Review(grant, "friend", "APPROVED")
	tip := f.merge(grant, "grant")
	becomes(t, "pending: needs .* and 1 other", f.statuses(tip, syncContext))
	f.github.Review(number, "lead", "APPROVED")
	becomes(t, "approved .*change approvers.*lead in pull request 3", f.history())
	f.axsync(2, nil, "why", "--local", "worker", "new.example.com")
	f.github.Review(grant, "lead", "APPROVED")
	becomes(t, "success", f.statuses(tip, syncContext))
}

func TestTheHistoryNamesTheCommitThatMadeAChange(t *testing.T) {
	t.Parallel()
	f := newGitFleet(t)
	apply := func(code int) {
		f.axsync(code, []string{"USER=operator"}, "apply", "--local", "--sandbox", "simulated", "--yes")
	}
	apply(0)
	f.Write("gateway.yaml", gatewayYAML("a.example.com", "b.example.com", "c.example.com"))
	revoking := f.commitAs("rhea", "Drop a host")
	f.Write("gateway.yaml", gatewayYAML("a.example.com", "b.example.com", "c.example.com", "*.wide.example.com"))
	granting := f.commitAs("gus", "Add a wildcard (#7)")
	f.Write("README.md", "Words\n")
	readme := f.commitAs("tess", "Fix the README")
	_, stop := f.loop("--repo", f.Dir)
	becomes(t, "Add a wildcard", f.history())
	stop()
	holds(t, f.history("--host", "d.example.com")(), revoking[:7]+" Drop a host", "rhea <rhea@example.com>", "-d.example.com:443 Task default/worker", "!gus", "!tess")
	holds(t, f.history("--host", "x.wide.example.com:443")(), granting[:7], "gus <", "#7", "+*.wide.example.com:443", "!rhea")
	holds(t, f.history()(), "!"+readme[:7])
	holds(t, f.history("--host", "x.wide.example.com:80")(), "Nothing in the history matches")

	f.Write("gateway.yaml", gatewayYAML("a.example.com", "b.example.com", "c.example.com", "evil.example.com"))
	apply(0)
	holds(t, f.history("--host", "evil.example.com")(), "uncommitted", "operator@", "!"+readme[:7], "!README")
	f.Git("checkout", "--quiet", ".")

	t.Log("a commit that is not valid is named for what it revokes")
	f.Write("gateway.yaml", gatewayYAML("a.example.com", "b.example.com"))
	f.Write("broken.yaml", "apiVersion: ax.io/v1alpha1\nkind: Task\n")
	broken := f.commitAs("bo", "Break a file")
	apply(1)
	holds(t, f.history("--host", "c.example.com", "--limit", "1")(), broken[:7], "bo <", "-c.example.com:443")

	f.axsync(0, []string{"USER=oncall"}, "block", "--local", "b.example.com", "--reason", "leak")
	f.axsync(0, []string{"USER=oncall"}, "quarantine", "--local", "worker")
	holds(t, f.history("--host", "b.example.com")(), "blocked b.example.com", "reason        leak", "block (oncall@", "-b.example.com:443")
	holds(t, f.history("--task", "default/worker", "--since", "7d")(), "quarantine (oncall@", "Start the fleet")
	holds(t, f.history("--task", "worker", "--since", "0s")(), "Nothing in the history matches")
	holds(t, f.axsync(1, nil, "history", "--local", "--since", "yesterday"), "write 7d")
}

func TestARightBelongsToTheCommitThatGaveItThoughALaterOneNarrowedIt(t *testing.T) {
	t.Parallel()
	f := newGitFleet(t)
	apply := func() { f.axsync(0, nil, "apply", "--local", "--sandbox", "simulated", "--yes") }
	rules := func(allow string) {
		f.Write("axsync.yaml", "fleet: acme\ngateways: [{match: {}, add: [new.example.com], requests: [{host: new.example.com, allow: ["+allow+"]}]}]\n")
	}
	apply()
	f.Write("axsync.yaml", "fleet: acme\ngateways: [{match: {}, add: [new.example.com]}]\n")
	f.commitAs("gus", "Add a host")
	rules("GET /a/**")
	f.commitAs("rhea", "Give it rules")
	apply()
	holds(t, f.history("--host", "new.example.com")(), "gus <", "GET /a/**", "!rhea", "!Give it rules")

	rules("GET /**")
	f.commitAs("wanda", "Widen them")
	rules("GET /a/**, GET /b, PUT /c")
	f.commitAs("pat", "Swap some")
	apply()
	holds(t, f.history("--host", "new.example.com", "--limit", "1")(), "pat <", "PUT /c", "!GET /b")
	holds(t, f.history("--host", "new.example.com", "--limit", "2")(), "wanda <", "GET /b")
}

func TestAnApprovalNamesTheOneTaskThatHasAnEdit(t *testing.T) {
	t.Parallel()
	f := newGitFleet(t)
	apply := func(code int) string {
		return f.axsync(code, nil, "apply", "--local", "--sandbox", "simulated", "--yes")
	}
	const rule = "fleet: acme\npolicy: {rules: [{name: review, for: Change, requireApproval: 'size(change.egress.added) > 0 && change.action != \"create\"'}]}\n"
	f.Write("axsync.yaml", rule+"tasks: [{match: {name: worker}, matrix: {count: 2}}]\n")
	f.Commit("Grow")
	apply(0)
	f.Write("axsync.yaml", rule+"tasks: [{match: {name: worker}, matrix: {count: 2}}, {match: {name: worker-1}, timeLimit: 1h}]\n"+
		"gateways: [{match: {}, add: [new.example.com], requests: [{host: new.example.com, allow: ['GET /*']}]}]\n")
	f.Commit("Add a host and a limit")
	holds(t, apply(3), "(only default/worker-1)", "may now send GET /*", "!every port")
}

func TestTheHistoryHasEveryTaskOfALargeChange(t *testing.T) {
	t.Parallel()
	f := newGitFleet(t)
	f.Write("axsync.yaml", "fleet: acme\ntasks: [{match: {name: worker}, matrix: {count: 150}}]\n")
	f.Commit("Grow")
	f.axsync(0, nil, "apply", "--local", "--sandbox", "simulated", "--yes")
	hosts := []string{"a.example.com"}
	for i := range 30 {
		hosts = append(hosts, fmt.Sprintf("h%02d.example.com", i))
	}
	f.Write("gateway.yaml", gatewayYAML(hosts...))
	f.commitAs("gus", "Reach further")
	f.axsync(0, nil, "apply", "--local", "--yes")
	holds(t, f.history("--task", "worker-99", "--host", "h29.example.com")(), "+h29.example.com:443 Task default/worker-99\n", "gus <")
	holds(t, f.axsync(0, nil, "describe", "--local", "task", "worker-99"), "+h29.example.com:443")
	if count := strings.Count(f.history("--host", "h29.example.com", "-o", "json")(), `"kind": "Task"`); count != 150 {
		t.Errorf("the history has the grant for %d tasks", count)
	}
}

func TestARebasedPullRequestsReviewCounts(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", reviewGrants)
	f.Commit("Add a rule")
	f.follow()
	first := f.branch("topic", edits{"gateway.yaml": gatewayYAML("new.example.com")})
	number, head := f.open("topic", false, edits{"README.md": "Words\n"})
	f.github.Review(number, "lead", "APPROVED")
	f.github.Merge(number, head, first)
	f.Git("merge", "--quiet", "--ff-only", "topic")
	becomes(t, "success", f.statuses(head, syncContext))
	holds(t, f.history("--host", "new.example.com")(), first[:7], "#1", "approved by lead in pull request 1")
}

func TestAReviewOrApproveLiftsThePruneGuard(t *testing.T) {
	f := newHostedFleet(t)
	f.follow()
	number, head := f.open("topic", false, edits{"worker.yaml": "", "next.yaml": taskYAML("next", "true")})
	becomes(t, "^failure: .*removes every task", f.statuses(head, planContext))
	merged := f.merge(number, "topic")
	becomes(t, "failure: deferred: needs `axsync approve \\w+ --local` or the trailer Axsync-Allow-Prune: this removes every task", f.statuses(merged, syncContext))
	holds(t, f.axsync(0, nil, "approve", "--local", "--yes"), "~ retire", "for 1 task: default/worker")
	becomes(t, "success", f.statuses(merged, syncContext))

	number, head = f.open("again", false, edits{"next.yaml": ""})
	f.github.Review(number, "colleague", "APPROVED")
	becomes(t, "success: Removes tasks", f.statuses(head, planContext))
	becomes(t, "success", f.statuses(f.merge(number, "again"), syncContext))
	holds(t, f.history("--task", "next")(), "approved by colleague in pull request 2")
}

func TestTheMergeQueuesCommitGetsAPlanStatus(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", reviewGrants)
	base := f.Commit("Add a rule")
	_, stop := f.follow()
	enqueue := func(branch, on string, files edits) (number int, commit, ref string) {
		number, head := f.open(branch, false, files)
		f.Git("branch", "queued-"+branch, on)
		commit = f.branch("queued-"+branch, files)
		commit = f.Git("commit-tree", commit+"^{tree}", "-p", on, "-p", head, "-m", "Merge "+branch)
		return number, commit, f.github.Enqueue(number, on, commit)
	}
	number, first, ref := enqueue("grant", base, edits{"gateway.yaml": gatewayYAML("new.example.com")})
	_, second, _ := enqueue("task", first, edits{"x.yaml": taskYAML("x", "true")})
	becomes(t, "^pending: Needs approval", f.statuses(first, planContext))
	becomes(t, "^success: .*1 to create\n", f.statuses(second, planContext))
	stop()

	f.github.Review(number, "lead", "APPROVED")
	before := f.comment(number)()
	f.Git("checkout", "--quiet", "--detach", first)
	event := fmt.Sprintf(`{"merge_group":{"head_sha":%q,"head_ref":%q,"base_sha":%q}}`, first, ref, base)
	f.axsync(0, f.step(githubtest.BotToken, event).env, "plan", "--report")
	holds(t, f.statuses(first, planContext)(), "\nsuccess: Agents gain reach")
	if after := f.comment(number)(); after != before {
		t.Errorf("the queue's job rewrote the comment:\n%s", after)
	}
}

func TestATeamThatTheTokenCannotReadIsAnErrorWithItsFix(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", strings.Replace(reviewGrants, "[lead]", "[acme/security, lead]", 1))
	f.Git("commit", "--quiet", "--all", "--amend", "--no-edit")
	f.github.AddTeam("acme/security", "sam")
	number, head := f.open("topic", false, edits{"gateway.yaml": gatewayYAML("new.example.com")})
	f.github.Review(number, "sam", "APPROVED")
	event := f.checkOut(number, head, false)
	holds(t, f.axsync(1, f.step(githubtest.BotToken, event).env, "plan", "--report"), "acme/security", "github.token may not")
	holds(t, f.statuses(head, planContext)(), "pending", "!success")
	f.axsync(0, f.step(githubtest.Token, event).env, "plan", "--report")
	holds(t, f.statuses(head, planContext)(), "\nsuccess")
	f.github.Review(number, "lead", "APPROVED")
	f.axsync(0, f.step(githubtest.BotToken, event).env, "plan", "--report")
}

func TestOneGatewayLineIsOneFinding(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", "fleet: acme\npolicy: {rules: [{name: inside, for: Task, deny: 'task.egress.exists(h, !h.within(\"*.example.com\"))'},"+
		" {name: grants, for: Change, warn: 'change.egress.added.exists(h, h.within(\"*.org\")) || \"pypi.org:443\" in change.egress.added'}]}\n")
	for i := range 59 {
		f.Write(fmt.Sprintf("t%d.yaml", i), taskYAML(fmt.Sprint("t", i), "true"))
	}
	f.Git("add", ".")
	f.Git("commit", "--quiet", "--amend", "--no-edit")
	number, head := f.open("topic", false, edits{"gateway.yaml": gatewayYAML("a.example.com", "pypi.org", "z.example.com")})
	output := f.axsync(3, f.step(githubtest.BotToken, f.checkOut(number, head, false)).env, "plan")
	holds(t, strings.Join(regexp.MustCompile(`(?m)^::\w+ file=[^,]*,line=\d+`).FindAllString(output, -1), " ")+".",
		"::error file=gateway.yaml,line=9 ::warning file=gateway.yaml,line=9.")
	holds(t, f.axsync(3, nil, "validate"), "Task default/t0 and 59 others at gateway.yaml:9")
}

func TestARenamedGatewayGainsNothingAndARevertedMergeWasNeverApplied(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", reviewGrants)
	f.Commit("Add a rule")
	f.follow()
	rename := strings.NewReplacer("name: agents", "name: renamed").Replace
	_, head := f.open("rename", false, edits{
		"gateway.yaml": rename(gatewayYAML("a.example.com", "b.example.com", "c.example.com", "d.example.com")),
		"worker.yaml":  rename(taskYAML("worker", "echo v1; exec sleep 1000")),
	})
	holds(t, becomes(t, "\n", f.statuses(head, planContext)), "success: No new reach")

	number, _ := f.open("topic", false, edits{"gateway.yaml": gatewayYAML("a.example.com", "b.example.com", "c.example.com", "d.example.com", "new.example.com")})
	becomes(t, "Needs approval", f.comment(number))
	merged := f.merge(number, "topic")
	becomes(t, "Merged, and deferred", f.comment(number))
	f.Git("revert", "--no-edit", "HEAD")
	becomes(t, "Merged, and never applied", f.comment(number))
	becomes(t, "never applied: \\w+ took it back", f.statuses(merged, syncContext))
	holds(t, fmt.Sprint(f.waiting()), "[]")
}

func TestARuleSeesAChangesFileAndEachOfItsAuthors(t *testing.T) {
	t.Parallel()
	f := newGitFleet(t)
	f.Write("axsync.yaml", "fleet: acme\npolicy: {rules: [{name: people, for: Change, deny: 'change.file == \"gateway.yaml\" && change.author == \"bot@example.com\"'}]}\n")
	f.Commit("Add a rule")
	f.axsync(0, nil, "apply", "--local", "--sandbox", "simulated", "--yes")
	f.Write("x.yaml", taskYAML("x", "true"))
	f.commitAs("bot", "Add a task")
	f.Write("gateway.yaml", gatewayYAML("one.example.com"))
	f.commitAs("gus", "Add a host")
	f.axsync(0, nil, "apply", "--local", "--yes")

	f.Write("gateway.yaml", gatewayYAML("one.example.com", "two.example.com"))
	f.commitAs("bot", "Add a host")
	f.Write("gateway.yaml", gatewayYAML("one.example.com", "two.example.com", "three.example.com"))
	f.commitAs("gus", "Add another")
	holds(t, f.axsync(3, nil, "apply", "--local", "--yes"), "Refused by people")
	f.axsync(3, nil, "plan", "--base", "HEAD~2")
	f.axsync(0, nil, "plan", "--base", "HEAD~1")
}

func TestTheManualsRuleCatchesAGrantToASuspendedTask(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/policy.md")
	f := newGitFleet(t)
	f.check(err)
	f.axsync(0, nil, "apply", "--local", "--sandbox", "simulated", "--yes")
	f.axsync(0, nil, "suspend", "--local", "worker")
	f.Write("axsync.yaml", "fleet: acme\npolicy:\n  rules:\n"+regexp.MustCompile(`(?s)    - name: review-wider-egress.*?\n\n`).FindString(string(manual)))
	f.Write("gateway.yaml", gatewayYAML("*"))
	holds(t, f.axsync(3, nil, "apply", "--local", "--yes"), "Approval needed by review-wider-egress", "for 1 task: default/worker")
	f.axsync(0, nil, "resume", "--local", "worker")
	holds(t, f.axsync(0, nil, "describe", "--local", "task", "worker"), "!*:443")
}
