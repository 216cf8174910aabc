package policy_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/policy"
)

var richTask = object("Task", "t, labels: {team: a}", "image: 'alpine:3', command: [run, it], env: [{name: B, value: '${TOKEN}'}, {name: A}], "+
	"resources: {limits: {cpu: 300m}}, gateway: {name: g}, workspace: {name: w}") +
	object("Workspace", "w", "git: [{repo: 'https://git.example.com/r'}], mcp: [{name: s, command: serve}]") +
	allowlist("{host: '*.example.com'}, {host: api.anthropic.com}") + object("Model", "m", "provider: anthropic, secretKey: k")

func oneRule(kind, level, expression string) string {
	return fmt.Sprintf("policy:\n  rules:\n  - {name: r, for: %s, %s: %q}", kind, level, expression)
}

func TestWhatRulesSee(t *testing.T) {
	for _, fact := range []string{
		`task.name == "t" && task.atespace == "default" && task.file == "a.yaml" && task.labels == {"team": "a"}`,
		`task.repository == "docker.io/library/alpine" && task.command == ["run", "it"] && task.env == ["A", "B"]`,
		`task.limits.cpu == quantity("300m") && task.limits.memory == quantity("0.5Gi") && task.limits.cpu < 1`,
		`task.egress == ["*.example.com:443", "api.anthropic.com:443"]`,
		`task.credentials.map(c, c.target + " " + c.header) == ["api.anthropic.com:443 authorization", "api.anthropic.com:443 x-api-key"] && task.gateway.credentials == []`,
		`has(task.gateway) && task.?model.provider.orValue("") == "anthropic" && dyn(task).model.name == "m" && has(dyn(task).model)`,
		`task.env.filter(e, e != "A") + [] == ["B"] && task.?gateway.listeners.orValue([]) == [] && task.labels != {} && task.env.exists_one(e, e == "A")`,
		`task.workspaces[0].git[0].ref == "main" && task.gateway == task.gateway && type(task) != type(task.model)`,
		`"a.b.com:443".within("*.b.com") && !"a.a.b.com:443".within("*.b.com") && "*.a.b.com:443".within("**.B.com:443")`,
		`!"b.com:443".within("**.b.com") && !"ab.com:443".within("**.b.com") && !"b.com:*".within("b.com:443") && !"*:443".within("**.com")`,
		`!"*.b.com:443".within("a.b.com") && "*:*".within("*") && sets.contains(task.env, ["A"]) && task.name.upperAscii() == "T"`,
	} {
		t.Run(fact, func(t *testing.T) {
			found := checkAll(t, oneRule("Task", "warn", fact), richTask)
			testbed.Equal(t, len(found) == 1 && found[0].Severity == "warn", true)
			testbed.Equal(t, checkAll(t, oneRule("Task", "warn", "!("+fact+")"), richTask), nil)
		})
	}
}

func TestMayFindsEveryRuleThatAllowsATool(t *testing.T) {
	manifests := object("Task", "t", "gateway: {name: g}") + allowlist("{host: a.com}")
	for rules, want := range map[string]int{
		"tools: [drop]": 1, "tools: ['*'], paths: [/mcp]": 1, "tools: [drop], paths: [/rpc]": 1, "allow: [POST /mcp]": 1, "allow: ['* /api/**']": 1,
		"tools: [search], allow: [GET /mcp, POST /items]": 0,
	} {
		config := "gateways: [{match: {}, requests: [{host: a.com, " + rules + "}]}]\n" + oneRule("Task", "deny", `task.may("a.com:443 tool drop")`)
		if found := checkAll(t, config, manifests); len(found) != want {
			t.Errorf("%s: %v", rules, found)
		}
	}
}

func TestChangesAreJudgedWithTheirTask(t *testing.T) {
	changes := []*plan.Change{
		{Key: taskKey("t"), Action: plan.Restart, Cause: plan.Git, Fields: []diff.Field{{Path: "image"}}},
		{Key: taskKey("gone"), Action: plan.Retire, Cause: plan.Git},
	}
	rules, fleet := load(t, oneRule("Change", "warn", `has(change.task) && change.task.labels.team == "a" && "image" in change.fields`), richTask)
	testbed.Equal(t, brief(rules.CheckChanges(fleet, changes, nil, now)), []string{"warn r t:1"})
	testbed.Equal(t, rules.CheckObjects(fleet, nil, now), nil)

	rules, fleet = load(t, oneRule("Change", "warn", "change.task.debug"), richTask)
	found := rules.CheckChanges(fleet, changes, nil, now)
	testbed.Equal(t, brief(found), []string{"deny r gone:0"})
	mentions(t, found, "task is absent here, so test it with has() first")
}

func TestErrorsPointIntoTheCondition(t *testing.T) {
	for condition, want := range map[string]string{
		`task.debgu`:                                     `axsync.yaml:5:15: error: the rule r: undefined field 'debgu' (did you mean "debug"?)`,
		`"task.name == \"é\" && task.x"`:                 "axsync.yaml:5:38: error: the rule r: undefined field 'x'",
		"|\n      task.debug &&\n        gateway.name":   "axsync.yaml:7:9: error: the rule r: undeclared reference to 'gateway' (a rule for Task has the one variable task)",
		">-\n      task.debug &&\n      task.name == 1":  "axsync.yaml:7:17: error: the rule r: found no matching overload",
		`'task.name == ''a'' &&'`:                        "axsync.yaml:5:33: error: the rule r: Syntax error",
		`task.name`:                                      "axsync.yaml:5:11: error: the rule r: the condition gives string",
		`task.limits.cpu > quantity("4 cores")`:          "axsync.yaml:5:38: error: the rule r: quantity needs",
		`task.limits.cpu > quantity("1e999999999")`:      "quantity needs",
		`task.egress.all(e, e.within("https://a.com/"))`: "within needs a host pattern",
		`task.may("a.com push r main")`:                  "may needs one host and port",
		`task.name.matches("(")`:                         "invalid matches argument",
		strings.Repeat("(", 5000):                        "the rule r",
	} {
		fleet := loadFleet(t, "policy:\n  rules:\n  - name: r\n    for: Task\n    deny: "+condition, "")
		rules, problems := policy.Compile(fleet.Settings.Policy)
		mentions(t, problems, want)
		testbed.Equal(t, rules == nil, true)
	}
	for _, condition := range []string{`change.action == "remove"`, `"remove" != change.action`, `change.action in ["retire", "remove"]`} {
		_, problems := policy.Compile(loadFleet(t, oneRule("Change", "deny", condition), "").Settings.Policy)
		mentions(t, problems, `action is never "remove", only create, update`)
	}
}

func TestWhatCouldOutgrowTheCostLimitIsRefused(t *testing.T) {
	for _, condition := range []string{
		`[task.env].map(x, x + x) == []`, `[dyn(task.env)].all(x, x == x)`, `task.env.map(x, task.env) == []`, `{"a": task.env}.size() > 0`,
		`task.?env.optMap(x, x + x).hasValue()`, `task.goal.replace("", task.goal) == ""`, `task.env.join(task.goal) == ""`,
	} {
		_, problems := policy.Compile(loadFleet(t, oneRule("Task", "deny", condition), "").Settings.Policy)
		mentions(t, problems, "cannot be used, since its cost cannot be limited")
	}
}

func TestARuleThatCannotBeEvaluatedDenies(t *testing.T) {
	tasks := object("Task", "t", "command: [run, '${TOKEN}']") + object("Task", "u", "command: [run, '${TOKEN}']")
	digits := "[0,1,2,3,4,5,6,7,8,9]"
	for name, c := range map[string]struct {
		condition, message string
		want               []string
	}{
		"a missing label":  {`task.labels.team == "a"`, "the rule at axsync.yaml:3 cannot be evaluated: no such key: team", []string{"deny r t:1", "deny r u:3"}},
		"a secret's text":  {`task.labels[task.command[1]] == ""`, "command may hold a secret variable", []string{"deny r t:1", "deny r u:3"}},
		"a secret's shape": {`task.command[1].startsWith("g")`, "command may hold a secret variable", []string{"deny r t:1", "deny r u:3"}},
		"endless loops":    {strings.Repeat(digits+".all(i, ", 12) + "!task.debug" + strings.Repeat(")", 12), "takes more than 1000000 steps", []string{"deny r :3"}},
		"growing text":     {"[task.name]" + strings.Repeat(".map(x, x + x)", 60) + " == []", "takes more than", []string{"deny r :3"}},
	} {
		t.Run(name, func(t *testing.T) {
			found := checkAll(t, oneRule("Task", "warn", c.condition), tasks)
			testbed.Equal(t, brief(found), c.want)
			mentions(t, found, c.message)
		})
	}
}

func TestManyTasksAreEachJudgedOnce(t *testing.T) {
	config := "defaults: {matrix: {count: 1000}}\n" + oneRule("Task", "deny", `int(task.labels["matrix.axsync.io/index"]) % 7 == 0`)
	found := checkAll(t, config, object("Task", "t", ""))
	testbed.Equal(t, len(found), 143)
	testbed.Equal(t, brief(found[:3]), []string{"deny r t-0:1", "deny r t-105:1", "deny r t-112:1"})
}

func TestExemptions(t *testing.T) {
	rules, fleet := load(t, `policy:
  builtin: {debug: deny}
  rules: [{name: no-debug, for: Task, deny: "task.debug", message: "debug opens a shell"}]
  exemptions:
  - {name: a, rule: debug, match: {name: "t*"}, reason: x}
  - {name: b, rule: no-debug, match: {kind: Task, labels: {on: call}}, reason: x, expires: 2030-06-01}
  - {name: c, rule: no-debug, match: {kind: Gateway}, reason: x}`,
		object("Task", "t, labels: {on: call}", "debug: true")+object("Task", "u", "debug: true"))
	testbed.Equal(t, brief(rules.CheckObjects(fleet, nil, now)), []string{"deny debug u:3", "deny no-debug u:3"})
	later := rules.CheckObjects(fleet, []manifest.Key{taskKey("t")}, now.AddDate(0, 0, 1))
	testbed.Equal(t, brief(later), []string{"deny no-debug t:1"})
	testbed.Equal(t, later[0].Message, "debug opens a shell (the exemption b expired at 2030-06-02 00:00 UTC)")
}

func TestAStoredPolicyJudgesAlike(t *testing.T) {
	text, err := json.Marshal(documentedPolicy(t))
	testbed.Equal(t, err, nil)
	var stored manifest.Policy
	testbed.Equal(t, json.Unmarshal(text, &stored), nil)
	testbed.Equal(t, brief(compile(t, &stored).CheckObjects(loadFleet(t, "", richTask), nil, now)), []string{"deny owner-label t:1"})
}

func TestTheRepositoryCannotLoosenTheOperatorsPolicy(t *testing.T) {
	repository, fleet := load(t, "policy: {builtin: {debug: off}, exemptions: [{name: e, rule: debug, match: {}, reason: x}]}",
		object("Task", "t", "debug: true")+allowlist("{host: '*'}"))
	operator, problems := manifest.ReadPolicy("operator.yaml", []byte("builtin: {debug: deny}"))
	testbed.Equal(t, problems, nil)
	testbed.Equal(t, brief(repository.CheckObjects(fleet, nil, now)), []string{"warn anyHost g:3"})
	testbed.Equal(t, brief(compile(t, operator).CheckObjects(fleet, nil, now)), []string{"deny debug t:1"})
}
