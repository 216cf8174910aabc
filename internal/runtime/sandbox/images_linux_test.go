package sandbox

import (
	"archive/tar"
	"debug/elf"
	"os"
	"os/exec"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
	"github.com/axsync/axsync/internal/testbed"
)

// busybox is a layer with a shell and no libc.
func busybox(t *testing.T) imagetest.Layer {
	t.Helper()
	path, _ := exec.LookPath("busybox")
	program, err := elf.Open(path)
	if err == nil {
		defer program.Close()
	}
	if err != nil || slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		testbed.Skip(t, "a static busybox is not installed (on Debian: apt-get install busybox-static)")
	}
	text, err := os.ReadFile(path)
	testbed.Check(t, err)
	return imagetest.Layer{{Name: "bin/busybox", Text: string(text)}, {Name: "bin/sh", Text: "busybox", Type: tar.TypeSymlink}}
}

func TestImages(t *testing.T) {
	host, registry, shell := openHost(t), imagetest.Registry(t, nil), busybox(t)
	reference := imagetest.Push(t, registry, v1.Config{
		Env: []string{"A=image", "B=image"}, WorkingDir: "/app",
		Entrypoint: []string{"sh", "-c"}, Cmd: []string{"echo $A $B $PWD >&2"},
	}, shell, imagetest.Layer{{Name: "etc/motd", Text: "original"}, {Name: "etc/old/file"}})

	t.Run("with no command the image's own runs, its variables under the task's", func(t *testing.T) {
		s := start(t, host, Spec{Dir: t.TempDir(), Image: reference, Env: []string{"B=task"}})
		<-s.Done()
		wantPart(t, s.Err(), "image task /app")
	})
	t.Run("the runner works with no libc, and each start has its own writable layer", func(t *testing.T) {
		spec := runnerSpec(t)
		spec.Image = reference
		first := startRunner(t, host, spec)
		wantEqual(t, ask(t, first, "sh", "echo changed >/etc/motd && rm -r /etc/old && mkdir /etc/old && cat /etc/motd"), "changed")
		testbed.Check(t, first.Stop(t.Context()))
		wantEqual(t, ask(t, startRunner(t, host, spec), "sh", "cat /etc/motd /etc/old/file; test ! -e /usr"), "original")
	})
	t.Run("an image is a read-only volume", func(t *testing.T) {
		spec := runnerSpec(t)
		spec.Mounts = append(spec.Mounts, Mount{Path: "/tools", Image: reference})
		output := ask(t, startRunner(t, host, spec), "sh", "cat /tools/etc/motd; rm /tools/etc/motd")
		wantPart(t, output, "original")
		wantPart(t, output, "Read-only file system")
	})
	t.Run("an image's links lead no mount or file to the host", func(t *testing.T) {
		outside := t.TempDir()
		testbed.Check(t, os.Chmod(outside, 0o777))
		links := imagetest.Layer{{Name: outside, Type: tar.TypeDir}}
		for _, name := range []string{"etc", "opt", "proc", "dev"} {
			links = append(links, imagetest.Entry{Name: name, Text: outside, Type: tar.TypeSymlink})
		}
		spec := runnerSpec(t)
		spec.Image = imagetest.Push(t, registry, v1.Config{}, shell, links)
		wantEqual(t, ask(t, startRunner(t, host, spec), "sh", "cat /etc/hostname"), "triage")
		if written, err := os.ReadDir(outside); err != nil || len(written) > 0 {
			t.Errorf("written on the host: %v, %v", written, err)
		}
	})
}
