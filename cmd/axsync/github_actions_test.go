package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/testbed"
)

// step is the environment of one step of GitHub Actions.
type step struct {
	dir string
	env []string
}

func (f *hostedFleet) step(token, event string) step {
	s := step{dir: f.t.TempDir()}
	f.check(os.WriteFile(filepath.Join(s.dir, "event"), []byte(event), 0o600))
	s.env = []string{
		"GITHUB_ACTIONS=true", "GITHUB_TOKEN=" + token, "GITHUB_EVENT_PATH=" + filepath.Join(s.dir, "event"),
		"GITHUB_STEP_SUMMARY=" + filepath.Join(s.dir, "summary"), "GITHUB_OUTPUT=" + filepath.Join(s.dir, "output"),
	}
	return s
}

func (s step) file(name string) string {
	content, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(content)
}

// checkOut leaves the work tree at a test merge, as Actions does, and returns the event.
func (f *hostedFleet) checkOut(number int, head string, fromFork bool) string {
	f.Git("checkout", "--quiet", "--detach", "main")
	f.Git("merge", "--quiet", "--no-ff", "--no-edit", head)
	return fmt.Sprintf(`{"pull_request":{"number":%d,"head":{"sha":%q,"repo":{"id":%d}},"base":{"sha":%q,"repo":{"id":1}}}}`,
		number, head, map[bool]int{false: 1, true: 2}[fromFork], f.Git("rev-list", "--max-parents=0", "main"))
}

func TestActionsPlanApplyAndDrift(t *testing.T) {
	f := newHostedFleet(t)
	chat := f.chat()
	f.axsync(0, nil, "apply", "--local", "--sandbox", "simulated", "--yes")
	number, head := f.open("topic", false, edits{"gateway.yaml": gatewayYAML("new.example.com")})
	f.Write("x.yaml", taskYAML("x", "true"))
	f.Commit("Move the base")
	f.axsync(0, nil, "apply", "--local", "--yes")

	job := f.step(githubtest.BotToken, f.checkOut(number, head, false))
	f.github.Fail(githubtest.Fault{Method: http.MethodPost, Code: http.StatusBadGateway, TakesEffect: true})
	markdown := f.axsync(0, job.env, "plan", "--report", "-o", "markdown")
	holds(t, markdown, "Agents gain reach", "Planned offline", "!Creates")
	holds(t, f.comment(number)(), strings.TrimSpace(markdown))
	holds(t, job.file("summary"), markdown)
	holds(t, job.file("output"), "changes=3\n", "verdict=Agents gain reach\n")
	f.axsync(2, job.env, "plan", "--report", "--local", "--detailed-exitcode")
	holds(t, f.comment(number)(), "Agents gain reach", "!Planned offline")
	becomes(t, "^success: Agents gain reach: 3 to update\n$", f.statuses(head, planContext))

	f.Git("checkout", "--quiet", "main")
	merged := f.merge(number, "topic")
	job = f.step(githubtest.BotToken, "")
	f.axsync(0, job.env, "apply", "--report", "--local", "--yes", "--wait")
	becomes(t, "^pending: applying\nsuccess: in sync: 2 tasks\n$", f.statuses(merged, syncContext))
	holds(t, f.comment(number)(), "Merged and applied", "the same, 3 updated")

	f.openEgress("evil.example.com")
	f.axsync(2, job.env, "drift", "--report", "--local")
	holds(t, f.issues(), " open: ", "evil.example.com")
	holds(t, chat(), "evil.example.com")
	holds(t, job.file("output"), "verdict=Differs from Git\n")
	f.axsync(0, nil, "apply", "--local", "--yes")
	f.axsync(0, job.env, "drift", "--report", "--local")
	holds(t, f.issues(), " closed: ")
	becomes(t, "^failure: .*\nsuccess: no drift\n$", f.statuses(merged, driftContext))
}

func TestActionsAnnotateFilesAndObeyNoText(t *testing.T) {
	f := newHostedFleet(t)
	number, head := f.open("topic", false, edits{"a,b: @team `x`\n::error ##[x].yaml": strings.Replace(taskYAML("a", "true"), "command", "comand", 1)})
	output := f.axsync(1, f.step(githubtest.BotToken, f.checkOut(number, head, false)).env, "plan", "--report")
	holds(t, output, "\n::error file=a%2Cb%3A @team `x`%0A%3A%3Aerror ## [x].yaml,line=6,col=3,title=axsync error::", "!##[")
	if commands := strings.Count("\n"+output, "\n::"); commands != 1 {
		t.Errorf("got %d workflow commands:\n%s", commands, output)
	}
	holds(t, f.comment(number)(), "Not valid, 1 error", "`` a,b: @team `x`\\n::error")
	becomes(t, "^failure: Not valid", f.statuses(head, planContext))
}

func TestActionsDistrustAPullRequest(t *testing.T) {
	f := newHostedFleet(t)
	number, head := f.open("fork", true, edits{"x.yaml": taskYAML("x", "echo ${KEY}")})
	job := f.step(githubtest.ReadOnlyToken, f.checkOut(number, head, true))
	holds(t, f.axsync(0, job.env, "plan", "--report", "--local", "--var", "KEY"), "read-only")
	holds(t, job.file("summary"), "`default/x`", "Planned offline")
	holds(t, f.axsync(3, job.env, "apply", "--local", "--yes"), "only planned")
	holds(t, f.axsync(0, nil, "local", "status"), "Not running")

	number, head = f.open("rename", false, edits{"axsync.yaml": "fleet: other\n"})
	f.axsync(3, f.step(githubtest.BotToken, f.checkOut(number, head, false)).env, "plan", "--report")
	becomes(t, "^failure: .*changes the name of fleet acme", f.statuses(head, planContext))

	number, head = f.open("slow", false, edits{"y.yaml": taskYAML("y", "true")})
	f.github.Push(number, f.branch("slow", edits{"z.yaml": taskYAML("z", "true")}))
	f.axsync(0, f.step(githubtest.BotToken, f.checkOut(number, head, false)).env, "plan", "--report")
	if body := f.comment(number)(); body != "" {
		t.Errorf("a job for an earlier push wrote:\n%s", body)
	}
}

func TestActionsJudgeByTheBasesRules(t *testing.T) {
	f := newHostedFleet(t)
	f.Write("axsync.yaml", noDebug)
	f.Commit("Add a rule")
	f.axsync(0, nil, "apply", "--local", "--sandbox", "simulated", "--yes")
	number, head := f.open("topic", false, edits{"axsync.yaml": "fleet: acme\n", "x.yaml": taskYAML("x", "true") + "  debug: true\n"})
	job := f.step(githubtest.BotToken, f.checkOut(number, head, false))
	for _, target := range []string{"--local=false", "--local"} {
		holds(t, f.axsync(3, job.env, "plan", "--report", target), "\n::error file=x.yaml,", "title=axsync denied by no-debug::")
		holds(t, f.comment(number)(), "Denied by policy", "The rules change")
	}
}

func TestTheActionRunsAxsync(t *testing.T) {
	f := newHostedFleet(t)
	content, err := os.ReadFile("../../action.yml")
	f.check(err)
	var action struct {
		Runs struct{ Steps []struct{ Run string } }
	}
	f.check(yaml.Unmarshal(content, &action))
	number, head := f.open("topic", false, edits{"x.yaml": taskYAML("x", "echo ${A} ${B}")})
	job := f.step(githubtest.BotToken, f.checkOut(number, head, false))
	f.check(os.Symlink(binary, filepath.Join(job.dir, "axsync")))
	script := exec.Command("bash", "-eo", "pipefail", "-c", action.Runs.Steps[len(action.Runs.Steps)-1].Run)
	script.Env = append(append(job.env, f.env...),
		"RUNNER_TEMP="+job.dir, "INPUT_COMMAND=plan", "INPUT_REPORT=true", "INPUT_PATH="+f.Dir, "INPUT_ARGS=--var A=*\n--var B=$HOME")
	if output, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	holds(t, f.comment(number)(), "echo * $HOME")
}

func TestTheActionsCacheKeyFollowsItsSource(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		testbed.Skip(t, "git is not installed")
	}
	content, err := os.ReadFile("../../action.yml")
	testbed.Check(t, err)
	var action struct {
		Runs struct{ Steps []struct{ Run string } }
	}
	testbed.Check(t, yaml.Unmarshal(content, &action))
	keyOf := func(code string) string {
		source, job := t.TempDir(), step{dir: t.TempDir()}
		testbed.Check(t, os.WriteFile(filepath.Join(source, "main.go"), []byte(code), 0o600))
		script := exec.Command("bash", "-eo", "pipefail", "-c", action.Runs.Steps[0].Run)
		script.Env = append(os.Environ(), "GITHUB_ACTION_PATH="+source, "GITHUB_OUTPUT="+filepath.Join(job.dir, "output"))
		testbed.Check(t, script.Run())
		return job.file("output")
	}
	if first, again, other := keyOf("a"), keyOf("a"), keyOf("b"); first != again || first == other {
		t.Errorf("the keys are %q, %q and %q", first, again, other)
	}
}

func TestTheExampleWorkflowsPassActionlint(t *testing.T) {
	if _, err := exec.LookPath("actionlint"); err != nil {
		testbed.Skip(t, "actionlint is not installed")
	}
	// With the action where the workflows look for it, its inputs are checked too.
	repo := testbed.NewRepo(t)
	action, err := os.ReadFile("../../action.yml")
	if err == nil {
		repo.Write("axsync/action.yml", string(action))
	}
	testbed.Check(t, err)
	for _, name := range []string{"plan.yml", "apply.yml", "drift.yml"} {
		workflow, err := os.ReadFile("../../examples/workflows/" + name)
		testbed.Check(t, err)
		repo.Write(".github/workflows/"+name, strings.Replace(string(workflow), "YOUR-ORG/axsync@COMMIT", "./axsync", 1))
	}
	lint := exec.Command("actionlint")
	lint.Dir = repo.Dir
	if output, err := lint.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
