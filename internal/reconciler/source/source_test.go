package source

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/axsync/axsync/internal/testbed"
)

func failsWith(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func read(t testing.TB, files fs.FS, name string) string {
	t.Helper()
	content, err := fs.ReadFile(files, name)
	testbed.Check(t, err)
	return string(content)
}

func follow(t testing.TB, options GitOptions) *Git {
	t.Helper()
	if options.CacheDir == "" {
		options.CacheDir = t.TempDir()
	}
	git, err := OpenGit(options)
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, git.Close()) })
	return git
}

// next polls a source that must have moved.
func next(t testing.TB, source Source) Revision {
	t.Helper()
	revision, moved, err := source.Poll(t.Context())
	testbed.Check(t, err)
	testbed.Equal(t, moved, true)
	return revision
}

func stays(t testing.TB, source Source) {
	t.Helper()
	_, moved, err := source.Poll(t.Context())
	testbed.Check(t, err)
	testbed.Equal(t, moved, false)
}

func pollError(t testing.TB, source Source) error {
	_, _, err := source.Poll(t.Context())
	return err
}

func oneFileRepo(t testing.TB) *testbed.Repo {
	repo := testbed.NewRepo(t)
	repo.Write("a.yaml", "one")
	repo.Commit("First")
	return repo
}

func TestFileSystems(t *testing.T) {
	for name, open := range map[string]func(*testing.T, *testbed.Repo) fs.FS{
		"a commit": func(t *testing.T, repo *testbed.Repo) fs.FS { return next(t, follow(t, GitOptions{URL: repo.Dir})).FS },
		"a directory": func(t *testing.T, repo *testbed.Repo) fs.FS {
			revision, closer, err := OpenDir(repo.Dir)
			testbed.Check(t, err)
			t.Cleanup(func() { testbed.Check(t, closer.Close()) })
			testbed.Equal(t, revision.Commit, repo.Git("rev-parse", "HEAD"))
			return revision.FS
		},
	} {
		t.Run(name, func(t *testing.T) {
			repo := testbed.NewRepo(t)
			for _, path := range []string{"ok/a/b", "ok/a.b", "ok/a-b/é c", "sub/own", "top"} {
				repo.Write(path, path)
			}
			for link, target := range map[string]string{
				"ok/link": "a/b", "dir": "ok/a", "sub/up": "../top", "out": "../x", "abs": filepath.Join(repo.Dir, "top"), "loop": "loop",
			} {
				testbed.Check(t, os.Symlink(target, filepath.Join(repo.Dir, link)))
			}
			repo.Commit("Files")
			files := open(t, repo)

			ok, err := fs.Sub(files, "ok")
			testbed.Check(t, err)
			var readers sync.WaitGroup
			for range 3 {
				readers.Go(func() {
					if err := fstest.TestFS(ok, "a/b", "a.b", "a-b/é c", "link"); err != nil {
						t.Error(err)
					}
				})
			}
			readers.Wait()
			testbed.Equal(t, read(t, files, "dir/b"), "ok/a/b")
			testbed.Equal(t, read(t, files, "sub/up"), "top")
			sub, err := fs.Sub(files, "sub")
			testbed.Check(t, err)
			for name, root := range map[string]fs.FS{"out": files, "abs": files, "loop": files, "up": sub} {
				if _, err := root.Open(name); err == nil || errors.Is(err, fs.ErrNotExist) {
					t.Errorf("opening %s: got %v, want a refusal", name, err)
				}
			}
		})
	}
}

func TestANamedPipeIsRefusedWithoutBlocking(t *testing.T) {
	dir := t.TempDir()
	testbed.Check(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	revision, closer, err := OpenDir(dir)
	testbed.Check(t, err)
	defer closer.Close()
	_, err = fs.ReadFile(revision.FS, "pipe")
	failsWith(t, err, "not a regular file")
}

func TestAnInvalidURLIsNotQuoted(t *testing.T) {
	_, err := OpenGit(GitOptions{URL: "https://me:hunter2/c%r@et@example.com/r.git"})
	failsWith(t, err, "not valid")
	testbed.Equal(t, strings.Contains(err.Error(), "hunter2"), false)
}
