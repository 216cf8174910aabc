package source

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
)

func TestMain(m *testing.M) {
	// The user's own ignore file would have a say.
	if err := errors.Join(os.Setenv("GIT_CONFIG_GLOBAL", os.DevNull), os.Setenv("XDG_CONFIG_HOME", os.DevNull)); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func taskText(name string) string {
	return "apiVersion: ax.io/v1alpha1\nkind: Task\nmetadata: {name: " + name + "}\n---\n"
}

func taskKey(name string) manifest.Key {
	return manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: name}
}

func loadFS(fsys fs.FS) manifest.Result { return manifest.NewLoader(manifest.Options{}).Load(fsys) }

func openFS(t testing.TB, dir string) fs.FS {
	revision, closer, err := OpenDir(dir)
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, closer.Close()) })
	return revision.FS
}

// summary lists the tasks of a valid result, or else its errors.
func summary(result manifest.Result) string {
	if len(result.Errors) > 0 {
		return fmt.Sprint(result.Errors)
	}
	var tasks []string
	for _, task := range result.Fleet.Tasks.All() {
		tasks = append(tasks, task.File+":"+task.Name)
	}
	slices.Sort(tasks)
	return strings.Join(tasks, " ")
}

func summarizes(t testing.TB, fsys fs.FS, want string) {
	t.Helper()
	if got := summary(loadFS(fsys)); !strings.Contains(got, want) {
		t.Fatalf("got %s, want %q", got, want)
	}
}

func link(t testing.TB, dir, name, target string) {
	testbed.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
	testbed.Check(t, os.Symlink(target, filepath.Join(dir, name)))
}

func TestIgnoredFilesAreNotRead(t *testing.T) {
	repo := testbed.NewRepo(t)
	fleet := filepath.Join(repo.Dir, "fleet")
	repo.Write(".gitignore", "node_modules/\r\n*.local.yaml\r\n/out\r\n")
	repo.Write(".git/info/exclude", "scratch\n")
	repo.Write("fleet/.venv/.gitignore", "*\n")
	link(t, fleet, ".venv/bin/python", "/usr/bin/python3")
	repo.Write("fleet/node_modules/x/broken.yaml", "{{{")
	repo.Write("fleet/scratch/s.yaml", taskText("scratch"))
	repo.Write("fleet/a.yaml", taskText("a"))
	repo.Write("fleet/forced.local.yaml", taskText("forced"))
	repo.Git("add", "--force", "fleet/forced.local.yaml")
	repo.Commit("First")
	repo.Git("clone", "--quiet", ".", "fleet/clone")

	for _, form := range [][]string{{"--index-version", "2"}, {"--index-version", "4"}, {"--split-index"}} {
		repo.Git(append([]string{"update-index"}, form...)...)
		result := loadFS(openFS(t, fleet))
		testbed.Equal(t, []any{summary(result), len(result.Warnings)}, []any{"a.yaml:a forced.local.yaml:forced", 0})
		failsWith(t, result.Fleet.ProveAbsent(taskKey("scratch"), "s.yaml"), "scratch/s.yaml still defines it, but is not read: Git ignores it")
		testbed.Check(t, result.Fleet.ProveAbsent(taskKey("gone"), "gone.yaml"))
	}

	t.Run("but a fleet that is ignored as a whole is", func(t *testing.T) {
		repo.Write("out/b.local.yaml", taskText("b"))
		testbed.Equal(t, summary(loadFS(openFS(t, repo.Dir+"/out"))), "b.local.yaml:b")
	})
	t.Run("before git init too", func(t *testing.T) {
		repo.Remove("fleet/clone")
		repo.Remove(".git")
		testbed.Equal(t, summary(loadFS(openFS(t, repo.Dir))), "fleet/a.yaml:a fleet/scratch/s.yaml:scratch")
	})
}

func TestIgnoresAgreesWithGit(t *testing.T) {
	t.Parallel()
	repo, random := testbed.NewRepo(t), rand.New(rand.NewPCG(5, 6))
	var all []string
	for _, dir := range []string{"", "a/", "a/b/", "a/a/", "b/", "b/a/b/", "{a,b}/"} {
		for _, name := range []string{"x.yaml", "y.yml", "c", "#d", "e f"} {
			repo.Write(dir+name, "")
			all = append(all, dir+name)
		}
	}
	patterns := []string{
		"a", "a/", "/a", "b/", "*", "*/", "*.yaml", "/*.y*", "a/*", "a/**", "**/b", "**/a/b/", "a/**/c", "b/**/*.yml", "c/", "[!x].y?l",
		"[a-b]", "{a,b}", `\#d`, "#d", "c  ", "e f", "a**", "*/x.yaml", "**", "[",
	}
	for range 100 {
		rules := map[string]string{}
		for _, file := range []string{".gitignore", "a/.gitignore"} {
			for range random.IntN(4) {
				rules[file] += []string{"", "", "!"}[random.IntN(3)] + patterns[random.IntN(len(patterns))] + "\n"
			}
			repo.Write(file, rules[file])
		}
		listed := strings.Split(repo.Git("ls-files", "--others", "--exclude-standard"), "\n")
		view := newCheckout(repo.Dir, nil)
		for _, name := range all {
			if ignored := view.ignores(name, false); ignored == slices.Contains(listed, name) {
				t.Fatalf("%s is ignored: %t, under %q", name, ignored, rules)
			}
		}
	}
}

func TestASparseCheckoutHasTheWholeFleet(t *testing.T) {
	repo := testbed.NewRepo(t)
	for _, name := range []string{"top", "a/one", "b/two", "b/deep/three"} {
		repo.Write(name+".yaml", taskText(filepath.Base(name)))
	}
	repo.Commit("First")
	whole := summary(loadFS(openFS(t, repo.Dir)))
	for _, args := range []string{"--cone a", "--cone --sparse-index a", "--cone b/deep", "--no-cone --no-sparse-index /a/"} {
		repo.Git(append([]string{"sparse-checkout", "set"}, strings.Fields(args)...)...)
		testbed.Equal(t, summary(loadFS(openFS(t, repo.Dir))), whole)
	}
	repo.Remove("a/one.yaml")
	testbed.Equal(t, summary(loadFS(openFS(t, repo.Dir))), strings.TrimPrefix(whole, "a/one.yaml:one "))

	blob := repo.Git("rev-parse", "HEAD:b/two.yaml")
	repo.Remove(filepath.Join(".git/objects", blob[:2], blob[2:]))
	summarizes(t, openFS(t, repo.Dir), "b/two.yaml: error: cannot be read")
}

func TestAManifestThatGitRewritesIsAnError(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Write(".gitattributes", "*.yaml filter=lfs text\nplain.yaml -filter\n* ident\n")
	repo.Write("plain.yaml", taskText("plain"))
	repo.Write("data.yaml", "rows: []")
	testbed.Equal(t, summary(loadFS(openFS(t, repo.Dir))), "plain.yaml:plain")
	repo.Write("d/a.yaml", taskText("a"))
	summarizes(t, openFS(t, repo.Dir), "d/a.yaml: error: has the Git attribute filter=lfs")
	repo.Write("plain.yaml", "# $Id: 1 $\n"+taskText("plain"))
	summarizes(t, openFS(t, repo.Dir), "plain.yaml: error: has the Git attribute ident")
}

func TestAManifestThatItsNamesakeOverwroteIsAnError(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Write("a.yaml", taskText("lower"))
	repo.Commit("First")
	repo.Git("update-index", "--add", "--cacheinfo", "100644,"+repo.Git("rev-parse", "HEAD:a.yaml")+",A.yaml")
	repo.Git("config", "core.ignoreCase", "true")
	summarizes(t, openFS(t, repo.Dir), "A.yaml and a.yaml differ only in case")
}

func TestAWatchedDirectoryFollowsWhatGitIgnores(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Write(".gitignore", "hidden\n")
	repo.Write("fleet/a.yaml", taskText("a"))
	repo.Write("fleet/hidden/b.yaml", taskText("b"))
	dir, err := WatchDir(filepath.Join(repo.Dir, "fleet"))
	testbed.Check(t, err)
	defer dir.Close()
	var loop reader
	becomes := func(want string) {
		t.Helper()
		testbed.Eventually(t, func() error {
			if got := summary(loop.poll(t, dir)); got != want {
				return fmt.Errorf("got %s, want %s", got, want)
			}
			return nil
		})
	}
	becomes("a.yaml:a")
	testbed.Equal(t, len(dir.watcher.watched), 1)
	repo.Git("add", "--force", "fleet/hidden/b.yaml")
	becomes("a.yaml:a hidden/b.yaml:b")
	repo.Write("fleet/hidden/b.yaml", taskText("c"))
	becomes("a.yaml:a hidden/b.yaml:c")
	repo.Write(".gitignore", "a.yaml\n")
	becomes("hidden/b.yaml:c")
	repo.Write("fleet/.gitignore", "!a.yaml\n")
	becomes("a.yaml:a hidden/b.yaml:c")
}

// reader loads each revision by its changes, as the loop does.
type reader struct {
	loader *manifest.Loader
	result manifest.Result
}

func (r *reader) poll(t testing.TB, source Source) manifest.Result {
	t.Helper()
	revision, moved, err := source.Poll(t.Context())
	testbed.Check(t, err)
	if r.loader == nil {
		r.loader = manifest.NewLoader(manifest.Options{})
	}
	if revision.Whole {
		r.result = r.loader.Load(revision.FS)
	} else if moved {
		r.result = r.loader.Update(revision.FS, revision.Changed)
	}
	return r.result
}
