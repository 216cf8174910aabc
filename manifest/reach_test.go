package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/axsync/axsync/manifest"
)

func TestEgressAndItsOrigins(t *testing.T) {
	const credential = " authorization=ate-secret://k8s.io/default/default/s/k x-api-key=ate-secret://k8s.io/default/default/s/k"
	model := object("Model", "m", "provider: anthropic, secretKey: {name: s, key: k}")
	tools := workspace("git: [{repo: 'https://Git.com/r'}], mcp: [{name: a, endpoint: 'http://mcp.a.com:8080'}, {name: b, endpoint: 'http://127.0.0.1:1'}]")
	gated, both := task("gateway: {name: g}"), task("gateway: {name: g}, workspace: {name: w}")
	for _, c := range []struct{ name, text, want string }{
		{"nothing by default", task(""), ""},
		{"implied hosts", task("workspace: {name: w}") + tools + model,
			"https api.anthropic.com:443" + credential + " m? | tls git.com:443 w? | http mcp.a.com:8080 w?"},
		{"an empty allowlist allows nothing", both + tools + model + allowlist(""), ""},
		{"the port gives the protocol", gated + allowlist("{host: a.com}, {host: a.com, port: 80}"), "http a.com:80 g | tls a.com:443 g"},
		{"a URL gives the scheme", both + tools + allowlist("{host: mcp.a.com, port: 8080}"), "http mcp.a.com:8080 g"},
		{"a rule list keeps its protocol", both + tools + gateway("egress: [{https: {hostnames: [mcp.a.com], ports: {all: {}}}}]"), "https mcp.a.com:* g"},
		{"the key joins an allowed host", gated + model + allowlist("{host: api.anthropic.com}"), "https api.anthropic.com:443" + credential + " g m"},
		{"a wildcard gains an exact rule", gated + model + gateway("egress: [{https: {hostnames: ['*']}}]"),
			"https *:443 g | https api.anthropic.com:443" + credential + " g m"},
		{"a Gateway's effects win", gated + model +
			gateway("egress: [{https: {hostnames: [api.anthropic.com], effects: {replaceHeaders: [{header: X, credentialUri: 'ate-secret://k/a/b'}]}}}]"),
			"https api.anthropic.com:443 x=ate-secret://k/a/b g"},
		{"of several Models none is assumed", task("") + model + object("Model", "n", "provider: openai"), ""},
		{"AX_MODEL chooses", task("env: [{name: AX_MODEL, value: n}]") + model + object("Model", "n", "provider: openai"), "tls api.openai.com:443 n?"},
	} {
		t.Run(c.name, func(t *testing.T) {
			fleet := valid(t, load(files{"a.yaml": c.text}))
			task := fleet.Tasks.Get(key(manifest.KindTask, "t"))
			var rules []string
			for _, rule := range task.Egress {
				text := fmt.Sprint(rule.Protocol, " ", rule.Target())
				for _, header := range rule.Headers {
					text += " " + header.Name + "=" + header.CredentialURI
				}
				for _, origin := range fleet.Origins(task, rule) {
					if text += " " + origin.Name; origin.Implied {
						text += "?"
					}
				}
				rules = append(rules, text)
			}
			equal(t, strings.Join(rules, " | "), c.want)
		})
	}
}

func TestATaskThatNeedsAModelOutOfReachGetsAWarning(t *testing.T) {
	rest := object("Model", "m", "provider: anthropic, secretKey: {name: s, key: k}") + allowlist("{host: a.com}")
	for _, spec := range []string{"goal: {text: Work.}", "command: [agent], env: [{name: AX_MODEL, value: m}]"} {
		mentions(t, load(files{"a.yaml": task("gateway: {name: g}, "+spec) + rest}).Warnings, "needs api.anthropic.com:443")
	}
	equal(t, len(load(files{"a.yaml": task("gateway: {name: g}, command: [agent]") + rest}).Warnings), 0)
}

func TestBaseURL(t *testing.T) {
	fleet := files{"a.yaml": task("") + object("Model", "m", "provider: openai, secretKey: k")}
	fleet["axsync.yaml"] = "providers: {openai: {baseUrl: 'https://llm.example.com:8443/v1/'}}"
	got := valid(t, load(fleet)).Tasks.Get(key(manifest.KindTask, "t"))
	equal(t, []string{got.Launch.Model.BaseURL, got.Egress[0].Target(), got.Egress[0].Headers[0].Prefix},
		[]string{"https://llm.example.com:8443/v1", "llm.example.com:8443", "Bearer "})
	fleet["axsync.yaml"] = "providers: {openai: {baseUrl: 'http://llm.example.com'}}"
	mentions(t, load(fleet).Errors, "never sent in the clear")
}
