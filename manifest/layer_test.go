package manifest_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

const keyed = "{https: {hostnames: [api.com], %s effects: {replaceHeaders: [{header: a, credentialUri: 'ate-secret://k8s.io/default/n/s/k'}]}}}"

// rulesOf writes a policy as "a.com:443 tls", with "+key" for a credential.
func rulesOf(policy egress.Policy) string {
	var words []string
	for _, rule := range policy {
		words = append(words, rule.Target()+" "+string(rule.Protocol)+strings.Repeat("+key", len(rule.Headers)))
	}
	return strings.Join(words, ", ")
}

func TestGatewaysTakeTheirLayers(t *testing.T) {
	base := hosts("shared/base", "a.com", "b.com")
	for name, c := range map[string]struct{ entries, manifests, want string }{
		"extends across atespaces":         {"extends: [shared/base]", hosts("default/g", "c.com"), "a.com:443 tls, b.com:443 tls, c.com:443 tls"},
		"add and remove":                   {"extends: [shared/base], add: [C.com, 'd.com:80', 'e.com:*'], remove: [b.com]", gateway(""), "a.com:443 tls, c.com:443 tls, d.com:80 http, e.com:* tls"},
		"remove takes every port":          {"add: ['a.com:22', 'b.com:22', b.com], remove: [a.com, 'b.com:22']", hosts("default/g", "a.com"), "b.com:443 tls"},
		"remove takes a wildcard":          {"remove: [x.a.com, '*.a.com']", hosts("default/g", "*.a.com", "x.a.com", "y.a.com"), "y.a.com:443 tls"},
		"no credential is inherited":       {"extends: [h]", gateway("") + object("Gateway", "h", "egress: ["+fmt.Sprintf(keyed, "")+"]"), "api.com:443 https"},
		"its own rule stays":               {"add: [api.com]", gateway("egress: [" + fmt.Sprintf(keyed, "") + "]"), "api.com:443 https+key"},
		"nor is a wider one shadowed":      {"add: [api.com]", gateway("egress: [" + fmt.Sprintf(keyed, "ports: {all: {}},") + "]"), "api.com:* https+key"},
		"a removed credential stays away":  {"remove: [api.com]}, {match: {name: g}, add: [api.com]", gateway("egress: [" + fmt.Sprintf(keyed, "") + "]"), "api.com:443 tls"},
		"a base has its own layers":        {"extends: [h]}, {match: {name: h}, extends: [shared/base], remove: [a.com]", gateway("") + hosts("default/h"), "b.com:443 tls"},
		"a glob passes over the base":      {"}, {match: {}, extends: [shared/base]", gateway(""), "a.com:443 tls, b.com:443 tls"},
		"a team may drop what it inherits": {"extends: [shared/base]", gateway("") + settings("default/s", "gateways: [{match: {}, remove: [a.com]}]"), "b.com:443 tls"},
		"a team cannot undo a remove":      {"remove: [b.com]", gateway("") + settings("default/s", "gateways: [{match: {}, extends: [shared/base], add: [b.com]}]"), "a.com:443 tls"},
		"nor touch another atespace":       {"extends: [shared/base]", gateway("") + settings("other/s", "gateways: [{match: {}, add: [c.com]}]"), "a.com:443 tls, b.com:443 tls"},
	} {
		t.Run(name, func(t *testing.T) {
			fleet := valid(t, load(files{"axsync.yaml": "gateways: [{match: {name: g}, " + c.entries + "}]", "a.yaml": base + c.manifests + task("gateway: {name: g}")}))
			equal(t, rulesOf(fleet.Gateways.Get(key(manifest.KindGateway, "g")).Egress), c.want)
			equal(t, rulesOf(fleet.Tasks.Get(key(manifest.KindTask, "t")).Egress), c.want)
		})
	}
}

func TestAnAddedHostYieldsToAURLsScheme(t *testing.T) {
	got := loadTask(t, task("gateway: {name: g}, workspace: {name: w}")+workspace("git: [{repo: 'http://a.com:8080/r'}, {repo: 'http://b.com:8080/s'}]")+
		gateway("egress: [{tlsPassthrough: {hostnames: [b.com], ports: {numbers: [8080]}}}]")+settings("default/s", "gateways: [{match: {}, add: ['a.com:8080']}]"))
	equal(t, rulesOf(got.Egress), "a.com:8080 http, b.com:8080 tls")
}

func TestFaultyLayersAreErrors(t *testing.T) {
	var row, rowOfGateways string
	for i := range 11 {
		row, rowOfGateways = row+fmt.Sprintf("{match: {name: r%d}, extends: [r%d]}, ", i, i+1), rowOfGateways+hosts(fmt.Sprint("default/r", i+1))
	}
	for _, c := range []struct{ config, manifests, want string }{
		{"gateways: [{match: {name: g}, extends: [g]}]", "", "axsync.yaml:1:41: error: extends makes a cycle: default/g extends default/g"},
		{"gateways: [{match: {name: g}, extends: [shared/base]}, {match: {name: base}, extends: [default/g]}]", "", "shared/base extends default/g extends shared/base"},
		{"gateways: [{match: {name: g}, extends: [shared/bse]}]", "", `Gateway shared/bse does not exist (did you mean "base"?)`},
		{"gateways: [{match: {name: g}, extends: [base]}]", "", "Gateway default/base does not exist"},
		{"gateways: [{match: {name: g}, extends: ['*']}]", "", "must name a Gateway"},
		{"gateways: [" + row + "]", hosts("default/r0") + rowOfGateways, "extends more than 10 Gateways in a row"},
		{"gateways: [{match: {name: g}, remove: [b.com]}]", "", "no Gateway that the entry matches lists b.com"},
		{"gateways: [{match: {name: gg}, remove: [a.com]}]", "", "remove takes nothing away"},
		{"gateways: [{match: {name: g}, remove: ['a.com:80']}]", "", "lists a.com:80"},
		{"gateways: [{match: {name: g}, extends: [shared/base], remove: [x.b.com]}]", "", "Gateway default/g still reaches x.b.com by *.b.com:443 at a.yaml:9"},
		{"gateways: [{match: {name: g}, add: ['a.com:*'], remove: ['a.com:443']}]", "", "still reaches a.com:443 by a.com:* at axsync.yaml:1"},
		{"gateways: [{match: {name: g}, remove: [a.com]}]", settings("default/s", "gateways: [{match: {}, add: ['*']}]"), "still reaches a.com by *:443"},
		{"gateways: [{match: {name: g}, add: ['https://a.com']}]", "", "no scheme"},
		{"gateways: [{match: {name: g}, add: ['10.0.0.1:443']}]", "", "an address is not allowed"},
		{"gateways: [{match: {name: g}, add: ['a.com:0']}]", "", "its port is not from 1 to 65535"},
		{"gateways: [{match: {name: g}, add: ['${TOKEN}.com']}]", "", "is a secret"},
		{"", settings("a/s", "tasks: [{match: {atespace: '*'}, image: x}]"), "holds for its own atespace only"},
		{"", settings("a/s", "gateways: [{match: {atespace: shared}, add: [c.com]}]"), "holds for its own atespace only"},
		{"", settings("a/s", "policy: {}"), "a policy belongs in axsync.yaml"},
		{"", settings("a/s", "") + settings("a/s", ""), "Settings a/s is already defined"},
		{"", object("Settings", "s", ""), `did you mean "axsync.io/v1"?`},
		{"", "kind: Settings\nspec: {}", "apiVersion is required"},
		{"", "apiVersion: axsync.dev/v1\nkind: Settings\nspec: {}", `did you mean "axsync.io/v1"?`},
		{"", "apiVersion: axsync.io/v1\nkind: Setting\nspec: {}", `did you mean "Settings"?`},
		{"defaults: {timeLimit: 1h}", task("image: x") + settings("default/s", "tasks: [{match: {}, runner: image}]"), "timeLimit cannot work"},
	} {
		result := load(files{"axsync.yaml": c.config, "a.yaml": hosts("default/g", "a.com") + hosts("shared/base", "*.b.com") + c.manifests})
		mentions(t, result.Errors, c.want)
		if len(result.Errors) != 1 {
			t.Errorf("want only %q, got %v", c.want, result.Errors)
		}
	}
}

func TestARemoveNeedsTheHostInOneMatchedGateway(t *testing.T) {
	result := load(files{"axsync.yaml": "gateways: [{match: {name: g}, remove: [a.com]}, {match: {name: x}, add: [a.com]}]", "a.yaml": hosts("a/g", "a.com") + hosts("b/g")})
	equal(t, len(valid(t, result).Gateways.Get(keyOf(manifest.KindGateway, "a/g")).Egress), 0)
	mentions(t, result.Warnings, "axsync.yaml:1:49: warning: this entry of gateways matches no Gateway")
}

func TestOriginsLeadThroughEveryLayer(t *testing.T) {
	fleet := valid(t, load(files{
		"axsync.yaml": "gateways:\n- {match: {name: mid}, extends: [base], remove: [b.com]}",
		"base.yaml":   hosts("shared/base", "a.com", "b.com"),
		"mid.yaml":    hosts("shared/mid"),
		"team/s.yaml": settings("default/s", "gateways: [{match: {}, extends: [shared/mid], add: [c.com]}]"),
		"team/t.yaml": gateway("") + task("gateway: {name: g}"),
		"other.yaml":  object("Task", "other", ""),
	}))
	own := fleet.Tasks.Get(key(manifest.KindTask, "t"))
	describe := func(origins ...manifest.Origin) (lines []string) {
		for _, origin := range origins {
			for _, place := range append([]manifest.Place{origin.Place}, origin.Through...) {
				lines = append(lines, fmt.Sprint(place.File, ":", place.Line, " ", place.FullName()))
			}
		}
		return lines
	}
	equal(t, describe(fleet.Origins(own, own.Egress[0])...), []string{"base.yaml:4 shared/base", "axsync.yaml:2 shared/mid", "team/s.yaml:4 default/g"})
	equal(t, describe(fleet.Origins(own, own.Egress[1])...), []string{"team/s.yaml:4 default/g"})
	removal, _ := fleet.GatewayOf(own).Removal("b.com", 443)
	equal(t, describe(removal), []string{"axsync.yaml:2 shared/mid", "team/s.yaml:4 default/g"})
	equal(t, fleet.LayerFiles(own), []string{"base.yaml", "mid.yaml", "team/s.yaml"})
	equal(t, fmt.Sprint(fleet.Under("base.yaml")), "[Gateway default/g Gateway shared/base Gateway shared/mid Task default/t]")
	equal(t, fmt.Sprint(fleet.Under("team/s.yaml")), "[Gateway default/g Task default/t]")
}

func TestLayersRankTaskSettings(t *testing.T) {
	// From the weakest to the strongest.
	layers := []func(f files, setting string){
		func(f files, s string) { f["z.yaml"] = settings("default/a", "tasks: [{match: {}, "+s+"}]") },
		func(f files, s string) { f["b.yaml"] = settings("default/b", "tasks: [{match: {name: 't*'}, "+s+"}]") },
		func(f files, s string) { f["axsync.yaml"] += "defaults: {" + s + "}\n" },
		func(f files, s string) { f["env"] += "defaults: {" + s + "}, " },
		func(f files, s string) { f["axsync.yaml"] += "tasks: [{match: {name: t}, " + s + "}]\n" },
		func(f files, s string) { f["env"] += "tasks: [{match: {atespace: 'd*'}, " + s + "}]" },
	}
	for count := 1; count <= len(layers); count++ {
		f := files{"t.yaml": task("") + settings("other/z", "tasks: [{match: {}, idleSuspend: 1h}]")}
		for i, add := range layers[:count] {
			add(f, fmt.Sprintf("idleSuspend: %dm", i+1))
		}
		f["axsync.yaml"] += "environments: {prod: {" + f["env"] + "}, test: {defaults: {idleSuspend: 1h}}}"
		result := manifest.NewLoader(manifest.Options{Env: "prod"}).Load(f.fs())
		equal(t, valid(t, result).Tasks.Get(key(manifest.KindTask, "t")).IdleSuspend, time.Duration(count)*time.Minute)
		if count > 2 {
			mentions(t, result.Warnings, "idleSuspend has no effect: axsync.yaml outranks")
		}
	}
}

func TestASettingsDocumentGivesAMatrix(t *testing.T) {
	result := load(files{"t.yaml": task("image: 'a:${V}', command: [a, '${V}']"), "s.yaml": settings("default/s", "tasks: [{match: {name: t}, matrix: {V: [a, b]}}]")})
	equal(t, fmt.Sprint(valid(t, result).Tasks.Keys(), result.Warnings), "[Task default/t-a Task default/t-b] []")
}

func TestEnvironmentsAddToTheFile(t *testing.T) {
	f := files{"g.yaml": hosts("default/g", "a.com"), "axsync.yaml": `
rollout: {first: 2, growth: 3}
gateways: [{match: {}, add: [b.com]}]
policy: {rules: [{name: all, for: Task, deny: 'false'}]}
environments:
  prod:
    rollout: {first: 5}
    gateways: [{match: {}, remove: [b.com]}]
    policy:
      rules: [{name: prod, for: Task, deny: task.debug}]
      freezes: [{name: weekend, days: [Sat]}]
  test:
    gateways: [{match: {}, add: ['${HOST}']}]
`}
	summary := func(s manifest.Settings) string {
		return fmt.Sprint(s.Rollout.First, s.Rollout.Growth, len(s.Policy.Rules), len(s.Policy.Freezes))
	}
	for _, c := range []struct {
		options         manifest.Options
		settings, rules string
	}{
		{manifest.Options{Env: "prod"}, "5 3 2 1", "a.com:443 tls"},
		{manifest.Options{Env: "test", Vars: map[string]manifest.Variable{"HOST": {Value: "c.com"}}}, "2 3 1 0", "a.com:443 tls, b.com:443 tls, c.com:443 tls"},
	} {
		fleet := valid(t, manifest.NewLoader(c.options).Load(f.fs()))
		alone, _ := manifest.ReadSettingsIn(f.fs(), c.options.Env)
		equal(t, []string{summary(fleet.Settings), summary(alone)}, []string{c.settings, c.settings})
		equal(t, rulesOf(fleet.Gateways.Get(key(manifest.KindGateway, "g")).Egress), c.rules)
	}
	for other, want := range map[string]string{
		"defaults: {imag: a}":   `did you mean "image"?`,
		"rollout: {first: 0}":   "must be a whole number",
		"policy: {builtin: {}}": "the fields here are rules, exemptions, freezes",
		"policy: {rules: [{name: all, for: Task, warn: 'true'}]}": `"all" is used twice`,
	} {
		broken := files{"g.yaml": f["g.yaml"], "axsync.yaml": f["axsync.yaml"] + "  other: {" + other + "}"}
		mentions(t, manifest.NewLoader(manifest.Options{Env: "prod"}).Load(broken.fs()).Errors, want)
	}
}

func TestPipedManifestsTakeThePlaceOfTheFiles(t *testing.T) {
	f := files{"axsync.yaml": "exclude: ['**']\ndefaults: {image: a}\ngateways: [{match: {name: g}, remove: [a.com]}]", "t.yaml": task("") + "{{{"}
	result := manifest.NewLoader(manifest.Options{Piped: []byte(task(""))}).Load(f.fs())
	got := valid(t, result).Tasks.Get(key(manifest.KindTask, "t"))
	equal(t, got.File+" "+got.Launch.Image, "<stdin> a")
	mentions(t, result.Warnings, "remove takes nothing away")
}
