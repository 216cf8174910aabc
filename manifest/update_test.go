package manifest_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"pgregory.net/rapid"

	"github.com/axsync/axsync/manifest"
)

// snapshot describes each object as text: what counts as a change, and what does not.
type snapshot struct{ Meaning, Places map[manifest.Key]string }

func snapshotOf(t *rapid.T, fleet *manifest.Fleet) snapshot {
	s := snapshot{map[manifest.Key]string{}, map[manifest.Key]string{}}
	if fleet == nil {
		return s
	}
	note := func(o manifest.Object, meaning ...any) {
		text, err := json.Marshal(meaning)
		if err != nil {
			t.Fatal(err)
		}
		s.Meaning[o.Key], s.Places[o.Key] = fmt.Sprint(o.File, o.Labels, string(text)), fmt.Sprint(o.Position)
	}
	for _, o := range fleet.Tasks.All() {
		note(o.Object, o.Launch, o.LaunchHash, o.OwnHash, o.Gateway, o.Egress, o.Suspend, o.DependsOn, o.TaskSettings, o.Matrix)
		s.Places[o.Key] += fmt.Sprint(fleet.LayerFiles(o))
		for _, rule := range o.Egress {
			s.Places[o.Key] += fmt.Sprint(fleet.Origins(o, rule))
		}
	}
	for _, o := range fleet.Workspaces.All() {
		note(o.Object, o.Setup)
	}
	for _, o := range fleet.Gateways.All() {
		note(o.Object, o.Egress)
		for _, rule := range o.Egress {
			s.Places[o.Key] += fmt.Sprint(o.Origins(rule))
		}
		s.Places[o.Key] += fmt.Sprint(o.Removal("b.com", 443))
	}
	for _, o := range fleet.Models.All() {
		note(o.Object, o.Launch, o.SecretName)
	}
	for key, o := range fleet.Layers.All() {
		s.Meaning[key] = o.File
	}
	return s
}

// contents lists what each path may hold, where "" removes it.
var contents = map[string][]string{
	"axsync.yaml": {"", "vars: {V: a}", "vars: {V: b}", "defaults: {gateway: g}", "exclude: [d/e]", "exclude: [d]", "[",
		"defaults: {idleSuspend: 1m}", "registries: {r: {skills: {repo: 'https://a.com/s'}}}",
		"tasks: [{match: {name: t}, matrix: {V: [a, b]}}, {match: {name: u}, dependsOn: [t]}]",
		"tasks: [{match: {labels: {a: b}}, matrix: {count: 2}}, {match: {name: t}, dependsOn: ['[uv]*']}]",
		"tasks: [{match: {name: t}, dependsOn: ['[uv]']}, {match: {labels: {a: b}}, dependsOn: [t]}]"},
	"t.yaml": {"", task(""), "# moved\n" + task(""), task("gateway: {name: g}, workspace: {name: w}"), task("suspend: true"),
		task("env: [{name: A, value: 'x${V}'}]"), task("env: [{name: AX_MODEL, value: m}]")},
	"d/u.yaml":   {"", object("Task", "u", "workspace: {name: w}"), object("Task", "u, labels: {a: b}", ""), task(""), "{{{"},
	"d/e/m.yaml": {"", object("Model", "m", "provider: google, secretKey: k"), object("Model", "m", "provider: google") + object("Model", "n", "")},
	"w.yaml": {"", workspace(""), workspace("git: [{repo: 'http://a.com:8080/r'}]"), "\n" + workspace("git: [{repo: 'http://a.com:8080/r'}]"),
		workspace("files: [{path: a, content: '${TOKEN}'}]"), workspace("files: [{path: a, content: hunter2}]"), workspace("setup: {gateway: {name: g}}"), workspace("x: 1"),
		workspace("skills: {registries: [{provider: r}]}")},
	"g.yaml": {"", allowlist("{host: '*'}"), allowlist("{host: a.com, port: 8080}"),
		gateway("egress: [{tlsPassthrough: {hostnames: [a.com], ports: {numbers: [8080]}}}]")},
	"d/axsync.yaml": {"", "fleet: inner"},
	"link.yaml":     {"", "-> d/u.yaml", "-> hop", "-> x/v.txt"},
	"hop":           {"", "-> x/v.txt", "-> d/e", "-> d/e/m.yaml", "-> hop"},
	"x/v.txt":       {"", object("Task", "v", ""), object("Task", "v", "debug: true")},
}

// waiting is like contents, with few enough choices that dependencies are often valid.
var waiting = map[string][]string{
	"axsync.yaml": {`tasks:
- {match: {name: "a*"}, dependsOn: ["[bc]*"]}
- {match: {name: c, labels: {x: y}}, matrix: {count: 2}}
- {match: {name: b, labels: {x: y}}, dependsOn: [{task: c, until: Succeeded}]}
- {match: {name: c-1, labels: {cycle: y}}, dependsOn: [a]}`, "defaults: {matrix: {count: 1}}"},
	"a.yaml": {"", object("Task", "a", ""), object("Task", "a", "") + object("Task", "a2", "debug: true")},
	"b.yaml": {"", object("Task", "b", ""), object("Task", "b, labels: {x: y}", ""), object("Task", "c-1", "")},
	"c.yaml": {"", object("Task", "c", ""), object("Task", "c, labels: {x: y}", ""), object("Task", "c, labels: {x: y, cycle: y}", "")},
}

// layered is like contents, for Settings documents and Gateways that extend others.
var layered = map[string][]string{
	"axsync.yaml": {"", "defaults: {gateway: g}", "tasks: [{match: {name: t}, idleSuspend: 9m}]", "gateways: [{match: {name: g}, extends: [shared/base]}]",
		"gateways: [{match: {name: '*'}, extends: [shared/base]}, {match: {name: g}, remove: [b.com]}]", "tasks: [{match: {name: u}, matrix: {}}]"},
	"base.yaml": {hosts("shared/base", "a.com", "b.com"), "\n" + hosts("shared/base", "a.com", "b.com"), hosts("shared/base", "a.com"),
		hosts("shared/base", "*.com"), "", hosts("shared/base", "a.com") + hosts("default/h", "h.com")},
	"g.yaml": {hosts("default/g"), hosts("default/g", "b.com"), object("Gateway", "g, labels: {a: b}", ""), gateway("x: 1")},
	"s.yaml": {"", settings("default/s", "gateways: [{match: {name: g}, extends: [shared/base], add: ['c.com:8080']}]"),
		"\n" + settings("default/s", "gateways: [{match: {name: g}, extends: [shared/base], add: ['c.com:8080']}]"),
		settings("default/s", "gateways: [{match: {labels: {a: b}}, add: [b.com]}], tasks: [{match: {name: 'u*'}, gateway: g}]"),
		settings("default/s", "tasks: [{match: {name: u}, matrix: {V: [a, b]}}, {match: {name: t}, dependsOn: [u]}]"),
		settings("default/s", "tasks: [{match: {labels: {a: b}}, matrix: {count: 2}}, {match: {name: u-1}, idleSuspend: 2m}]"),
		settings("default/s", "tasks: [{match: {name: t}, dependsOn: ['u*']}]"), settings("default/s", "tasks: [")},
	"d/z.yaml": {"", settings("default/z", "tasks: [{match: {}, idleSuspend: 1m}]"), settings("default/s", "tasks: [{match: {name: u}, matrix: {count: 1}}]"),
		settings("default/z", "gateways: [{match: {name: g}, remove: [b.com]}]"), settings("default/z", "tasks: [{match: {name: u}, dependsOn: [t]}]"),
		settings("default/z", "tasks: [{match: {name: u}, dependsOn: [u]}]"), "\n" + settings("default/z", "tasks: [{match: {name: u}, dependsOn: [u]}]"),
		settings("shared/z", "gateways: [{match: {name: base}, extends: [default/g]}]"), settings("shared/z", "gateways: [{match: {}, add: [z.com]}]"),
		settings("default/z", "gateways: [{match: {name: g}, extends: [h]}, {match: {name: h}, extends: [shared/base]}]")},
	"t.yaml": {"", task(""), task("gateway: {name: g}, workspace: {name: w}")},
	"u.yaml": {object("Task", "u", ""), object("Task", "u, labels: {a: b}", ""), object("Task", "u", "image: '${V}'"), "",
		object("Task", "u", "") + settings("default/own", "tasks: [{match: {name: u}, matrix: {count: 2}}]")},
	"w.yaml": {workspace(""), workspace("git: [{repo: 'http://c.com:8080/r'}]")},
}

func TestUpdatesEqualAFreshLoad(t *testing.T) {
	t.Run("of layers", func(t *testing.T) { checkUpdates(t, layered) })
	t.Run("of files", func(t *testing.T) { checkUpdates(t, contents) })
	t.Run("of dependencies", func(t *testing.T) { checkUpdates(t, waiting) })
}

func checkUpdates(t *testing.T, contents map[string][]string) {
	rapid.Check(t, func(t *rapid.T) {
		tree := files{"w.yaml": workspace(""), "g.yaml": allowlist("")}
		loader := manifest.NewLoader(options)
		published, lastValid := snapshotOf(t, loader.Load(tree.fs()).Fleet), maps.Clone(tree)
		for range 40 {
			result := loader.Update(tree.edit(t, contents, lastValid))
			fresh := manifest.NewLoader(options)
			want := fresh.Load(tree.fs())
			next, changed := published, []manifest.Key(nil)
			if len(want.Errors) == 0 {
				next, lastValid = snapshotOf(t, want.Fleet), maps.Clone(tree)
				changed = differences(published.Meaning, next.Meaning, manifest.Key.Compare)
			}
			got := fmt.Sprintln(result.Errors, result.Changed, snapshotOf(t, result.Fleet), loader.Objects(), loader.VariablesInEnv())
			if want := fmt.Sprintln(want.Errors, changed, next, fresh.Objects(), fresh.VariablesInEnv()); got != want {
				t.Fatalf("got  %swant %s", got, want)
			}
			published = next
		}
	})
}

// edit changes the files, at times back to a valid state, and names what changed.
func (f files) edit(t *rapid.T, contents map[string][]string, lastValid files) (fs.FS, []string) {
	before := maps.Clone(f)
	if rapid.IntRange(0, 2).Draw(t, "revert") == 0 {
		clear(f)
		maps.Copy(f, lastValid)
	}
	for range rapid.IntRange(1, 2).Draw(t, "edits") {
		name := rapid.SampledFrom(slices.Sorted(maps.Keys(contents))).Draw(t, "path")
		if f[name] = rapid.SampledFrom(contents[name]).Draw(t, "content"); f[name] == "" {
			delete(f, name)
		}
	}
	paths := differences(before, f, strings.Compare)
	for i, name := range paths {
		if strings.Contains(name, "/") && rapid.Bool().Draw(t, "by directory") {
			paths[i] = path.Dir(name)
		}
	}
	return f.fs(), paths
}

func differences[K comparable](a, b map[K]string, compare func(K, K) int) []K {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(all), compare), func(k K) bool { return a[k] == b[k] })
}

// bigFleet has one file for each task, and a Gateway that they share.
func bigFleet(tasks int) files {
	fleet := files{"g.yaml": allowlist("{host: a.com}, {host: b.com}, {host: c.com}, {host: d.com}, {host: e.com}")}
	for i := range tasks {
		fleet[fmt.Sprintf("t%d.yaml", i)] = object("Task", fmt.Sprint("t", i), "image: example.com/agent:v1, command: [run, the, agent], gateway: {name: g}, "+
			"env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}, {name: D, value: d}]")
	}
	return fleet
}

func TestUpdateCostsTheSameInALargerFleet(t *testing.T) {
	allocations := func(tasks int) float64 {
		fsys, loader := bigFleet(tasks).fs(), manifest.NewLoader(options)
		fsys["axsync.yaml"] = &fstest.MapFile{Data: []byte("tasks: [{match: {name: t0}, dependsOn: ['t[1-9]*']}]")}
		valid(t, loader.Load(fsys))
		edits := 0
		return testing.AllocsPerRun(10, func() {
			edits++
			fsys["t0.yaml"] = &fstest.MapFile{Data: []byte(object("Task", "t0", fmt.Sprintf("gateway: {name: g}, command: [v%d]", edits)))}
			equal(t, len(loader.Update(fsys, []string{"t0.yaml", "g.yaml"}).Changed), 1)
		})
	}
	if small, large := allocations(10), allocations(1000); large > 1.5*small {
		t.Errorf("an update allocates %v times among 10 tasks, and %v among 1000", small, large)
	}
}

func TestAnEditOfALayerCostsTheSameInALargerFleet(t *testing.T) {
	for file, edit := range map[string]func(n int) string{
		"base.yaml": func(n int) string { return hosts("shared/base", fmt.Sprintf("v%d.com", n)) },
		"s.yaml": func(n int) string {
			return settings("default/s", fmt.Sprintf("tasks: [{match: {name: t0}, idleSuspend: %dm, dependsOn: [t1]}], gateways: [{match: {name: own}, add: [v%d.com]}]", n, n))
		},
	} {
		allocations := func(tasks int) float64 {
			fleet := bigFleet(tasks)
			for i := range tasks {
				fleet[fmt.Sprintf("s%d.yaml", i)] = settings(fmt.Sprint("default/s", i), fmt.Sprintf("tasks: [{match: {name: t%d}, dependsOn: [t]}]", i))
			}
			fleet["axsync.yaml"] = "gateways: [{match: {name: own}, extends: [shared/base]}]"
			fleet["own.yaml"], fleet["base.yaml"] = hosts("default/own")+task("gateway: {name: own}"), hosts("shared/base")
			fleet["s.yaml"], fleet[file] = "", edit(1)
			fsys, loader := fleet.fs(), manifest.NewLoader(options)
			valid(t, loader.Load(fsys))
			edits := 1
			return testing.AllocsPerRun(10, func() {
				edits++
				fsys[file] = &fstest.MapFile{Data: []byte(edit(edits))}
				equal(t, len(loader.Update(fsys, []string{file}).Changed), 3)
			})
		}
		if small, large := allocations(10), allocations(1000); large > 1.5*small {
			t.Errorf("an edit of %s allocates %v times among 10 tasks, and %v among 1000", file, small, large)
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, tasks := range []int{1000, 10_000} {
		fleet := bigFleet(tasks)
		oneFile := files{"a.yaml": strings.Join(slices.Collect(maps.Values(fleet)), "")}
		for layout, fsys := range map[string]fs.FS{"files": fleet.fs(), "one-file": oneFile.fs()} {
			b.Run(fmt.Sprint(layout, "/", tasks), func(b *testing.B) {
				for b.Loop() {
					valid(b, manifest.NewLoader(options).Load(fsys))
				}
			})
		}
	}
}
