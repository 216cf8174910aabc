package source

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
)

func openRepo(t testing.TB, path string) *Repository {
	repository, _, err := OpenWorkTree(path)
	testbed.Check(t, err)
	t.Cleanup(func() { testbed.Check(t, repository.Close()) })
	return repository
}

func TestOpenWorkTree(t *testing.T) {
	_, _, err := OpenWorkTree(t.TempDir())
	testbed.Equal(t, errors.Is(err, ErrNoRepository), true)

	repo := testbed.NewRepo(t)
	_, _, err = openRepo(t, repo.Dir).Head()
	testbed.Equal(t, errors.Is(err, ErrNoCommit), true)

	repo.Write("a/b/c", "one")
	commit := repo.Commit("First")
	linked, shared := filepath.Join(t.TempDir(), "linked"), t.TempDir()
	repo.Git("worktree", "add", linked)
	repo.Git("clone", "--shared", ".", shared)
	repo.Git("gc")
	for _, top := range []string{repo.Dir, linked, shared} {
		repository, prefix, err := OpenWorkTree(top + "/a/b")
		testbed.Check(t, err)
		revision, err := repository.At("HEAD")
		testbed.Check(t, err)
		testbed.Equal(t, []string{revision.Commit, prefix, read(t, revision.FS, "a/b/c")}, []string{commit, "a/b", "one"})
		testbed.Check(t, repository.Close())
	}

	other := t.TempDir()
	repo.Git("init", "--object-format=sha256", other)
	_, _, err = OpenWorkTree(other)
	failsWith(t, err, "only SHA-1")
}

func TestAtAgreesWithGit(t *testing.T) {
	repo := oneFileRepo(t)
	repo.Git("tag", "--message", "Release", "v1")
	repo.Git("update-ref", "refs/remotes/origin/main", "HEAD")
	second := repo.Commit("Second")
	repo.Git("branch", second[:4], "v1")
	repo.Git("branch", "config")
	repo.Commit("Third")
	repository := openRepo(t, repo.Dir)
	for _, ref := range []string{"main", "v1", "origin/main", "HEAD~2", "HEAD^^", "main~^0", "config", second, second[:7], second[:4]} {
		revision, err := repository.At(ref)
		testbed.Check(t, err)
		testbed.Equal(t, revision.Commit, repo.Git("rev-parse", ref+"^{commit}"))
	}
	for _, ref := range []string{"", "nothing", "HEAD~3", "HEAD^2", "HEAD@{1}", "../HEAD", strings.Repeat("1", 40)} {
		_, err := repository.At(ref)
		failsWith(t, err, fmt.Sprintf("revision %q", ref))
	}
}

func TestHistoryAgreesWithGitDespiteSkewedClocks(t *testing.T) {
	repo, random := oneFileRepo(t), rand.New(rand.NewPCG(5, 6))
	tree, file := repo.Git("rev-parse", "HEAD^{tree}"), filepath.Join(t.TempDir(), "commit")
	var commits []string
	reached := map[string][]string{}
	for i := range 16 {
		text := "tree " + tree + "\n"
		for range min(i, 1+random.IntN(2)) {
			text += "parent " + commits[max(0, i-1-random.IntN(4))] + "\n"
		}
		who := fmt.Sprintf("tests <tests@example.com> %d +0000", 1000+random.IntN(5))
		testbed.Check(t, os.WriteFile(file, fmt.Appendf(nil, "%sauthor %s\ncommitter %[2]s\n\nEdit\n\nNumber: %d\n", text, who, i), 0o600))
		commit := repo.Git("hash-object", "-w", "-t", "commit", file)
		commits, reached[commit] = append(commits, commit), strings.Fields(repo.Git("rev-list", commit))
	}
	repository := openRepo(t, repo.Dir)
	for _, since := range append([]string{"", strings.Repeat("1", 40)}, commits...) {
		for _, tip := range commits {
			got, err := repository.IsStrictAncestor(since, tip)
			testbed.Check(t, err)
			testbed.Equal(t, got, since != tip && slices.Contains(reached[tip], since))
			for i, commit := range commits {
				got, err := repository.HasTrailer(since, tip, "number", fmt.Sprint(i))
				testbed.Check(t, err)
				inRange := reached[since] != nil && slices.Contains(reached[tip], commit) && !slices.Contains(reached[since], commit)
				testbed.Equal(t, got, commit == tip || inRange)
			}
		}
	}
}

func TestTrailersAgreeWithGit(t *testing.T) {
	repo := testbed.NewRepo(t)
	for _, message := range []string{
		"Key: yes", "Title\nKey: yes", "Title\n\nKey: yes", "Title\n\nkEY :yes\n\n", "Title\n\nKey: yes\n\nProse",
		"Title\n\nProse\nKey: yes", "Title\n\nProse\nKey: yes\nSigned-off-by: tests", "Title\n\nKey: yes\n  but no",
		"Title\n\nKey:\n  yes", "Title\n\n  Key: yes", "Title\n\nKey: yes\n# note", "Title\n\nOther: x\n Key: yes",
		"Title\n\na\nb\nc\nd\ne\nf\ng\nKey: yes\nSigned-off-by: tests", "Title\r\n\r\nKey: yes\r\n", "Title\n\nKey: yes!",
	} {
		repo.Git("commit", "--allow-empty", "--cleanup=verbatim", "--message", message)
		want := repo.Git("log", "-1", "--format=%(trailers:key=Key,valueonly,unfold)") == "yes"
		if got := hasTrailer(message, "Key", "yes"); got != want {
			t.Errorf("%q: got %t, want %t", message, got, want)
		}
	}
}
