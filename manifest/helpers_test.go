package manifest_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/manifest"
)

// files maps paths to content. Content that starts with "-> " makes a symbolic link.
type files map[string]string

func (f files) fs() fstest.MapFS {
	fsys := fstest.MapFS{}
	for name, content := range f {
		fsys[name] = &fstest.MapFile{Data: []byte(content)}
		if destination, isLink := strings.CutPrefix(content, "-> "); isLink {
			fsys[name] = &fstest.MapFile{Data: []byte(destination), Mode: fs.ModeSymlink}
		}
	}
	return fsys
}

// object writes a manifest of five lines, whose fourth is the spec.
func object(kind, name, spec string) string {
	return fmt.Sprintf("apiVersion: ax.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n---\n", kind, name, spec)
}

func task(spec string) string      { return object("Task", "t", spec) }
func workspace(spec string) string { return object("Workspace", "w", spec) }
func gateway(spec string) string   { return object("Gateway", "g", spec) }
func allowlist(hosts string) string {
	return gateway("egress: {allowlist: {hosts: [" + hosts + "]}}")
}

// placed gives the metadata of ATESPACE/NAME, for object.
func placed(fullName string) string {
	atespace, name, _ := strings.Cut(fullName, "/")
	return name + ", atespace: " + atespace
}

// hosts writes a Gateway with an allowlist.
func hosts(fullName string, names ...string) string {
	var list string
	for _, name := range names {
		list += "{host: '" + name + "'}, "
	}
	return object("Gateway", placed(fullName), "egress: {allowlist: {hosts: ["+list+"]}}")
}

func settings(fullName, spec string) string {
	return strings.Replace(object("Settings", placed(fullName), spec), "ax.io/v1alpha1", "axsync.io/v1", 1)
}

func keyOf(kind manifest.Kind, fullName string) manifest.Key {
	atespace, name, _ := strings.Cut(fullName, "/")
	return manifest.Key{Kind: kind, Atespace: atespace, Name: name}
}

func key(kind manifest.Kind, name string) manifest.Key {
	return manifest.Key{Kind: kind, Atespace: "default", Name: name}
}

const secret = "hunter2"

var options = manifest.Options{Vars: map[string]manifest.Variable{
	"TOKEN": {Value: secret, Secret: true},
	"PLAIN": {Value: "a: [b]"},
}}

func load(f files) manifest.Result { return manifest.NewLoader(options).Load(f.fs()) }

func valid(t testing.TB, result manifest.Result) *manifest.Fleet {
	t.Helper()
	if len(result.Errors) > 0 {
		t.Fatalf("errors: %v", result.Errors)
	}
	return result.Fleet
}

func loadTask(t testing.TB, text string) *manifest.Task {
	t.Helper()
	return valid(t, load(files{"a.yaml": text})).Tasks.Get(key(manifest.KindTask, "t"))
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// mentions checks that the diagnostics hold the text, and no secret.
func mentions(t testing.TB, diagnostics []manifest.Diagnostic, want string) {
	t.Helper()
	if got := fmt.Sprint(diagnostics); !strings.Contains(got, want) || strings.Contains(got, secret) {
		t.Errorf("got %s, want %q and no secret", got, want)
	}
}
