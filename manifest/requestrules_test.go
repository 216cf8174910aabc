package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/axsync/axsync/manifest"
)

func TestRequestRulesAndBudgetsReachATasksPolicy(t *testing.T) {
	const ruleA = "requests: [{host: A.com, allow: ['GET  /a']}]"
	model := object("Model", "m", "provider: openai")
	for name, c := range map[string]struct{ config, manifests, rules, rights string }{
		"every kind of rule": {
			"gateways: [{match: {}, requests: [{host: a.com, git: [{repo: /x/y.git, push: [b, refs/tags/v*]}]}, {host: a.com, tools: [t], paths: [/rpc]}]}]",
			hosts("default/g", "a.com"), "a.com:443 https", "fetch x/y, push x/y b, push x/y refs/tags/v*, tool t /rpc",
		},
		"on every port, by every wildcard": {
			"gateways: [{match: {}, add: ['*:*', '*.com:80'], " + ruleA + "}]", gateway(""),
			"*:* tls, *.com:80 http, a.com:* https, a.com:80 http", "GET /a, GET /a",
		},
		"beside a credential": {
			"gateways: [{match: {}, requests: [{host: api.com, allow: ['GET /a']}]}]", gateway("egress: [" + fmt.Sprintf(keyed, "") + "]"), "api.com:443 https+key", "GET /a",
		},
		"from a base, also for a host of its own": {
			"gateways: [{match: {name: h}, " + ruleA + "}, {match: {name: g}, extends: [h]}]", hosts("default/g", "a.com") + hosts("default/h", "a.com"), "a.com:443 https", "GET /a",
		},
		"a team cannot widen those of axsync.yaml": {
			"gateways: [{match: {}, " + ruleA + "}]",
			hosts("default/g", "a.com") + settings("default/s", "gateways: [{match: {}, requests: [{host: a.com, allow: ['* /**']}]}]"), "a.com:443 https", "GET /a",
		},
		"a host that a layer removes": {"gateways: [{match: {}, " + ruleA + "}, {match: {}, remove: [a.com]}]", hosts("default/g", "a.com"), "", ""},
		"tcp":                         {"gateways: [{match: {}, tcp: ['a.com:443', 'a.com:22']}]", hosts("default/g", "a.com"), "a.com:22 tcp, a.com:443 tcp", "tcp, tcp"},
		"a budget, for each provider within reach": {
			"defaults: {budget: {tokensPerRun: 5, tokensPerDay: 9}}\ntasks: [{match: {}, budget: {tokensPerDay: 0}}]",
			model + hosts("default/g", "api.openai.com", "*.anthropic.com"),
			"*.anthropic.com:443 tls, api.anthropic.com:443 https, api.openai.com:443 https", "spend up to 5 tokens a run, spend up to 5 tokens a run",
		},
		"a default budget with no model": {"defaults: {budget: {tokensPerRun: 5}}", hosts("default/g", "a.com"), "a.com:443 tls", ""},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := valid(t, load(files{"axsync.yaml": c.config, "a.yaml": c.manifests + task("gateway: {name: g}")}))
			policy := fleet.Tasks.Get(key(manifest.KindTask, "t")).Egress
			var rights []string
			for _, rule := range policy {
				for _, right := range rule.Rights() {
					rights = append(rights, right.String())
				}
			}
			equal(t, rulesOf(policy), c.rules)
			equal(t, strings.Join(rights, ", "), c.rights)
		})
	}
}

func TestRequestRulesStayWhenAURLChangesTheProtocol(t *testing.T) {
	result := load(files{
		"axsync.yaml": "gateways: [{match: {}, add: ['a.com:8080'], requests: [{host: a.com, git: [{repo: r}]}]}]",
		"a.yaml":      gateway("") + task("gateway: {name: g}, workspace: {name: w}") + workspace("git: [{repo: 'http://a.com:8080/r.git'}, {repo: 'http://a.com:8080/s'}]"),
	})
	policy := valid(t, result).Tasks.Get(key(manifest.KindTask, "t")).Egress
	equal(t, rulesOf(policy), "a.com:8080 http")
	equal(t, policy.Rights(), []string{"a.com:8080 fetch r"})
	mentions(t, result.Warnings, `needs the repository at "/s", which these rules of Gateway default/g refuse`)
	equal(t, len(result.Warnings), 1)
}

func TestFaultyRequestRulesAreErrors(t *testing.T) {
	rules := func(text string) string { return "gateways: [{match: {name: g}, requests: [{" + text + "}]}]" }
	for config, want := range map[string]string{
		rules("host: b.org, allow: [GET /]"):                    "no Gateway that the entry matches allows b.org",
		rules("host: '*.com', allow: [GET /]"):                  "must be one host's name",
		rules("host: 'a.com:443', allow: [GET /]"):              "its rules hold on every port",
		rules("host: a.com"):                                    "allows no request",
		rules("host: a.com, allow: [get /]"):                    "one word in capitals",
		rules("host: a.com, allow: [GET a]"):                    `does not start with "/"`,
		rules("host: a.com, allow: ['GET /a?b']"):               "allows any query",
		rules("host: a.com, allow: ['GET /**/a']"):              "the whole last segment",
		rules("host: a.com, allow: [GET /a/../b]"):              `".." segment`,
		rules("host: a.com, git: [{repo: 'https://a.com'}]"):    "the path after the host",
		rules("host: a.com, git: [{repo: a, push: [a b]}]"):     "not the name of a branch",
		rules("host: a.com, git: [{repo: a, push: ['!main']}]"): "can only allow",
		rules("host: a.com, git: [{repo: a.com/a}]"):            "the path after the host",
		rules("host: a.com, allow: ['GET /a/{id}']"):            "stands for a segment",
		rules("host: a.com, allow: ['GET /a/:id']"):             "stands for a segment",
		rules("host: a.com, git: [{repo: a.git.git}]"):          "cannot be told from fetch a",
		"defaults: {budget: {tokensPerRun: }}":                  "has no value",
		rules("host: a.com, tools: [a], allow: ['* /**']"):      "every MCP tool",
		rules("host: a.com, allow: [GET /], paths: [/a]"):       "there are no tools",
		"gateways: [{match: {}, tcp: [db.com]}]":                "one host and one port",
		"gateways: [{match: {}, tcp: ['*.com:22']}]":            "one host and one port",
		"tasks: [{match: {}, budget: {tokensPerDay: 5}}]":       "reaches neither a Model's host nor a provider's",

		"gateways: [{match: {name: g}, tcp: ['a.com:22'], requests: [{host: a.com, allow: [GET /]}]}]": "would get round the request rules",
		"gateways: [{match: {name: h}, add: ['*:80'], requests: [{host: a.com, allow: [GET /]}]}]":     "both in cleartext and with TLS",
	} {
		result := load(files{"axsync.yaml": config, "a.yaml": hosts("default/g", "a.com") + task("gateway: {name: g}") +
			object("Gateway", "h", "egress: [{tlsPassthrough: {hostnames: ['*.com'], ports: {numbers: [80]}}}]")})
		if len(result.Errors) != 1 || !strings.Contains(fmt.Sprint(result.Errors), want) {
			t.Errorf("%s: want only %q, got %v", config, want, result.Errors)
		}
	}
}

func TestABudgetThatBoundsNothingIsNamed(t *testing.T) {
	const warning = "this budget bounds nothing"
	unmetered := hosts("default/g", "a.com") + task("gateway: {name: g}")
	for config, manifests := range map[string]string{
		"tasks: [{match: {name: tt}, budget: {tokensPerRun: 5}}]": object("Model", "m", "provider: openai") + task(""),
		"defaults: {budget: {tokensPerDay: 5}}":                   unmetered,
	} {
		mentions(t, load(files{"axsync.yaml": config, "a.yaml": manifests}).Warnings, warning)
	}
	bounded := load(files{"axsync.yaml": "defaults: {budget: {tokensPerDay: 5}}", "a.yaml": unmetered + object("Model", "m", "provider: openai") + object("Task", "u", "")})
	equal(t, len(bounded.Warnings), 0)
	none := load(files{"axsync.yaml": "vars: {N: 0}\ndefaults: {budget: {tokensPerDay: '${N}'}}", "a.yaml": unmetered})
	equal(t, len(none.Errors)+len(none.Warnings), 0)
}

func TestRequestRulesPastTheLimitAreRefusedAndNoneIsLost(t *testing.T) {
	repeat := func(text string, count int) string { return strings.Repeat(text+", ", count) }
	for name, c := range map[string]struct {
		items  string
		errors int
	}{
		"at the limit":   {"{host: a.com, allow: [" + repeat("GET /a", 999) + "GET /last]}", 0},
		"after repeats":  {"{host: a.com, allow: [" + repeat("GET /a", 1001) + "GET /last]}", 1},
		"in many items":  {repeat("{host: a.com, allow: [GET /a]}", 1005), 1},
		"tools at paths": {"{host: a.com, tools: [" + repeat("t", 2000) + "], paths: [" + repeat("/p", 2000) + "]}", 1},
	} {
		t.Run(name, func(t *testing.T) {
			result := load(files{"axsync.yaml": "gateways: [{match: {}, requests: [" + c.items + "]}]", "a.yaml": hosts("default/g", "a.com")})
			equal(t, len(result.Errors), c.errors)
			if c.errors > 0 {
				mentions(t, result.Errors, "more than 1000 request rules")
				return
			}
			equal(t, result.Fleet.Gateways.Get(key(manifest.KindGateway, "g")).Egress.Rights(), []string{"a.com:443 GET /a", "a.com:443 GET /last"})
		})
	}
}

func TestWhatARevokedHostLeavesBehindIsNamedAndKeepsNoReach(t *testing.T) {
	for _, spec := range []string{
		"gateways: [{match: {}, requests: [{host: api.openai.com, allow: [GET /]}]}]",
		"tasks: [{match: {}, budget: {tokensPerDay: 5}}]",
		"tasks: [{match: {}, trajectory: true}]",
		"tasks: [{match: {}, git: {tokens: {api.openai.com: {name: s, key: k}}}}]",
	} {
		t.Run(spec, func(t *testing.T) {
			revision := files{"s.yaml": settings("default/s", spec), "t.yaml": task("gateway: {name: g}"), "g.yaml": hosts("default/g", "a.com", "api.openai.com")}
			loader := manifest.NewLoader(options)
			valid(t, loader.Load(revision.fs()))
			revision["g.yaml"] = hosts("default/g", "a.com")
			// The loop has read the revision before, and apply has not.
			for _, result := range []manifest.Result{loader.Update(revision.fs(), []string{"g.yaml"}), load(revision)} {
				mentions(t, result.Errors, "[s.yaml:4:")
				mentions(t, result.Errors, "was taken away, drop")
				equal(t, reachIn(result.Readable, asRead)[key(manifest.KindTask, "t")], "a")
			}
		})
	}
}
