package sync_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/ateapi"
)

const viaGateway = "gateway: {name: gw}, "

func TestThePolicyExistsBeforeATaskStarts(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com")
	w.task("a", viaGateway+"command: [run]")
	equal(t, "writes", w.writes(func() { w.wantApply("create a") }),
		[]string{"CreateAtespace", "CreateActorTemplate", "CreateActor", "CreateActorEgressPolicy", "ResumeActor"})

	stored := must(w.api.GetActorTemplate(t.Context(), &ateapi.GetActorTemplateRequest{ActorTemplate: w.ref(w.actor("a").Template.Name)}))(t)
	equal(t, "golden snapshots, which would run the command in a warm-up actor",
		stored.GetSnapshotConfig().GetGoldenSnapshotConfig().GetMode(), ateapi.GoldenSnapshotMode_GOLDEN_SNAPSHOT_MODE_DISABLED)
}

func TestEqualMeaningIsNoChange(t *testing.T) {
	w := newWorld(t)
	w.gateway("a.example.com", "b.example.com")
	w.task("a", viaGateway+`command: [run], resources: {limits: {cpu: "1"}}`)
	w.apply()

	w.gateway("B.example.com", "a.example.com")
	w.remove("a")
	w.files["moved/elsewhere.yml"] = document("Task", "a", viaGateway+`commands: [run], profile: {resources: {limits: {cpu: 1000m}}}`)
	equal(t, "changes", len(w.plan().Changes), 0)
	equal(t, "writes", w.writes(func() { w.wantApply() }), nil)
	equal(t, "the recorded file", w.record("a").File, "moved/elsewhere.yml")
}

func TestAGatewayEditReachesRunningAndSuspendedTasksWithNoRestart(t *testing.T) {
	w := newWorld(t)
	w.gateway("old.example.com")
	w.task("awake", viaGateway)
	w.task("asleep", viaGateway)
	w.apply()
	must(w.byHand().Suspend(t.Context(), w.actor("asleep")))(t)
	equal(t, "the plan after a suspend by a person", actions(w.plan().Changes), nil)

	w.gateway("new.example.com")
	equal(t, "writes", w.writes(func() { w.wantApply("update asleep", "update awake") }),
		[]string{"UpdateActorEgressPolicy", "UpdateActorEgressPolicy"})
	equal(t, "reach", w.reach("asleep"), []string{"new.example.com:443"})
	equal(t, "phase", w.status("asleep").Phase, lifecycle.PhaseSuspended)
}

func TestRevocationsGoFirstAndOldCodeNeverHoldsANewGrant(t *testing.T) {
	w := newWorld(t)
	w.gateway("old.example.com", "kept.example.com")
	w.task("a", viaGateway+"command: [v1]")
	w.task("b", viaGateway+"command: [v1]")
	w.apply()
	before := w.actor("a")

	w.gateway("new.example.com", "kept.example.com")
	w.task("a", viaGateway+"command: [v2]")
	w.task("b", viaGateway+"command: [v2]")
	w.proxy.Hook(func(call *testbed.Call) error {
		if call.Method == "SuspendActor" {
			if reach := fmt.Sprint(w.reach("a"), w.reach("b")); strings.Contains(reach, "old") {
				t.Errorf("a restart began before every revocation was done: %s", reach)
			}
		}
		if update, isUpdate := call.Request.(*ateapi.UpdateActorEgressPolicyRequest); isUpdate && strings.Contains(update.String(), "new.") {
			if command := w.template(update.GetActor().GetName()).Spec.Command[0]; command != "v2" {
				t.Errorf("command %s was given the new grant", command)
			}
		}
		return call.Forward()
	})
	w.wantApply("restart a", "restart b")
	equal(t, "the actor, and so its files", w.actor("a").UID, before.UID)
	equal(t, "reach", w.reach("a"), []string{"kept.example.com:443", "new.example.com:443"})
	equal(t, "templates, once the old ones are collected", len(must(w.direct.Templates(t.Context(), "default"))(t)), 2)
}

func TestOnlyTheMemoryLimitChanges(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.task("a", "resources: {limits: {memory: 2Gi}}")
	equal(t, "fields", w.plan().Changes[0].Fields, []diff.Field{{Path: "limits.memory", Edit: diff.Changed, Before: "512Mi", After: "2Gi"}})
	w.wantApply("restart a")
	stored := must(w.api.GetActorTemplate(t.Context(), &ateapi.GetActorTemplateRequest{ActorTemplate: w.ref(w.actor("a").Template.Name)}))(t)
	equal(t, "the template's limit", stored.GetResources().GetLimits().GetMemoryBytes(), 2<<30)
}

func TestWhatOutgrowsSubstratesFieldsStillWorks(t *testing.T) {
	w := newWorld(t)
	var env []string
	for i := range 40 {
		env = append(env, fmt.Sprintf("{name: V%d, value: x}", i))
	}
	content := strings.Repeat("é<", 50_000)
	w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: big.txt, content: "+content+"}]")
	long, twin := strings.Repeat("n", 63), strings.Repeat("n", 62)+"2"
	for _, name := range []string{long, twin} {
		w.task(name, "workspaces: [{name: ws}], env: ["+strings.Join(env, ",")+"]")
	}
	w.apply()
	spec := w.template(twin).Spec
	equal(t, "name", spec.Name, twin)
	equal(t, "variables", len(spec.Env), 40)
	equal(t, "files", spec.Workspaces[0].Workspace.Files, []launch.File{{Path: "big.txt", Content: content}})
}

func TestATagIsPinnedUntilItsTextChangesOrARefresh(t *testing.T) {
	w := startServers(t).world(t, "acme", "default")
	registry := imagetest.Registry(t, nil)
	push := func(text string) string {
		_, digest, _ := strings.Cut(imagetest.Push(t, registry, v1.Config{}, imagetest.Layer{{Name: "version", Text: text}}), "@")
		return digest
	}
	tag, first := registry+"/agent:latest", push("1")
	w.task("a", fmt.Sprintf("image: %q", tag))
	w.apply()

	second := push("2")
	w.task("b", fmt.Sprintf("image: %q", tag))
	w.flush()
	w.wantApply("create b")
	equal(t, "a new sibling's image", w.template("b").Image, tag+"@"+first)

	w.request.RefreshImages = true
	w.wantApply("restart a", "restart b")
	equal(t, "the refreshed image", w.template("a").Image, tag+"@"+second)
}

func TestAnImageThatCannotBeResolvedStopsOnlyItsOwnGrants(t *testing.T) {
	w := startServers(t).world(t, "acme", "default")
	w.gateway("old.example.com")
	w.task("a", viaGateway)
	w.apply()
	before := w.actor("a").Template

	missing := imagetest.Registry(t, nil) + "/agent:v1"
	w.gateway("new.example.com")
	w.task("a", viaGateway+fmt.Sprintf("image: %q", missing))
	w.task("b", viaGateway)
	w.wantApply("update a", "create b")
	if problems := w.plan().Problems; len(problems) != 1 || !strings.Contains(problems[0].Message, missing) {
		t.Errorf("problems = %v, want one that names the image", problems)
	}
	equal(t, "template", w.actor("a").Template, before)
	equal(t, "reach", w.reach("a"), nil)
}

func TestATaskKeepsItsRunnerForLife(t *testing.T) {
	w := newWorld(t)
	w.task("a", "command: [v1]")
	w.apply()
	first := w.target.RunnerImage
	w.target.RunnerImage = "example.com/runner@sha256:" + strings.Repeat("1", 64)
	w.wantApply()
	w.task("a", "command: [v2]")
	w.wantApply("restart a")
	equal(t, "runner", w.template("a").RunnerImage, first)
}

func TestSuspendTrueHoldsATaskAgainstRequests(t *testing.T) {
	w := newWorld(t)
	w.task("a", "")
	w.apply()
	w.task("a", "suspend: true")
	w.wantApply("update a")
	if _, err := w.byHand().Resume(t.Context(), w.actor("a")); err == nil {
		t.Error("a held task was resumed")
	}
	w.task("a", "")
	w.wantApply("update a")
	equal(t, "state", w.actor("a").State, substrate.Running)
}

func TestAFinishedTaskRunsAgainOnlyForItsOwnChange(t *testing.T) {
	w := newWorld(t)
	workspace := func(text string) {
		w.files["ws.yaml"] = document("Workspace", "ws", "files: [{path: f, content: "+text+"}]")
	}
	workspace("one")
	w.task("a", "workspaces: [{name: ws}], command: [v1]")
	w.apply()
	w.finish("a", 42)
	run := w.template("a").Run

	workspace("two")
	w.flush()
	w.wantApply("update a")
	status := w.status("a")
	equal(t, "phase and exit code", fmt.Sprint(status.Phase, " ", *status.ExitCode), "Failed 42")
	equal(t, "state", w.actor("a").State, substrate.Suspended)
	equal(t, "run", w.template("a").Run, run)

	w.task("a", "workspaces: [{name: ws}], command: [v2]")
	w.wantApply("restart a")
	equal(t, "phase", w.status("a").Phase, lifecycle.PhaseRunning)
	if w.template("a").Run == run {
		t.Error("the runner would take the old exit code for this run's")
	}
}

func TestPlansAndRecordsHoldNoEnvValueOrPassword(t *testing.T) {
	w := newWorld(t)
	write := func(secret string) {
		w.files["ws.yaml"] = document("Workspace", "ws", `git: [{repo: "https://me:`+secret+`@git.example.com/r.git"}]`)
		w.task("a", `workspaces: [{name: ws}], env: [{name: KEY, value: `+secret+`}], command: [curl, "https://`+secret+`@example.com"]`)
	}
	write("hunter-one")
	seen := string(must(json.Marshal(w.plan()))(t))
	w.apply()
	write("hunter-two")
	seen += string(must(json.Marshal(w.plan()))(t))
	w.wantApply("restart a")
	seen += fmt.Sprint(must(w.redis.HGetAll(t.Context(), "axsync:{acme}:records").Result())(t))
	seen += fmt.Sprint(must(w.target.State.History(t.Context(), "acme", 10))(t))
	if strings.Contains(seen, "hunter") || !strings.Contains(seen, "env.KEY") {
		t.Errorf("want the variable's name and no secret in:\n%s", seen)
	}
}

func TestRegistryAnswersAreShownAndPinnedUntilARefresh(t *testing.T) {
	w := newWorld(t)
	var version atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(reply, `{"servers": [{"server": {"name": "com.example/docs", "version": "1", "remotes": `+
			`[{"type": "streamable-http", "url": "https://v%d.example.com/mcp"}]}}]}`, version.Load())
	}))
	defer server.Close()
	w.files["axsync.yaml"] = fmt.Sprintf("registries: {team: {mcp: %q}}\n", server.URL)
	w.files["ws.yaml"] = document("Workspace", "ws", "mcp: {registries: [{provider: team, query: docs}]}")
	w.task("a", "workspaces: [{name: ws}], command: [v1]")
	if text := fmt.Sprint(w.plan().Changes[0].Fields, w.plan().Problems); !strings.Contains(text, "v0.example.com/mcp its egress does not allow") {
		t.Fatalf("the plan does not show the answer, and that it is out of reach: %s", text)
	}
	w.apply()
	endpoint := func() string { return w.template("a").Resolved[0].Servers[0].Endpoint }

	version.Add(1)
	w.task("a", "workspaces: [{name: ws}], command: [v2]")
	w.wantApply("restart a")
	equal(t, "the pinned answer", endpoint(), "https://v0.example.com/mcp")
	w.request.RefreshImages = true
	w.wantApply("restart a")
	equal(t, "the refreshed answer", endpoint(), "https://v1.example.com/mcp")
}

func TestNamingMainOrLeavingItToTheRepositoryIsAChange(t *testing.T) {
	w := newWorld(t)
	w.task("a", "workspaces: [{name: ws}]")
	for i, branch := range []string{"", ", branch: main", ""} {
		w.files["ws.yaml"] = document("Workspace", "ws", "git: [{repo: 'https://example.com/r'"+branch+"}]")
		if i == 0 {
			w.apply()
		} else {
			w.wantApply("restart a")
		}
		equal(t, "whether the repository chooses", w.template("a").Spec.Workspaces[0].Workspace.Git[0].DefaultBranch, branch == "")
		w.wantApply()
	}
}
