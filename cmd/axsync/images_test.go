package main

import (
	"archive/tar"
	"crypto/x509"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
)

func TestTheBuiltImagesRun(t *testing.T) {
	registry := imagetest.Registry(t, nil)
	f := newFrontedFleet(t, local.Namespaces)
	build := exec.Command("go", "run", "./deploy/images", "-registry", registry+"/acme", "-arch", runtime.GOARCH)
	build.Dir, build.Stderr = "../..", os.Stderr
	output, err := build.Output()
	f.check(err)
	reconciler, runner, _ := strings.Cut(strings.TrimSpace(string(output)), "\n")
	target := append(f.target(), "AXSYNC_RUNNER_IMAGE="+runner)

	holds(t, f.axsync(0, target, "doctor", "--canary"), "ok       runner-image", "ok       canary")
	holds(t, f.axsync(1, target, "doctor", "--runner-image", reconciler), "has no /ax-task-runner")
	f.wantEmptyRuntime()

	// The task's image is axsync's own, so one run proves both.
	f.Write("worker.yaml", "kind: Task\nmetadata: {name: worker}\nspec: {image: '"+reconciler+"', command: [axsync, version]}\n")
	f.axsync(0, target, "apply", "--yes", "--wait")
	becomes(t, "axsync [v(]", func() string { return f.axsync(0, target, "logs", "worker") })

	reference, err := name.ParseReference(reconciler)
	f.check(err)
	index, err := remote.Index(reference)
	f.check(err)
	listed, err := index.IndexManifest()
	f.check(err)
	image, err := index.Image(listed.Manifests[0].Digest)
	f.check(err)
	files := mutate.Extract(image)
	defer files.Close()
	for archive := tar.NewReader(files); ; {
		header, err := archive.Next()
		f.check(err)
		if header.ModTime.Unix() != 0 {
			t.Errorf("%s has a time, so the next build would differ", header.Name)
		}
		if header.Name == "etc/ssl/certs/ca-certificates.crt" {
			if roots, _ := io.ReadAll(archive); !x509.NewCertPool().AppendCertsFromPEM(roots) {
				t.Error("the image has no CA roots")
			}
			return
		}
	}
}
