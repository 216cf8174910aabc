package manifest_test

import (
	"strings"
	"testing"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

func configured(config, manifests string) manifest.Result {
	return load(files{"axsync.yaml": config, "a.yaml": manifests})
}

func TestTaskSettings(t *testing.T) {
	fleet := valid(t, configured(`
defaults: {idleSuspend: 10m, checkpoint: 1h, timeLimit: 2h, agent: {maxTurns: 5, command: [a, "${TOKEN}"]}}
tasks:
- {match: {name: t}, idleSuspend: 0s, forkOf: base, agent: {maxTokens: 9}}
- {match: {name: u}, image: example.com/a}`,
		task("workspaces: [{name: w, goal: prepare}]")+object("Task", "u", "")+workspace("")))
	withGoal, without := fleet.Tasks.Get(key(manifest.KindTask, "t")), fleet.Tasks.Get(key(manifest.KindTask, "u"))
	equal(t, []time.Duration{withGoal.IdleSuspend, without.IdleSuspend, without.Checkpoint, without.Launch.TimeLimit},
		[]time.Duration{0, 10 * time.Minute, time.Hour, 2 * time.Hour})
	equal(t, []launch.Agent{withGoal.Launch.Agent, without.Launch.Agent}, []launch.Agent{{Command: []string{"a", secret}, MaxTurns: 5, MaxTokens: 9}, {}})
	equal(t, []bool{withGoal.Launch.Sensitive, without.Launch.Sensitive}, []bool{true, false})
	equal(t, withGoal.ForkOf, "base")
}

func TestWhichSettingsRestartATask(t *testing.T) {
	for setting, restarts := range map[string]bool{
		"idleSuspend: 1m": false, "checkpoint: 1m": false, "forkOf: x": false, "dependsOn: [u]": false,
		"timeLimit: 1m": true, "agent: {maxTurns: 1}": true, "runner: image": true,
		"secrets: {A: {name: a, key: b}}": true, "git: {name: a}": true,
	} {
		t.Run(setting, func(t *testing.T) {
			loader, tree := manifest.NewLoader(options), files{"axsync.yaml": "{}", "a.yaml": task("image: a, goal: {text: x}") + object("Task", "u", "")}
			before := valid(t, loader.Load(tree.fs())).Tasks.Get(key(manifest.KindTask, "t"))
			tree["axsync.yaml"] = "tasks: [{match: {name: t}, " + setting + "}]"
			result := loader.Update(tree.fs(), []string{"axsync.yaml"})
			after := valid(t, result).Tasks.Get(before.Key)
			equal(t, result.Changed, []manifest.Key{before.Key})
			equal(t, after.LaunchHash != before.LaunchHash, restarts)
			equal(t, after.OwnHash, before.OwnHash)
		})
	}
}

func TestAnImagesOwnRunnerHasLessRoom(t *testing.T) {
	large := task("image: a, env: [{name: A, value: " + strings.Repeat(secret, 5000) + "}]")
	valid(t, configured("", large))
	mentions(t, configured("defaults: {runner: image}", large).Errors, "a variable holds at most 32 KiB")
}

func TestFleetSettings(t *testing.T) {
	loader := manifest.NewLoader(options)
	tree := files{"axsync.yaml": "egress: {cutOpenConnections: true}\nrollout: {waves: false, first: 600, settle: 0s}\npolicy: {approvers: [a]}"}
	settings := valid(t, loader.Load(tree.fs())).Settings
	equal(t, settings.CutOpenConnections, true)
	equal(t, settings.Rollout, manifest.Rollout{First: 600, Growth: 4, MaxWave: 600, ReadyTimeout: 5 * time.Minute})
	tree["a.yaml"] = task("")
	equal(t, valid(t, loader.Load(tree.fs())).Settings == settings, true)
}

func TestRegistries(t *testing.T) {
	result := configured("registries: {Acme: {mcp: 'https://mcp.example.com/', skills: {repo: 'https://git.example.com/skills'}}}",
		task("workspace: {name: w}")+workspace("skills: {registries: [{provider: acme}]}, mcp: {registries: [{provider: ACME}, {provider: other}]}"))
	got := valid(t, result).Tasks.Get(key(manifest.KindTask, "t"))
	equal(t, got.Launch.Workspaces[0].Workspace.Queries(), []launch.Query{
		{Registry: launch.Registry{Provider: "ACME", URL: "https://mcp.example.com"}},
		{Registry: launch.Registry{Provider: "acme", URL: "https://git.example.com/skills", Ref: "main"}, Skills: true},
	})
	equal(t, got.Egress.Targets(), []string{"git.example.com:443"})
	equal(t, len(result.Warnings), 1)
	mentions(t, result.Warnings, `no "other" registry is configured`)
}

func TestWrongSettings(t *testing.T) {
	for config, want := range map[string]string{
		"defaults: {idleSuspend: 10}":                               "axsync.yaml:1:25: error: defaults.idleSuspend must be a duration",
		"defaults: {runner: imgae}":                                 `must be one of axsync, image (did you mean "image"?)`,
		"defaults: {runner: image}":                                 "Task default/t has no image, and axsync.yaml:1:20 asks for",
		"defaults: {agent: {command: claude}}":                      "must be a list",
		"defaults: {forkOf: 'A B'}":                                 "is not a valid name",
		"rollout: {first: 5, maxWave: 2}":                           "rollout.maxWave must be a whole number from 5",
		"rollout: {readyTimeout: 0s}":                               "must be above zero",
		"registries: {a: {}}":                                       "needs mcp or skills",
		"registries: {a: {mcp: 'https://u:hunter2@a.com'}}":         "no user, password or query",
		"registries: {a: {skills: {repo: 'ssh://hunter2@a.com/'}}}": "cannot be reached from a task",

		"defaults: {dependsOn: [{task: t, until: Done}]}": "must be one of Ready, Succeeded",
		"defaults: {dependsOn: ['*/t']}":                  "must name a task",
		"defaults: {dependsOn: [tt]}":                     `axsync.yaml:1:24: error: dependsOn names no task: nothing in the atespace default matches "tt" (did you mean "t"?)`,
		"defaults: {dependsOn: ['*']}":                    "cycle: default/t waits for default/t",

		"defaults: {matrix: {count: 100001}}":              "from 1 to 100000",
		"defaults: {matrix: {count: 60000, A: [a, b]}}":    "has more than 100000 members",
		"defaults: {matrix: {A: []}}":                      "must be a list of one value or more",
		"defaults: {matrix: {A: [a, a]}}":                  `"a" is used twice`,
		"defaults: {matrix: {A: [a], a: [b]}}":             "would set AX_MATRIX_A, which is taken",
		"defaults: {matrix: {A: ['${TOKEN}']}}":            "cannot use ${TOKEN}",
		"defaults: {matrix: {A: [a]}, image: 'a:${A}'}":    "which is not declared",
		"defaults: {matrix: {count: null, a-b: [a, b]}}\n": "is not a valid variable name",
	} {
		t.Run(config, func(t *testing.T) { mentions(t, configured(config, task("")).Errors, want) })
	}
}
