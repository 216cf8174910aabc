package sandbox_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
)

func TestACopyTakesWhateverATaskLeft(t *testing.T) {
	if os.Geteuid() == 0 {
		// Modes bind only a process without root's capabilities.
		again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		ids := []syscall.SysProcIDMap{{ContainerID: 1000, Size: 1}}
		again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	dir := testbed.ShortDir(t)
	t.Cleanup(func() { _ = filetree.Remove(dir) })
	shell := func(script string) string {
		t.Helper()
		command := exec.Command("sh", "-ec", script)
		command.Dir = dir
		output, err := command.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, output)
		}
		return string(output)
	}
	shell(`echo host >secret; mkdir copy work; cd work; mkdir cache closed
		echo a >cache/f; echo b >closed/f; echo c >unreadable; ln cache/f same; touch -d 2001-01-01 same
		mkfifo fifo; ln -s "$PWD/../secret" out; ln -s .. up; ln -s nowhere dangling; echo d >"$(printf 'not\377utf8')"
		mkdir "$(printf 'dir\377')"; echo e >"$(printf 'dir\377')/f"
		echo start >sparse; truncate -s 1G sparse; echo end >>sparse; truncate -s 2G sparse
		chmod -R a-w cache; chmod 0 closed unreadable`)
	const list = `; stat -c '%N %A %h' *; stat -c '%Y' cache closed same; stat -c %s sparse`
	before := shell("cd work" + list)
	socket, err := net.Listen("unix", filepath.Join(dir, "work/.socket"))
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()

	if err := sandbox.CopyInto(filepath.Join(dir, "copy"), filepath.Join(dir, "work")); err != nil {
		t.Fatal(err)
	}
	for _, side := range []string{"work", "copy/work"} {
		if after := shell("cd " + side + list); after != before {
			t.Errorf("%s holds\n%swant\n%s", side, after, before)
		}
	}
	got := shell(`cd copy/work; chmod 700 closed unreadable; cat cache/f closed/f unreadable not* dir*/f
		head -c 6 sparse; tail -c +1073741825 sparse | head -c 4; test "$(du -k sparse | cut -f1)" -lt 10000`)
	if want := "a\nb\nc\nd\ne\nstart\nend\n"; got != want {
		t.Errorf("the copy holds %q, want %q", got, want)
	}
}
