package source

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/fsnotify/fsnotify"

	"github.com/axsync/axsync/internal/testbed"
)

func watch(t *testing.T, path string) *Dir {
	dir, err := WatchDir(path)
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, dir.Close()) })
	testbed.Equal(t, next(t, dir).Whole, true)
	return dir
}

// await polls until the revisions have accounted for every path.
func await(t *testing.T, dir *Dir, paths ...string) (whole bool) {
	t.Helper()
	var changed []string
	testbed.Eventually(t, func() error {
		revision, _, err := dir.Poll(t.Context())
		changed, whole = append(changed, revision.Changed...), whole || revision.Whole
		for _, path := range paths {
			if !whole && !covers(changed, path) {
				return errors.Join(err, fmt.Errorf("%s is not among %v", path, changed))
			}
		}
		return err
	})
	return whole
}

func TestWatchDir(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *testbed.Repo, *Dir){
		"an atomic save is hinted and reported": func(t *testing.T, repo *testbed.Repo, dir *Dir) {
			stays(t, dir)
			repo.Write("a.tmp", "two")
			testbed.Check(t, os.Rename(repo.Dir+"/a.tmp", repo.Dir+"/a.yaml"))
			<-dir.Hints()
			testbed.Equal(t, await(t, dir, "a.yaml"), false)
		},
		"a moved directory is watched under its new name": func(t *testing.T, repo *testbed.Repo, dir *Dir) {
			repo.Write("old/deep/f", "one")
			await(t, dir, "old/deep/f")
			testbed.Check(t, errors.Join(os.Mkdir(repo.Dir+"/new", 0o755), os.Rename(repo.Dir+"/old", repo.Dir+"/new/in")))
			await(t, dir, "old", "new/in")
			repo.Write("new/in/deep/f", "two")
			testbed.Equal(t, await(t, dir, "new/in/deep/f"), false)
		},
		"a checkout in progress is waited for, and giving up loses nothing": func(t *testing.T, repo *testbed.Repo, dir *Dir) {
			repo.Write(".git/index.lock", "")
			repo.Write("a.yaml", "half")
			<-dir.Hints()
			ctx, cancel := context.WithTimeout(t.Context(), 3*quietPeriod)
			defer cancel()
			_, _, err := dir.Poll(ctx)
			testbed.Equal(t, errors.Is(err, context.DeadlineExceeded), true)
			repo.Remove(".git/index.lock")
			testbed.Equal(t, next(t, dir).Changed, []string{"a.yaml"})
		},
		"a commit moves HEAD and changes no path": func(t *testing.T, repo *testbed.Repo, dir *Dir) {
			commit := repo.Commit("Second")
			revision := next(t, dir)
			testbed.Equal(t, []any{revision.Commit, len(revision.Changed), revision.Whole}, []any{commit, 0, false})
		},
		"a replaced root is read whole": func(t *testing.T, repo *testbed.Repo, dir *Dir) {
			testbed.Check(t, os.Rename(repo.Dir, filepath.Join(t.TempDir(), "gone")))
			failsWith(t, pollError(t, dir), "no such file")
			repo.Write("b.yaml", "two")
			revision := next(t, dir)
			testbed.Equal(t, []any{revision.Whole, read(t, revision.FS, "b.yaml")}, []any{true, "two"})
			repo.Write("c.yaml", "three")
			testbed.Equal(t, await(t, dir, "c.yaml"), false)
		},
		"an overflow is read whole": func(t *testing.T, _ *testbed.Repo, dir *Dir) {
			dir.watcher.notify.Errors <- fsnotify.ErrEventOverflow
			<-dir.Hints()
			testbed.Equal(t, next(t, dir).Whole, true)
		},
		"no random edit is missed": func(t *testing.T, repo *testbed.Repo, dir *Dir) {
			random := rand.New(rand.NewPCG(3, 4))
			for range 15 {
				before := snapshot(t, os.DirFS(repo.Dir))
				for range 20 {
					editRandomly(random, repo.Dir)
				}
				await(t, dir, differences(before, snapshot(t, os.DirFS(repo.Dir)))...)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := oneFileRepo(t)
			test(t, repo, watch(t, repo.Dir))
		})
	}
}
