package policy_test

import (
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

func TestBuiltinRules(t *testing.T) {
	image := func(name, image string) string { return object("Task", name, "image: '"+image+"'") }
	for name, c := range map[string]struct {
		config, manifests string
		want              []string
	}{
		"a plain fleet breaks none": {"", richTask, nil},
		"a shared * warns once, at its line": {"defaults: {gateway: g, matrix: {count: 100}}",
			object("Task", "t", "") + allowlist("{host: a.com},\n {host: '*'}"), []string{"warn anyHost g:4"}},
		"a matrix warns once": {"defaults: {matrix: {count: 100}}", object("Task", "t", "debug: true"), []string{"warn debug t-0:1"}},
		"a matrix is denied once": {"defaults: {matrix: {count: 2}}\npolicy: {builtin: {debug: deny}}",
			object("Task", "t", "debug: true"), []string{"deny debug t-0:1"}},
		"a rule can be off": {"policy: {builtin: {debug: off}}", object("Task", "t", "debug: true"), nil},
		"a Gateway's hosts must be allowed": {"policy: {allowedHosts: ['*.a.com:443', b.com]}",
			allowlist("{host: '*.a.com'}, {host: b.com, port: 80},\n {host: x.a.com, port: 80},\n {host: '*.b.com'}"), []string{"deny allowedHosts g:2", "deny allowedHosts g:3"}},
		"implied hosts must be allowed": {"policy: {allowedHosts: [], builtin: {allowedHosts: requireApproval}}",
			object("Task", "t", "") + object("Model", "m", "provider: google"), []string{"requireApproval allowedHosts t:3"}},
		"registries match by whole segments": {"policy: {allowedRegistries: [example.com/a, docker.io/library]}",
			image("a", "example.com/a/x:1") + image("b", "example.com/ab") + image("c", "alpine") + image("d", "someone/alpine") +
				image("e", "example.com.evil.test/a/x") + object("Task", "f", ""), []string{"deny allowedRegistries b:3", "deny allowedRegistries d:7", "deny allowedRegistries e:9"}},
		"a default image must be allowed": {"defaults: {image: alpine}\npolicy: {allowedRegistries: []}", object("Task", "t", ""), []string{"deny allowedRegistries t:1"}},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Equal(t, brief(plan.OncePerLine(checkAll(t, c.config, c.manifests))), c.want)
		})
	}
}

func TestKeyLiterals(t *testing.T) {
	env := func(name, value string) string {
		return object("Task", "t", "env: [{name: "+name+", value: '"+value+"'}]")
	}
	for manifests, want := range map[string]string{
		env("A", secret):      "spec.env[].value holds what looks like a GitHub token",
		env("A", "${IN_GIT}"): "a GitHub token",
		env("DB_PASSWORD", strings.Repeat("hunter2", 3)):                                                      "a credential",
		object("Task", "t", "command: [sh, -c, 'K=sk-ant-api03-"+strings.Repeat("hunter2", 5)+" run']"):       "spec.command[] holds what looks like a model provider's API key",
		object("Workspace", "w", "git: [{repo: 'https://me:hunter2@example.com/r'}]"):                         "a password in a URL",
		object("Workspace", "w", "files: [{path: k, content: '-----BEGIN RSA PRIVATE "+"KEY----- hunter2'}]"): "a private key",
		object("Model", "m", "provider: google, secretKey: "+secret):                                          "spec.secretKey holds",

		env("GITHUB_TOKEN", "${TOKEN}"):                                "",
		env("DSN", "postgres://me:${TOKEN}@example.com/db"):            "",
		env("SSH_KEY", "/workspace/keys/id_ed25519"):                   "",
		env("COMMIT", "0123456789abcdef0123456789abcdef"):              "",
		env("A", "task-0123456789abcdefghijklmnop sk-learn-is-a-tool"): "",
	} {
		found := checkAll(t, "vars: {IN_GIT: "+secret+"}", manifests)
		mentions(t, found, want)
		testbed.Equal(t, len(found), min(len(want), 1))
	}
}

func TestKeysNarrowTheCheck(t *testing.T) {
	rules, fleet := load(t, "", object("Task", "t", "gateway: {name: g}")+object("Task", "u", "debug: true")+allowlist("{host: '*'}"))
	testbed.Equal(t, brief(rules.CheckObjects(fleet, []manifest.Key{taskKey("t"), taskKey("gone")}, now)), []string{"warn anyHost g:5"})
	testbed.Equal(t, rules.CheckObjects(fleet, []manifest.Key{}, now), nil)
}

func TestBudgets(t *testing.T) {
	rules, fleet := load(t, `policy:
  budgets:
  - {tasks: 2, cpu: 1500m, memory: 1Gi}
  - {atespace: "o*", tasks: 0}
  exemptions: [{name: e, rule: budgets, match: {name: free}, reason: x}]`,
		object("Task", "a", "")+object("Task", "b", "")+object("Task", "held", "suspend: true")+object("Task", "free", "")+object("Task", "c, atespace: other", ""))
	found := rules.CheckObjects(fleet, []manifest.Key{taskKey("a")}, now)
	testbed.Equal(t, brief(found), []string{"deny budgets :3", "deny budgets :3"})
	testbed.Equal(t, *found[0].Object, taskKey(""))
	testbed.Equal(t, []string{found[0].Message, found[1].Message},
		[]string{"the atespace default has 2 CPU, and its budget is 1.5", "the atespace default has 3 tasks, and its budget is 2"})
	mentions(t, rules.CheckObjects(fleet, nil, now)[2:], "the atespace other has 1 tasks, and its budget is 0")
}

func TestOwnersOfEveryFileDoNotRefuseTheSettingsFile(t *testing.T) {
	const config = `policy: {owners: [{paths: ["**"], atespaces: [default]}]}`
	if found := checkAll(t, config, object("Task", "a", "")); len(found) > 0 {
		t.Errorf("got %v", brief(found))
	}
	mentions(t, checkAll(t, config, object("Task", "a, atespace: other", "")), "not in the atespace other")
}
