package runner

import (
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func unnamedBranch(t *testing.T, repo *testbed.Repo, script string) launch.Spec {
	return shell(script, &launch.Workspace{Git: []launch.Repo{{URL: serveHTTP(t, repo.Handler()), Dir: ".", Ref: "main", DefaultBranch: true}}})
}

func TestWithNoBranchTheRepositoryChooses(t *testing.T) {
	repo := testbed.NewRepo(t)
	spec := unnamedBranch(t, repo, "echo $(git branch --show-current; git remote)")
	wantLine(t, t.TempDir(), "empty", spec, "main origin")
	repo.Commit("first")
	repo.Git("switch", "--quiet", "--create", "develop")
	wantLine(t, t.TempDir(), "beside main", spec, "develop origin")
}

func TestASubmoduleThatCannotBeHadIsLeftEmptyAndReported(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Write(".gitmodules", "[submodule \"lib\"]\n\tpath = lib\n\turl = ../missing\n[submodule \"gone\"]\n\tpath = gone\n\turl = ../gone\n")
	first := repo.Commit("first")
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+first+",lib")
	repo.Git("commit", "--quiet", "--message", "second")
	status := wantLine(t, t.TempDir(), "a", unnamedBranch(t, repo, "echo $(ls -A lib; git status --porcelain; ls)"), "lib")
	wantReasons(t, status, "CloneFailed")
	wantParts(t, status.Conditions[0].Message, "lib: cloning http")
}
