package runner

import (
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func TestARunExitsOnceAndAStopIsNoExit(t *testing.T) {
	root := t.TempDir()
	boot(t, root, "a", launch.Spec{Command: []string{"sleep", "600"}}, launch.Running)
	spec := shell("sleep 600 & printf x >>n; cat n; echo $AXSYNC_LAUNCH_0; exit 42", &launch.Workspace{})
	for _, step := range [][2]string{{"a", "x"}, {"a", "x"}, {"b", "xx"}} {
		if status := wantLine(t, root, step[0], spec, step[1]); status.ExitCode != 42 {
			t.Errorf("got %+v, want exit code 42", status)
		}
	}
}

func TestSetUpKeepsTheAgentsWork(t *testing.T) {
	root := t.TempDir()
	workspace := func(text string) *launch.Workspace {
		return &launch.Workspace{Commands: []string{"printf s >>n"},
			Files: []launch.File{{Path: "edited", Content: text}, {Path: "/etc/plain", Content: text}, {Path: "deleted"}}}
	}
	tamper := "printf e >edited; rm deleted .axsync/.gitignore; mkfifo .axsync/.gitignore .axsync/run.json; cat n"
	wantLine(t, root, "a", shell(tamper, workspace("1")), "s")
	status := wantLine(t, root, "b", shell("test -e deleted || cat n edited ../etc/plain", workspace("2")), "se2")
	if len(status.Conditions) != 1 || status.Conditions[0].Reason != workKept.reason {
		t.Errorf("conditions are %+v", status.Conditions)
	}
}

func TestGit(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Git("branch", "--move", "trunk")
	if err := os.Symlink("/absent", filepath.Join(repo.Dir, "link")); err != nil {
		t.Fatal(err)
	}
	repo.Write("f", "1\n")
	commit := repo.Commit("1")
	repo.Git("tag", "-am", "v1", "v1")
	repo.Write("f", "2\n")
	repo.Commit("2")
	server := httptest.NewServer(repo.Handler())
	defer server.Close()
	spec := func(ref string, depth int) launch.Spec {
		url := strings.Replace(server.URL, "//", "//user:hunter2@", 1)
		return shell("echo $(cat f; git rev-list --count HEAD; git status --porcelain)",
			&launch.Workspace{Git: []launch.Repo{{URL: url, Dir: ".", Ref: ref, Depth: depth}}})
	}
	for ref, want := range map[string][2]string{"trunk": {"2 2", "2 1"}, "v1": {"1 1", "1 1"}, commit: {"1 1", "1 1"}, commit[:8]: {"1 1", "1 1"}} {
		for depth := range want {
			t.Run(fmt.Sprintf("%s at depth %d is a clean checkout", ref, depth), func(t *testing.T) {
				wantLine(t, filepath.Join(t.TempDir(), "root"), "a", spec(ref, depth), want[depth])
			})
		}
	}
	t.Run("a missing branch names the default one and no password", func(t *testing.T) {
		status := boot(t, t.TempDir(), "a", spec("main", 0), launch.StartFailed)
		if !strings.Contains(status.Message, `default branch is "trunk"`) || strings.Contains(status.Message, "hunter2") {
			t.Error(status.Message)
		}
	})
}

func TestADirectoryOfTheImageOutlivesTheRoot(t *testing.T) {
	root := t.TempDir()
	spec := shell("printf x >>seed; cat seed; echo", &launch.Workspace{})
	spec.Workspaces[0].Path = "/app"
	for _, step := range [][2]string{{"a", "ix"}, {"b", "ixx"}} {
		must(exec.Command("sh", "-ec", `cd "$0"; rm -f app; mkdir app; printf i >app/seed`, root).Output())
		wantLine(t, root, step[0], spec, step[1])
	}
}

func TestAFailedStartNamesItsStep(t *testing.T) {
	for want, spec := range map[string]launch.Spec{
		"Workspace w: commands[0]: exit code 3": shell("true", &launch.Workspace{Name: "w", Commands: []string{"exit 3"}}),
		`starting the command: "sh": no such`:   {Command: []string{"sh"}, Env: map[string]string{"PATH": "/absent"}},
		"starting the command: no such":         {Command: []string{"secret"}, Sensitive: true},
	} {
		if status := boot(t, t.TempDir(), "a", spec, launch.StartFailed); !strings.HasPrefix(status.Message, want) {
			t.Errorf("got %q, want %q", status.Message, want)
		}
	}
}

func TestTheLogIsBoundedAndKeepsItsEnd(t *testing.T) {
	root := t.TempDir()
	wantLine(t, root, "a", shell("seq 2000000", &launch.Workspace{}), "2000000")
	var size int64
	for _, file := range must(filepath.Glob(root + "/workspace/.axsync/output.log*")) {
		size += must(os.Stat(file)).Size()
	}
	if size < 4<<20 || size > 8<<20 {
		t.Errorf("the log takes %d bytes", size)
	}
}
