package source

import (
	"bytes"
	"fmt"
	"io/fs"
	"os/exec"
	"sync"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func taskPath(i int) string { return fmt.Sprintf("fleet/team-%d/task-%d.yaml", i/100, i) }

// importCommits adds commits that each rewrite the first files of the fleet.
func importCommits(b *testing.B, repo *testbed.Repo, commits, files int) {
	var script bytes.Buffer
	parent := repo.Git("for-each-ref", "--format=%(objectname)")
	for commit := range commits {
		script.WriteString("commit refs/heads/main\ncommitter tests <tests@example.com> now\ndata 4\nEdit\n")
		if commit == 0 && parent != "" {
			fmt.Fprintf(&script, "from %s\n", parent)
		}
		for i := range files {
			content := fmt.Sprintf("apiVersion: ax.io/v1alpha1\nkind: Task\nmetadata:\n  name: task-%d\nspec:\n  image: example.com/agent:1\n  command: [run, '%d', '%s']\n", i, commit, parent)
			fmt.Fprintf(&script, "M 100644 inline %s\ndata %d\n%s", taskPath(i), len(content), content)
		}
	}
	command := exec.Command("git", "fast-import", "--quiet", "--date-format=now")
	command.Dir, command.Env, command.Stdin = repo.Dir, testbed.GitEnv(), &script
	testbed.Check(b, command.Run())
}

func BenchmarkReadTenThousandFiles(b *testing.B) {
	const files = 10_000
	repo := testbed.NewRepo(b)
	importCommits(b, repo, 1, files)
	repo.Git("reset", "--hard")
	readAll := func(b *testing.B, from fs.FS) {
		var readers sync.WaitGroup
		for first := range 2 {
			readers.Go(func() {
				for i := first; i < files; i += 2 {
					if _, err := fs.ReadFile(from, taskPath(i)); err != nil {
						b.Error(err)
					}
				}
			})
		}
		readers.Wait()
	}
	b.Run("commit", func(b *testing.B) {
		for b.Loop() {
			readAll(b, next(b, follow(b, GitOptions{URL: repo.Dir})).FS)
		}
	})
	b.Run("loose commit", func(b *testing.B) {
		loose := testbed.NewRepo(b)
		loose.Git("-c", "fetch.unpackLimit=100000", "fetch", repo.Dir, "main")
		loose.Git("update-ref", "HEAD", "FETCH_HEAD")
		for b.Loop() {
			readAll(b, next(b, follow(b, GitOptions{URL: loose.Dir})).FS)
		}
	})
	b.Run("directory", func(b *testing.B) {
		for b.Loop() {
			revision, closer, err := OpenDir(repo.Dir)
			testbed.Check(b, err)
			readAll(b, revision.FS)
			testbed.Check(b, closer.Close())
		}
	})
}

func BenchmarkPollOneFileCommit(b *testing.B) {
	for _, size := range []struct{ files, commits int }{{1000, 1}, {100_000, 1}, {1000, 10_000}} {
		repo := testbed.NewRepo(b)
		importCommits(b, repo, 1, size.files)
		importCommits(b, repo, size.commits, 1)
		for name, url := range map[string]string{"path": repo.Dir, "http": serveHTTP(b, repo).URL} {
			b.Run(fmt.Sprintf("%s/%d files/%d commits", name, size.files, size.commits), func(b *testing.B) {
				git := follow(b, GitOptions{URL: url})
				next(b, git)
				for b.Loop() {
					b.StopTimer()
					importCommits(b, repo, 1, 1)
					b.StartTimer()
					testbed.Equal(b, next(b, git).Changed, []string{taskPath(0)})
				}
			})
		}
	}
}
