package policy_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

var yamlBlock = regexp.MustCompile("(?s)```yaml\n(.*?)```")

func manual(t testing.TB) string {
	t.Helper()
	page, err := os.ReadFile("../docs/policy.md")
	testbed.Equal(t, err, nil)
	return string(page)
}

func documentedPolicy(t testing.TB) *manifest.Policy {
	t.Helper()
	_, section, _ := strings.Cut(manual(t), "## Ten rules")
	return loadFleet(t, yamlBlock.FindStringSubmatch(section)[1], "").Settings.Policy
}

func TestEveryExampleInTheManualCompiles(t *testing.T) {
	for _, block := range yamlBlock.FindAllStringSubmatch(manual(t), -1) {
		load(t, block[1], "")
	}
}

func TestEveryFieldInTheManualCanBeRead(t *testing.T) {
	paths := map[string]string{
		"Task": "task", "Limits": "task.limits", "Credential": "task.credentials[0]", "Workspace": "task.workspaces[0]",
		"Repo": "task.workspaces[0].git[0]", "MCPServer": "task.workspaces[0].mcpServers[0]", "Gateway": "task.gateway",
		"Model": "task.model", "Change": "", "EgressChange": "egress",
	}
	var reads []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]\\w+)` \\| (`.*?`) \\|").FindAllStringSubmatch(manual(t), -1) {
		for name := range strings.SplitSeq(strings.ReplaceAll(row[2], "`", ""), ", ") {
			reads = append(reads, "dyn("+strings.ReplaceAll("change."+paths[row[1]]+"."+name, "..", ".")+") != null")
		}
	}
	testbed.Equal(t, len(reads) > 50, true)
	rules, fleet := load(t, "policy: {rules: [{name: all, for: Change, warn: '"+strings.Join(reads, " && ")+"'}]}", richTask)
	testbed.Equal(t, brief(rules.CheckChanges(fleet, []*plan.Change{{Key: taskKey("t")}}, nil, now)), []string{"warn all t:1"})
}

// example is a fleet, or a change, that a rule judges.
type example struct {
	config, manifests string
	change            *plan.Change
}

func TestTheTenRules(t *testing.T) {
	owned := func(metadata, spec string) example {
		return example{manifests: object("Task", "t, labels: {owner: ops}"+metadata, spec)}
	}
	changed := func(atespace string, action plan.Action, running bool, reach egress.Change) example {
		return example{change: &plan.Change{
			Key: manifest.Key{Kind: manifest.KindTask, Atespace: atespace, Name: "t"}, Action: action, Running: running, Egress: plan.Egress{Change: reach},
		}}
	}
	private := func(host string) example {
		return example{manifests: owned("", "gateway: {name: g}, workspace: {name: w}").manifests +
			object("Workspace", "w, labels: {data: private}", "") + allowlist("{host: git.eu.example.com}, {host: '"+host+"'}")}
	}
	hosts, credentials := []string{"a.com:443"}, []egress.Credential{{Target: "a.com:443"}}
	examples := map[string]struct{ breaks, keeps example }{
		"review-wider-egress": {
			changed("dev", plan.Update, false, egress.Change{Added: hosts}), changed("dev", plan.Update, true, egress.Change{Removed: hosts})},
		"review-new-credentials": {
			changed("dev", plan.Update, true, egress.Change{CredentialsAdded: credentials}), changed("dev", plan.Update, true, egress.Change{CredentialsRemoved: credentials})},
		"review-production-removals": {changed("prod", plan.Retire, true, egress.Change{}), changed("dev", plan.Retire, true, egress.Change{})},
		"pinned-production-images": {
			owned(", atespace: prod", "image: example.com/a:v1"), owned(", atespace: prod", "image: example.com/a@sha256:"+strings.Repeat("a", 64))},
		"owner-label":   {example{manifests: object("Task", "t", "")}, owned("", "")},
		"task-size":     {owned("", "resources: {limits: {memory: 32769Mi}}"), owned("", "resources: {limits: {cpu: 8000m, memory: 32Gi}}")},
		"bounded-goals": {owned("", "goal: {text: fix}"), example{config: "defaults: {timeLimit: 1h}", manifests: owned("", "goal: {text: fix}").manifests}},

		"private-data-stays-inside": {private("notexample.com"), private("*.example.com")},
		"no-cleartext":              {example{manifests: allowlist("{host: a.com, port: 80}")}, example{manifests: allowlist("{host: a.com}")}},
		"approved-providers":        {example{manifests: object("Model", "m", "provider: openai")}, example{manifests: object("Model", "m", "provider: Google")}},
	}
	documented := documentedPolicy(t)
	testbed.Equal(t, len(documented.Rules), 10)
	rules := compile(t, documented)
	judge := func(t *testing.T, e example) []plan.Violation {
		fleet := loadFleet(t, e.config, e.manifests)
		if e.change != nil {
			return rules.CheckChanges(fleet, []*plan.Change{e.change}, nil, now)
		}
		return rules.CheckObjects(fleet, nil, now)
	}
	for _, rule := range documented.Rules {
		t.Run(rule.Name, func(t *testing.T) {
			testbed.Equal(t, judge(t, examples[rule.Name].keeps), nil)
			found := judge(t, examples[rule.Name].breaks)
			testbed.Equal(t, len(found), 1)
			testbed.Equal(t, []string{found[0].Rule, string(found[0].Severity), found[0].Message}, []string{rule.Name, string(rule.Level), rule.Message})
			testbed.Equal(t, slices.Contains(found[0].Approvers, "acme/security"), rule.Name == "review-wider-egress")
			testbed.Equal(t, slices.Contains(found[0].Approvers, "acme/platform"), rule.Level == manifest.LevelRequireApproval && rule.Approvers == nil)
		})
	}
}
