package manifest_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/axsync/axsync/manifest"
)

func TestOnlyTheFleetsManifestsAreRead(t *testing.T) {
	result := load(files{
		"axsync.yaml": "exclude: ['charts/**']", "a.yaml": task(""), "same.yaml": "-> a.yaml", "loop": "-> .",
		"charts/t.yaml": task(""), ".github/t.yml": task(""), "t.txt": task(""),
		"other/axsync.yaml": "", "other/t.yaml": task(""),
		"foreign.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n---\napiVersion: gateway.networking.k8s.io/v1\nkind: Gateway\n" +
			"metadata: {name: g}\n---\na: 1\na: 2\n---\non: push\njobs: {}\n---\n[a]\n---\napiVersion: v1\nkind: Node\nspec: {}",
	})
	equal(t, result.Fleet.Keys(), []manifest.Key{key(manifest.KindTask, "t")})
	mentions(t, result.Warnings, "other/axsync.yaml: warning: this directory is another fleet")
}

func TestLinksThatMayHideManifestsAreErrors(t *testing.T) {
	for destination, want := range map[string]string{
		"../x": "leads out", "/x": "leads out", "gone": "does not exist", "l.yaml": "in a loop", ".github": "not followed",
	} {
		mentions(t, load(files{"l.yaml": "-> " + destination, ".github/a.yaml": task("")}).Errors, want)
	}
}

type lockedFS struct{ fstest.MapFS }

func (f lockedFS) ReadDir(name string) ([]fs.DirEntry, error) {
	if name == "locked" {
		return nil, fs.ErrPermission
	}
	return f.MapFS.ReadDir(name)
}

func TestUnreadableDirectoryIsAnError(t *testing.T) {
	mentions(t, manifest.NewLoader(options).Load(lockedFS{files{"locked/a.yaml": task("")}.fs()}).Errors, "locked: error: cannot be read")
}

func TestConfiguration(t *testing.T) {
	fsys := files{
		"axsync.yaml": `
fleet: acme
prune: {keep: 0s}
vars: {TAG: base}
environments: {prod: {vars: {TAG: prod}, include: [base, "prod/**"]}, dev: {}}
defaults: {image: "example.com/a:${TAG}"}
tasks: [{match: {name: "review-*", labels: {team: a}}, gateway: g}]`,
		"base/g.yaml": gateway(""), "dev/a.yaml": task(""),
		"prod/a.yaml": object("Task", "review-1, labels: {team: a}", "") + object("Task", "review-2", ""),
	}.fs()
	fleet := valid(t, manifest.NewLoader(manifest.Options{Env: "prod"}).Load(fsys))
	equal(t, fleet.Tasks.Len(), 2)
	equal(t, fleet.Tasks.Get(key(manifest.KindTask, "review-2")).Launch.Image, "example.com/a:prod")
	equal(t, fleet.Under("base"), []manifest.Key{key(manifest.KindGateway, "g"), key(manifest.KindTask, "review-1")})
	settings, errs := manifest.ReadSettings(fsys)
	equal(t, errs, nil)
	want := manifest.Settings{Name: "acme", Rollout: manifest.DefaultRollout, Policy: &manifest.Policy{FormatVersion: 1}}
	equal(t, []manifest.Settings{settings, fleet.Settings}, []manifest.Settings{want, want})
	for _, env := range []string{"", "staging"} {
		mentions(t, manifest.NewLoader(manifest.Options{Env: env}).Load(fsys).Errors, "one of: dev, prod")
	}
}

func TestOnlyAndAtespace(t *testing.T) {
	fsys := files{"a.yaml": task(""), "b.yaml": object("Task", "u, atespace: other", "")}.fs()
	result := manifest.NewLoader(manifest.Options{Only: "a.yaml", Atespace: "team"}).Load(fsys)
	equal(t, result.Changed, []manifest.Key{{Kind: manifest.KindTask, Atespace: "team", Name: "t"}})
	mentions(t, manifest.NewLoader(manifest.Options{Atespace: "team"}).Load(fsys).Errors, `asks for "team"`)
}

func TestFindRoot(t *testing.T) {
	fsys := files{"f/axsync.yaml": "", "f/sub/a.yaml": "", "f/repo/.git/HEAD": "", "f/repo/d/a.yaml": ""}.fs()
	dir := t.TempDir()
	if err := os.CopyFS(dir, fsys); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string][]string{
		"f": {"f", "."}, "f/axsync.yaml": {"f", "."}, "f/sub/a.yaml": {"f", "sub/a.yaml"},
		"f/repo/d": {"f/repo/d", "."}, "f/repo/d/a.yaml": {"f/repo/d", "a.yaml"},
	} {
		root, below, err := manifest.FindRootFS(fsys, name)
		equal(t, []any{root, below, err}, []any{want[0], want[1], nil})
		root, below, err = manifest.FindRoot(filepath.Join(dir, name))
		equal(t, []any{root, below, err}, []any{filepath.Join(dir, want[0]), want[1], nil})
	}
}
