package manifest_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// twoTeams has a host from each layer: a base, a manifest, a Settings document, axsync.yaml and a variable.
func twoTeams() files {
	return files{
		"axsync.yaml":   "vars: {HOST: wrong.com}\nenvironments: {prod: {vars: {HOST: var.com}}}\ngateways:\n- {match: {name: g}, extends: [shared/base]}\n",
		"shared/b.yaml": hosts("shared/base", "base.com", "old.com"),
		"a/g.yaml":      hosts("a/g", "${HOST}"),
		"a/s.yaml":      settings("a/s", "gateways: [{match: {}, add: [team.com]}], tasks: [{match: {}, gateway: g}]"),
		"a/t.yaml":      object("Task", placed("a/t"), ""),
		"b/g.yaml":      hosts("b/g"),
		"b/t.yaml":      object("Task", placed("b/t"), "gateway: {name: g}"),
		"c/m.yaml":      object("Model", placed("c/m"), "provider: openai"),
		"c/t.yaml":      object("Task", placed("c/t"), ""),
	}
}

func hostsOf(policy egress.Policy) string {
	return strings.ReplaceAll(strings.Join(policy.Targets(), " "), ".com:443", "")
}

// reachIn gives the hosts of each Gateway, and those that policyOf gives each Task.
func reachIn(fleet *manifest.Fleet, policyOf func(*manifest.Fleet, *manifest.Task) egress.Policy) map[manifest.Key]string {
	reach := map[manifest.Key]string{}
	for key, gateway := range fleet.Gateways.All() {
		reach[key] = hostsOf(gateway.Egress)
	}
	for key, task := range fleet.Tasks.All() {
		reach[key] = hostsOf(policyOf(fleet, task))
	}
	return reach
}

var narrowed = (*manifest.Fleet).EgressOf

func asRead(_ *manifest.Fleet, task *manifest.Task) egress.Policy { return task.Egress }

func TestAnInvalidRevisionRevokesWhatItLeavesInNoDoubt(t *testing.T) {
	const allOfA, allOfB, lessOfA, lessOfB = "base old team var", "base old", "base team var", "base"
	before := twoTeams()
	config := before["axsync.yaml"]
	for name, c := range map[string]struct {
		edits files
		a, b  string
	}{
		"an unrelated file":             {files{"x.yaml": "{{{"}, lessOfA, lessOfB},
		"an unrelated reference":        {files{"x.yaml": task("gateway: {name: none}")}, lessOfA, lessOfB},
		"a team's Task":                 {files{"a/t.yaml": "kind: Task\n\tx"}, lessOfA, lessOfB},
		"too large a matrix":            {files{"x.yaml": task("") + object("Task", "u", "") + settings("default/s", "tasks: [{match: {}, matrix: {count: 60000}}]")}, lessOfA, lessOfB},
		"a rule":                        {files{"axsync.yaml": config + "policy: {rules: [{}]}"}, lessOfA, lessOfB},
		"an entry of tasks":             {files{"axsync.yaml": config + "tasks: [{}]"}, lessOfA, lessOfB},
		"a remove that has become idle": {files{"axsync.yaml": config + "- {match: {atespace: b}, remove: [old.com]}"}, lessOfA, lessOfB},
		"a remove, and another file":    {files{"axsync.yaml": config + "- {match: {atespace: b}, remove: [base.com]}", "x.yaml": "{{{"}, lessOfA, ""},
		"a removed Settings document":   {files{"a/s.yaml": "# Removed.\n", "a/t.yaml": object("Task", placed("a/t"), "gateway: {name: g}, workspace: {name: none}")}, "base var", lessOfB},

		"a team's Gateway":               {files{"a/g.yaml": hosts("a/g", "not a host")}, allOfA, lessOfB},
		"a second one":                   {files{"a/a.yaml": hosts("a/g")}, allOfA, lessOfB},
		"a Settings document's field":    {files{"a/s.yaml": settings("a/s", "gatways: []")}, allOfA, lessOfB},
		"its syntax":                     {files{"a/s.yaml": settings("a/s", "gateways: [")}, allOfA, lessOfB},
		"its kind":                       {files{"a/s.yaml": strings.Replace(before["a/s.yaml"], "Settings", "Setings", 1)}, allOfA, lessOfB},
		"its atespace":                   {files{"a/s.yaml": strings.Replace(before["a/s.yaml"], "atespace", "namespace", 1)}, allOfA, lessOfB},
		"a link in its place":            {files{"a/s.yaml": "-> nothing.yaml"}, allOfA, lessOfB},
		"a new one, to which hosts move": {files{"a/g.yaml": hosts("a/g"), "a/new.yaml": settings("a/new", "gateways: [{add: [var.com")}, allOfA, lessOfB},

		"the base":                   {files{"shared/b.yaml": hosts("shared/base", "base.com", "")}, allOfA, allOfB},
		"the base's syntax":          {files{"shared/b.yaml": "kind: Gateway\n\tx"}, allOfA, allOfB},
		"a second base":              {files{"shared/a.yaml": hosts("shared/base")}, allOfA, allOfB},
		"the base's Settings":        {files{"shared/s.yaml": settings("shared/s", "gateways: [")}, allOfA, allOfB},
		"a cycle":                    {files{"axsync.yaml": config + "- {match: {name: base}, extends: [a/g]}"}, allOfA, allOfB},
		"axsync.yaml's syntax":       {files{"axsync.yaml": config + "["}, allOfA, allOfB},
		"its gateways":               {files{"axsync.yaml": strings.Replace(config, "extends", "extend", 1)}, allOfA, allOfB},
		"the key of its gateways":    {files{"axsync.yaml": strings.Replace(config, "gateways", "gatways", 1)}, allOfA, allOfB},
		"its environment's variable": {files{"axsync.yaml": strings.Replace(config, "prod: {vars", "prod: {var", 1)}, allOfA, allOfB},
	} {
		t.Run(name, func(t *testing.T) {
			// Each revision also takes old.com from the base.
			after := twoTeams()
			after["shared/b.yaml"] = hosts("shared/base", "base.com")
			maps.Copy(after, c.edits)
			loader := manifest.NewLoader(manifest.Options{Env: "prod"})
			first := valid(t, loader.Load(before.fs()))
			result := loader.Update(after.fs(), differences(before, after, strings.Compare))
			if len(result.Errors) == 0 {
				t.Fatal("the revision is valid")
			}
			got, restarted := reachIn(result.Readable, narrowed), reachIn(manifest.NewLoader(manifest.Options{Env: "prod"}).Load(after.fs()).Readable, narrowed)
			for atespace, want := range map[string]string{"a": c.a, "b": c.b} {
				for _, key := range []manifest.Key{keyOf(manifest.KindGateway, atespace+"/g"), keyOf(manifest.KindTask, atespace+"/t")} {
					equal(t, got[key], want)
					// A Loader with no earlier revision has what is beyond doubt, and nothing else.
					if hosts, has := restarted[key]; has && hosts != want || key.Kind == manifest.KindGateway && has == strings.Contains(want, "old") {
						t.Errorf("after a restart, %s has %q (%t)", key, hosts, has)
					}
				}
			}
			equal(t, reachIn(first, narrowed)[keyOf(manifest.KindTask, "a/t")], allOfA)
		})
	}
}

// TestDamageNeverTakesAHost damages files while others are edited. Each object is then as the
// revision means it or, only where a damaged file may have a say in it, as it was before.
func TestDamageNeverTakesAHost(t *testing.T) {
	base := twoTeams()
	edits := map[string][]string{
		"axsync.yaml":   {base["axsync.yaml"], base["axsync.yaml"] + "- {match: {atespace: b}, add: [more.com]}\n- {match: {name: g}, remove: [base.com]}\n"},
		"shared/b.yaml": {base["shared/b.yaml"], hosts("shared/base", "base.com")},
		"a/s.yaml":      {base["a/s.yaml"], settings("a/s", "gateways: [{match: {}, add: [new.com]}], tasks: [{match: {}, gateway: g}]")},
		"b/g.yaml":      {base["b/g.yaml"], hosts("b/g", "own.com")},
	}
	damages := []func(string) string{
		func(text string) string { return "{{{\n" + text },
		func(text string) string { return "<<<<<<< HEAD\n" + text },
		func(text string) string { return "unknown: field\n" + text },
		func(text string) string { return strings.Replace(text, "}", "", 1) },
		func(string) string { return "-> nothing.yaml" },
	}
	names := slices.Sorted(maps.Keys(base))
	rapid.Check(t, func(t *rapid.T) {
		prod := manifest.Options{Env: "prod"}
		meant, loader := twoTeams(), manifest.NewLoader(prod)
		written, last := files{}, map[manifest.Key]string{}
		for range 10 {
			name := rapid.SampledFrom(slices.Sorted(maps.Keys(edits))).Draw(t, "edited")
			meant[name] = rapid.SampledFrom(edits[name]).Draw(t, "content")
			next := maps.Clone(meant)
			damaged := rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, 2, rapid.ID).Draw(t, "damaged")
			for _, name := range damaged {
				next[name] = damages[rapid.IntRange(0, len(damages)-1).Draw(t, "damage")](next[name])
			}
			readable := loader.Update(next.fs(), differences(written, next, strings.Compare)).Readable
			got, want := reachIn(readable, asRead), reachIn(manifest.NewLoader(prod).Load(meant.fs()).Fleet, asRead)
			for key := range want {
				hasASay := func(name string) bool {
					return name == "axsync.yaml" || strings.HasPrefix(name, "shared/") || strings.HasPrefix(name, key.Atespace+"/")
				}
				hosts, has := got[key]
				earlier, had := last[key]
				isCurrent, isAsBefore := has && hosts == want[key], has == had && hosts == earlier
				if !isCurrent && (!isAsBefore || !slices.ContainsFunc(damaged, hasASay)) {
					t.Fatalf("%s has %q; it had %q, and is meant to have %q", key, hosts, earlier, want[key])
				}
			}
			written, last = next, got
		}
	})
}

func TestASettingsDocumentIsGoneOnlyWithProof(t *testing.T) {
	layer := settings("default/s", "gateways: [{match: {}, add: [a.com], remove: [b.com]}], tasks: [{match: {}, matrix: {count: 1}}]")
	for name, c := range map[string]struct {
		after files
		want  string
	}{
		"deleted": {files{}, ""},
		"emptied": {files{"s.yaml": ""}, "it is empty"},
		"renamed": {files{"s.yaml.txt": layer}, "its name does not end in .yaml"},
	} {
		t.Run(name, func(t *testing.T) {
			loader := manifest.NewLoader(options)
			c.after["t.yaml"] = hosts("default/g", "b.com") + task("")
			valid(t, loader.Load(files{"t.yaml": c.after["t.yaml"], "s.yaml": layer}.fs()))
			result := loader.Update(c.after.fs(), []string{"s.yaml", "s.yaml.txt"})
			reach := reachIn(result.Readable, asRead)[key(manifest.KindGateway, "g")]
			// A Loader that never saw the document still keeps the members of its matrix.
			doubt := valid(t, load(c.after)).ProveAbsent(key(manifest.KindTask, "t-0"), "t.yaml")
			if c.want == "" {
				equal(t, fmt.Sprintln(result.Errors, reach, doubt), "[] b <nil>\n")
				return
			}
			mentions(t, result.Errors, c.want)
			equal(t, reach, "a")
			if doubt == nil || !strings.Contains(doubt.Error(), c.want) {
				t.Errorf("the member's removal gives %v", doubt)
			}
		})
	}
}
