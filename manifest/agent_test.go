package manifest_test

import (
	"testing"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

const gitToken = "git: {tokens: {git.example.com: {name: git, key: token}}}"

var (
	openAI     = object("Model", "m", "provider: openai, model: small")
	goalTask   = task("goal: {text: work}")
	withRemote = task("workspaces: [{name: w}]") +
		workspace("git: [{repo: 'https://git.example.com/a'}], mcp: [{name: web, endpoint: 'https://m.example.com'}, {name: own, command: c}]")
)

func TestASettingThatCannotWorkIsAnError(t *testing.T) {
	for want, c := range map[string]struct{ setting, manifests string }{
		"has no Model":                     {"agent: {use: codex}", goalTask},
		"needs provider: anthropic":        {"agent: {use: claude-code}", goalTask + openAI},
		"a command of its own":             {"agent: {use: codex}", task("goal: {text: x}, command: [a]") + openAI},
		"also has agent.command, maxTurns": {"agent: {use: codex, maxTurns: 3}", goalTask + openAI},
		"has a Model with parameters":      {"agent: {use: codex}", goalTask + object("Model", "m", "provider: openai, parameters: {a: 1}")},
		"claude-code":                      {"agent: {use: claude}", goalTask},
		"sets that variable in its env":    {"secrets: {A: {name: a, key: b}}", task("env: [{name: A, value: b}]")},
		"secrets.A cannot work":            {"runner: image, secrets: {A: {name: a, key: b}}", task("image: a")},
		"agent.maxTokens cannot work":      {"agent: {maxTokens: 9}", task("command: [a]")},
		"timeLimit cannot work":            {"runner: image, timeLimit: 1h", task("image: a")},
		"agent cannot work":                {"runner: image, agent: {maxTurns: 1}", task("image: a, goal: {text: x}")},
		"has no MCP server of that name":   {"mcp: {other: {env: {A: b}}}", withRemote},
		"give it headers, not env":         {"mcp: {web: {env: {A: b}}}", withRemote},
		"give it env, not headers":         {"mcp: {own: {headers: {A: b}}}", withRemote},
		"does not reach git.example.com":   {gitToken, task("")},
		"must be a host's name":            {"git: {tokens: {'https://a.example.com/b': {name: a, key: b}}}", task("")},
		"the email each in its own field":  {"git: {name: 'A <a@example.com>'}", task("")},
		"has another credential for git.ex": {"gateway: g, " + gitToken, task("") + gateway(
			"egress: [{https: {hostnames: [git.example.com], effects: {replaceHeaders: [{header: a, credentialUri: 'ate-secret://k8s.io/default/a/b/c'}]}}}]")},
	} {
		t.Run(want, func(t *testing.T) {
			mentions(t, configured("tasks: [{match: {name: t}, "+c.setting+"}]", c.manifests).Errors, want)
		})
	}
}

func TestADefaultIsForTheTasksThatHaveAUseForIt(t *testing.T) {
	config := "defaults: {agent: {use: codex}, mcp: {own: {env: {A: '${TOKEN}'}}}, " + gitToken + "}"
	idle := key(manifest.KindTask, "idle")
	manifests := object("Task", "idle", "") + openAI
	before := valid(t, configured("", manifests)).Tasks.Get(idle)
	after := valid(t, configured(config, manifests)).Tasks.Get(idle)
	equal(t, after.LaunchHash, before.LaunchHash)
	equal(t, after.Egress.Equal(before.Egress), true)

	used := valid(t, configured(config, withRemote)).Tasks.Get(key(manifest.KindTask, "t"))
	equal(t, used.Launch.MCP, map[string]launch.MCPOptions{"own": {Env: map[string]string{"A": secret}}})
	equal(t, used.Launch.Sensitive, true)
	rule, _ := used.Egress.Match("git.example.com", 443, true)
	equal(t, rule.Headers[0].CredentialURI, "ate-secret://k8s.io/default/default/git/token")
}

func TestATokenOpensNoHost(t *testing.T) {
	closed := valid(t, configured("defaults: {gateway: g, "+gitToken+"}", withRemote+allowlist("{host: a.example.com}")))
	equal(t, closed.Tasks.Get(key(manifest.KindTask, "t")).Egress.Names("git.example.com"), false)
}

func TestSecretsAddUpOverEntries(t *testing.T) {
	fleet := valid(t, configured(`
defaults: {secrets: {A: {name: a, key: k}, B: {name: b, key: k}}}
tasks: [{match: {name: t}, secrets: {B: {name: own, key: k}}}]`, task("")+object("Task", "u", "")))
	for name, want := range map[string]string{"t": "own", "u": "b"} {
		equal(t, fleet.Tasks.Get(key(manifest.KindTask, name)).Launch.Secrets, map[string]launch.SecretRef{"A": {Name: "a", Key: "k"}, "B": {Name: want, Key: "k"}})
	}
}

func TestNamingNoBranchKeepsTheHashOfMain(t *testing.T) {
	spec := func(branch string) *manifest.Task {
		return loadTask(t, task("workspaces: [{name: w}]")+workspace("git: [{repo: 'https://a.example.com/b'"+branch+"}]"))
	}
	unnamed, named := spec(""), spec(", branch: main")
	equal(t, unnamed.LaunchHash, named.LaunchHash)
	equal(t, []bool{unnamed.Launch.Workspaces[0].Workspace.Git[0].DefaultBranch, named.Launch.Workspaces[0].Workspace.Git[0].DefaultBranch}, []bool{true, false})
}
