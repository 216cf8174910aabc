package manifest_test

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/axsync/axsync/manifest"
)

func TestAStrayCharacterIsNamed(t *testing.T) {
	const text = "apiVersion: ax.io/v1alpha1\nkind: Task\nmetadata:\n  name: t\nspec:\n  debug: true\n  command:\n  - run\n"
	edited := func(old, replacement string) string { return strings.ReplaceAll(text, old, replacement) }
	for _, c := range []struct{ text, want string }{
		{edited("  name", "\tname"), "a.yaml:4:1: error: invalid YAML: this line is indented with a tab"},
		{edited("  command", "\tcommand"), "a.yaml:7:1: error: invalid YAML: this line is indented with a tab"},
		{edited("kind: ", "kind:\u00a0"), "a.yaml:2:6: error: invalid YAML: a no-break space (U+00A0)"},
		{edited("name: ", "name:\u00a0"), "a.yaml:4:8: error: invalid YAML: a no-break space"},
		{edited("  debug", "\u00a0\u00a0debug"), "a.yaml:6:1: error: invalid YAML: a no-break space"},
		{edited("- run", "-\u200brun"), "invisible character (U+200B)"},
		{edited(" ", "\u00a0"), "no-break space"},
		{"apiVersion:\u00a0ax.io/v1alpha1\nkind:\u00a0Task\nmetadata:\u00a0{name:\u00a0t}\n", "no-break space"},
		{"```yaml\n" + text + "```\n", "a.yaml:1:1: error: invalid YAML: a Markdown fence (```)"},
		{text + "```\n", "a.yaml:9:1: error: invalid YAML: a Markdown fence"},
		{edited("run", "r\x1bun"), "a.yaml:8:6: error: invalid YAML: the control character U+001B"},
		{edited("run", "caf\xe9"), "a.yaml:8:8: error: invalid YAML: this byte is not UTF-8"},
		{text + "  x: [", "invalid YAML: did not find"},
	} {
		errs := load(files{"a.yaml": c.text}).Errors
		mentions(t, errs, c.want)
		if strings.Contains(fmt.Sprint(errs), "exclude") {
			t.Errorf("a manifest should not be excluded: %v", errs)
		}
	}
	goal := loadTask(t, text+"  goal:\n    text: |\n      ```\n      a:\u00a0b\n      \tc\n").Launch.Goal
	equal(t, goal, "```\na:\u00a0b\n\tc\n")
}

func TestALargeFileCostsLittleMemory(t *testing.T) {
	list := "x: [" + strings.Repeat("1,", 5<<20) + "1]\n"
	for _, c := range []struct{ name, text, want string }{
		{"unrelated", list, ""},
		{"unrelated, and over the limit of a manifest", strings.Repeat(list, 4), ""},
		{"beside a manifest", object("Task", "u", "") + list, "more than 500000 keys and items"},
	} {
		fsys := files{"a.yaml": task(""), "data.yaml": c.text}.fs()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		result := manifest.NewLoader(options).Load(fsys)
		runtime.ReadMemStats(&after)
		// Parsing it would take about a hundred times its size.
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > uint64(16*len(c.text)) {
			t.Errorf("%s: %d bytes were allocated for a file of %d", c.name, allocated, len(c.text))
		}
		equal(t, len(result.Errors) > 0, c.want != "")
		mentions(t, result.Errors, c.want)
	}
}

func TestAManifestLateInALargeFileIsFound(t *testing.T) {
	const chunk = 128 << 10
	for padding := 2*chunk - 300; padding < 2*chunk-200; padding += 7 {
		text := "#" + strings.Repeat(" ", padding) + "\nkind: Task\nmetadata: {name: t}\n"
		equal(t, loadTask(t, text).Name, "t")
	}
	wide, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune("\ufeff#"+strings.Repeat(" ", chunk)+"\n"+task(""))))
	equal(t, loadTask(t, string(wide)).Name, "t")
}

func TestAKustomizationThatWouldChangeManifestsIsAnError(t *testing.T) {
	const patch = "patches:\n- target: {kind: Gateway}\n  patch: '[{op: remove, path: /spec/egress/allowlist/hosts/0}]'\n"
	for _, c := range []struct {
		files files
		want  string
	}{
		{files{"base/kustomization.yaml": "resources: [g.yaml, t.yaml]\n" + patch}, `base/kustomization.yaml:2:1: error: axsync does not run kustomize, so its "patches"`},
		{files{"base/kustomization.yml": "resources: [g.yaml, t.yaml]", "prod/Kustomization": "resources: [../base]\nnamePrefix: p-"}, "prod/Kustomization:2:1"},
		{files{"base/kustomization.yaml": "resources: [g.yaml]"}, "does not list base/t.yaml"},
		{files{"base/kustomization.yaml": "resources: [g.yaml, t.yaml, .]\npatches: []"}, ""},
		{files{"k8s/kustomization.yaml": "resources: [d.yaml]\n" + patch, "k8s/d.yaml": "apiVersion: apps/v1\nkind: Deployment"}, ""},
	} {
		c.files["base/g.yaml"], c.files["base/t.yaml"] = allowlist("{host: a.com}"), task("")
		errs := load(c.files).Errors
		equal(t, len(errs) > 0, c.want != "")
		if c.want != "" {
			for _, want := range []string{c.want, "environments", "standard input"} {
				mentions(t, errs, want)
			}
		}
	}
}

func TestACommandThatFindsNoFleetFails(t *testing.T) {
	mentions(t, load(files{"b/c/axsync.yaml": "", "b/c/t.yaml": task(""), "a/axsync.yaml": "", "ci.yaml": "on: push"}).Errors, "the fleets below: a, b/c")
	mentions(t, manifest.NewLoader(manifest.Options{Only: "ci.yaml"}).Load(files{"ci.yaml": "on: push"}.fs()).Errors, "ci.yaml: error: holds no manifests")
	mentions(t, manifest.NewLoader(manifest.Options{Env: "prod"}).Load(files{
		"axsync.yaml": "environments: {prod: {include: [base, 'prdo/**']}}", "base/t.yaml": task(""), "prod/g.yaml": gateway(""),
	}.fs()).Errors, `"prdo/**" matches no YAML file`)

	loader := manifest.NewLoader(options)
	valid(t, loader.Load(files{"axsync.yaml": "", "a/axsync.yaml": ""}.fs()))
	mentions(t, loader.Update(files{"a/axsync.yaml": ""}.fs(), []string{"axsync.yaml"}).Errors, "no fleet is here")
}

func TestALinkThatCannotBeAManifestIsNoError(t *testing.T) {
	result := load(files{"t.yaml": task(""), "bin/python": "-> /usr/bin/python3", "logo.png": "-> ../logo.png", "gone": "-> nowhere"})
	valid(t, result)
	equal(t, len(result.Warnings), 1)
	mentions(t, result.Warnings, "bin/python: warning: is not followed")
}
