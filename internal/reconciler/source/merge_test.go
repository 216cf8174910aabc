package source_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/internal/testbed"
)

func historyOf(t *testing.T, repo *testbed.Repo) *source.Repository {
	t.Helper()
	repository, _, err := source.OpenWorkTree(repo.Dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = repository.Close() })
	return repository
}

func contentsOf(fsys fs.FS) (map[string]string, error) {
	files := map[string]string{}
	return files, fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(fsys, name)
		files[name] = string(content)
		return err
	})
}

// editAtRandom writes lines that are all different, so that there is only one shortest diff.
func editAtRandom(random *rand.Rand, repo *testbed.Repo, side string) {
	for _, name := range []string{"a", "dir/b", "dir/deep/c"} {
		var lines []string
		for i := range 12 {
			lines = append(lines, fmt.Sprintf("%s %d\n", name, i))
		}
		switch at, kind := random.IntN(len(lines)), random.IntN(12); {
		case side == "":
		case kind == 0:
			repo.Remove(name)
			continue
		case kind == 1:
			lines[0] = "the same edit on both sides\n"
		default:
			lines = slices.Replace(lines, at, at+random.IntN(2), strings.Repeat(side+"\n", random.IntN(2)))
		}
		repo.Write(name, strings.Join(lines, ""))
	}
	if random.IntN(2) == 0 {
		repo.Write("new/"+side+".txt", side)
	}
}

func TestMergeAgreesWithGit(t *testing.T) {
	repo, random := testbed.NewRepo(t), rand.New(rand.NewPCG(1, 2))
	editAtRandom(random, repo, "")
	start, clean := repo.Commit("Start"), 0
	const rounds = 60
	for round := range rounds {
		var sides [2]string
		for i, side := range []string{"ours", "theirs"} {
			repo.Git("checkout", "--quiet", "--detach", start)
			editAtRandom(random, repo, side)
			sides[i] = repo.Commit(side)
		}
		git := exec.Command("git", "merge-tree", "--write-tree", "--name-only", "--no-messages", sides[0], sides[1])
		git.Dir, git.Env = repo.Dir, testbed.GitEnv()
		output, _ := git.Output() // It exits with 1 for a conflict.
		lines := strings.Fields(string(output))
		if len(lines) == 0 {
			testbed.Skip(t, "git is older than 2.38")
		}
		repository := historyOf(t, repo)
		merged, conflicts, err := repository.Merge(sides[0], sides[1])
		if err != nil || !slices.Equal(conflicts, lines[1:]) {
			t.Fatalf("round %d: the conflicts are %v, %v; Git's are %v", round, conflicts, err, lines[1:])
		}
		if len(conflicts) > 0 {
			continue
		}
		clean++
		byGit, atErr := repository.At(repo.Git("commit-tree", lines[0], "-m", "Merge"))
		got, gotErr := contentsOf(merged.FS)
		want, wantErr := contentsOf(byGit.FS)
		if diff := cmp.Diff(want, got); diff != "" || errors.Join(atErr, gotErr, wantErr) != nil {
			t.Fatalf("round %d: %v (-git +ours):\n%s", round, errors.Join(atErr, gotErr, wantErr), diff)
		}
	}
	if clean < rounds/5 || clean == rounds {
		t.Errorf("%d of %d merges were clean, which tests too little", clean, rounds)
	}
}

func TestMergeStartsFromTheNewestCommonAncestor(t *testing.T) {
	repo := testbed.NewRepo(t)
	edit := func(name, content string) {
		repo.Write(name, content)
		repo.Commit("Edit " + name)
	}
	edit("a", "0")
	repo.Git("checkout", "--quiet", "-b", "topic")
	edit("b", "topic")
	repo.Git("checkout", "--quiet", "main")
	edit("a", "1")
	repo.Git("checkout", "--quiet", "topic")
	repo.Git("merge", "--quiet", "--no-edit", "main")
	repo.Git("checkout", "--quiet", "main")
	for i := range 10 {
		edit("a", fmt.Sprint(i+2))
	}
	repository := historyOf(t, repo)
	merged, conflicts, err := repository.Merge("main", "topic")
	tip, _ := repository.At("main")
	if changed := merged.Since(tip).Changed; err != nil || len(conflicts) > 0 || !slices.Equal(changed, []string{"b"}) {
		t.Errorf("changed %v with the conflicts %v, %v; want only b", changed, conflicts, err)
	}

	stranger := repo.Git("commit-tree", "HEAD^{tree}", "-m", "Unrelated")
	if _, _, err := repository.Merge("main", stranger); !errors.Is(err, source.ErrUnrelated) {
		t.Errorf("an unrelated commit gave %v", err)
	}
}

func TestMergeCarriesAnEditToAMovedFile(t *testing.T) {
	const text = "one\ntwo\nthree\nfour\nfive\nsix\n"
	repo := testbed.NewRepo(t)
	repo.Write("old/a", text)
	repo.Write("old/b", strings.ToUpper(text))
	start := repo.Commit("Start")
	repo.Write("old/a", "zero\n"+text)
	repo.Write("old/b", "ZERO\n"+strings.ToUpper(text))
	edited := repo.Commit("Edit")
	repo.Git("checkout", "--quiet", "--detach", start)
	repo.Remove("old")
	repo.Write("new/deep/a", text)
	repo.Write("new/b", strings.ToUpper(text)+"SEVEN\n")
	moved := repo.Commit("Move")

	want := map[string]string{"new/deep/a": "zero\n" + text, "new/b": "ZERO\n" + strings.ToUpper(text) + "SEVEN\n"}
	for _, sides := range [][2]string{{edited, moved}, {moved, edited}} {
		merged, conflicts, err := historyOf(t, repo).Merge(sides[0], sides[1])
		if err != nil || len(conflicts) > 0 {
			t.Fatalf("got the conflicts %v, %v", conflicts, err)
		}
		if got, err := contentsOf(merged.FS); err != nil || !cmp.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

func TestAMergeThatNamesABillionFilesIsRefused(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Write("a", "a")
	base, tree := repo.Commit("Start"), repo.Git("rev-parse", "HEAD^{tree}")
	for range 3 {
		git := exec.Command("git", "mktree")
		var entries strings.Builder
		for i := range 1000 {
			fmt.Fprintf(&entries, "040000 tree %s\td%d\n", tree, i)
		}
		git.Dir, git.Stdin = repo.Dir, strings.NewReader(entries.String())
		output, err := git.Output()
		if err != nil {
			t.Fatal(err)
		}
		tree = strings.TrimSpace(string(output))
	}
	merged, _, err := historyOf(t, repo).Merge(base, repo.Git("commit-tree", tree, "-p", base, "-m", "Many"))
	if err == nil {
		err = fs.WalkDir(merged.FS, ".", func(_ string, _ fs.DirEntry, err error) error { return err })
	}
	if err == nil || !strings.Contains(err.Error(), "read only up to") {
		t.Errorf("got %v", err)
	}
}
