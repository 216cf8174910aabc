package runner

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func startOnCluster(t *testing.T, root string, spec launch.Spec) *booted {
	t.Helper()
	b := startWith(t, root, append(launch.Assignment{Run: "a", Spec: spec}.Encode(), launch.Variable{Name: launch.StopVariable}))
	b.stopSignal = syscall.SIGINT
	return b
}

func TestOnAClusterSIGTERMWarnsOfAnEviction(t *testing.T) {
	b := startOnCluster(t, t.TempDir(), shell("sleep 600", &launch.Workspace{}))
	b.await(launch.Running)
	isEvicted := func(worker string) bool {
		var status launch.Status
		testbed.Check(t, json.Unmarshal([]byte(b.get(launch.StatusPath+"?worker="+worker)), &status))
		testbed.Equal(t, status.Stage, launch.Running)
		return status.Evicted
	}
	for _, move := range [][2]string{{"one", "two"}, {"two", "three"}} {
		testbed.Equal(t, isEvicted(move[0]), false)
		testbed.Check(t, b.cmd.Process.Signal(syscall.SIGTERM))
		wantReasons(t, b.until(func(s launch.Status) bool { return s.Evicted }), workerLeaving.reason)
		testbed.Equal(t, []bool{isEvicted(move[0]), isEvicted(move[0]), isEvicted(move[1])}, []bool{true, true, false})
	}
}

func TestNothingIsLeftForASignalToSave(t *testing.T) {
	root := t.TempDir()
	const script = "rm ../etc/f ../app; mkdir ../app; echo f >../etc/f; echo g >../app/g; rm -r .axsync; echo done; cat ../next; echo h >../app/h; echo again"
	testbed.Check(t, syscall.Mkfifo(filepath.Join(root, "next"), 0o600))
	spec := shell(script, &launch.Workspace{Files: []launch.File{{Path: "/etc/f"}}})
	spec.Workspaces = append(spec.Workspaces, launch.Binding{Path: "/app", Workspace: &launch.Workspace{}})
	b := startOnCluster(t, root, spec)
	b.awaitLine("done")
	testbed.Eventually(t, func() error {
		_, err := os.Stat(filepath.Join(root, "workspace/.axsync/outside/app/g"))
		return err
	})
	put(t, root, "next", "")
	b.await(launch.Exited)
	saved, err := http.Post("http://"+b.address+launch.SavePath, "", nil)
	testbed.Check(t, err)
	saved.Body.Close()
	b.kill()
	for path, want := range map[string]string{"outside/etc/f": "f\n", "outside/app/h": "h\n", "output.log": "done\nagain\n"} {
		testbed.Equal(t, read(root, "workspace/.axsync/"+path), want)
	}
}

// newRoot removes all but the durable volume.
func newRoot(t *testing.T, root string) {
	for _, entry := range must(os.ReadDir(root)) {
		if entry.Name() != "workspace" {
			testbed.Check(t, os.RemoveAll(filepath.Join(root, entry.Name())))
		}
	}
}

func TestSetUpCommandsAreRepeatedForANewRootOnly(t *testing.T) {
	root := t.TempDir()
	spec := shell("echo $(cat ../tool notes ../app/config; ls); echo mine >notes; echo mine >../app/config", &launch.Workspace{
		Files:    []launch.File{{Path: "/app/config"}},
		Commands: []string{"printf x >>../tool; echo theirs | tee notes >../app/config", "mkdir made && touch ../other"},
	})
	wantLine(t, root, "a", spec, "xtheirs theirs made notes")
	wantReasons(t, wantLine(t, root, "b", spec, "xmine mine made notes"), "")
	newRoot(t, root)
	wantReasons(t, wantLine(t, root, "c", spec, "xmine mine made notes"), notRepeated.reason)

	// A copy of this would fill the disk.
	var disk syscall.Statfs_t
	testbed.Check(t, syscall.Statfs(root, &disk))
	if disk.Blocks > 0 && os.Truncate(filepath.Join(root, "workspace/notes"), int64(disk.Bavail*uint64(disk.Bsize))) == nil {
		newRoot(t, root)
		spec.Command = []string{"sh", "-c", "test -e ../tool || echo no tool"}
		wantParts(t, wantLine(t, root, "d", spec, "no tool").Conditions[0].Message, "free space")
	}
}

func TestAKillDuringARepeatLosesNoFile(t *testing.T) {
	root := t.TempDir()
	const install = "touch ../tool; echo theirs >notes; test ! -e ../hang || { echo hanging; while kill -0 $PPID; do sleep 0.05; done; }"
	spec := shell("cat notes; echo mine >notes", &launch.Workspace{Commands: []string{install}})
	wantLine(t, root, "a", spec, "theirs")
	newRoot(t, root)
	put(t, root, "hang", "")
	b := start(t, root, launch.Assignment{Run: "b", Spec: spec})
	b.awaitLine("hanging")
	b.kill()
	newRoot(t, root)
	wantLine(t, root, "b", spec, "mine")
}

func TestALogCursorHoldsAcrossRotationsAndRestarts(t *testing.T) {
	root := t.TempDir()
	var cursor launch.LogCursor
	next := func(assignment launch.Assignment) string {
		b := start(t, root, assignment)
		defer b.stop()
		b.await(launch.Exited)
		response, err := http.Get(fmt.Sprint("http://", b.address, launch.LogsPath, "?from=", cursor))
		testbed.Check(t, err)
		defer response.Body.Close()
		text := must(io.ReadAll(response.Body))
		cursor, _ = launch.ParseLogCursor(response.Header.Get(launch.LogCursorHeader))
		cursor.Position += int64(len(text))
		return string(text)
	}
	run := func(name, script string) launch.Assignment {
		return launch.Assignment{Run: name, Spec: shell(script, &launch.Workspace{})}
	}
	if text := next(run("a", "seq 2000000")); !strings.HasSuffix(text, "\n2000000\n") {
		t.Fatalf("the log has %d bytes, and not its last line", len(text))
	}
	testbed.Equal(t, next(run("b", "echo second")), "second\n")
	testbed.Equal(t, next(run("b", "echo second")), "")
	fresh := run("c", "echo fresh")
	fresh.Fresh = true
	testbed.Equal(t, next(fresh), "fresh\n")
}

func TestAFollowerIsToldOfEachChange(t *testing.T) {
	root := t.TempDir()
	testbed.Check(t, syscall.Mkfifo(filepath.Join(root, "next"), 0o600))
	b := startOnCluster(t, root, shell("cat ../next; exit 3", &launch.Workspace{}))
	b.await(launch.Running)
	follow := func(query string) (next func() launch.Status) {
		response, err := http.Get("http://" + b.address + launch.StatusPath + "?follow=true&" + query)
		testbed.Check(t, err)
		t.Cleanup(func() { response.Body.Close() })
		testbed.Equal(t, response.Header.Get(launch.FollowHeader), "true")
		lines := json.NewDecoder(response.Body)
		return func() (status launch.Status) {
			testbed.Check(t, lines.Decode(&status))
			return status
		}
	}
	beating := follow("beat=1ms")
	for range 3 {
		testbed.Equal(t, beating().Stage, launch.Running)
	}
	next := follow("worker=one")
	testbed.Equal(t, next().Evicted, false)
	testbed.Check(t, b.cmd.Process.Signal(syscall.SIGTERM))
	testbed.Equal(t, next().Evicted, true)

	// The follower from before has named no worker, so it is the next to ask who says where the task is.
	wantParts(t, b.get(launch.StatusPath+"?worker=two"), `"evicted":true`)
	next = follow("worker=three")
	testbed.Equal(t, next().Stage, launch.Running)
	put(t, root, "next", "")
	testbed.Equal(t, next().ExitCode, 3)
}
