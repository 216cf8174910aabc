// Package imagetest builds small images and serves them from a registry on loopback.
package imagetest

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/axsync/axsync/internal/testbed"
)

// No test may use the developer's own logins to registries.
func init() { _ = os.Setenv("DOCKER_CONFIG", "/nonexistent") }

// Entry is a file with Text, or with a tar Type a directory or a link to Text.
type Entry struct {
	Name, Text string
	Type       byte
}

// Layer is the entries of one archive, in order.
type Layer []Entry

// Registry returns the host and port of an empty registry. Each request passes through
// intercept, if there is one, which returns true when it has answered.
func Registry(t testing.TB, intercept func(http.ResponseWriter, *http.Request) bool) string {
	handler := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil || !intercept(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Push stores an image as agent:latest and returns its reference by digest.
func Push(t testing.TB, host string, config v1.Config, layers ...Layer) string {
	t.Helper()
	image, err := mutate.Config(empty.Image, config)
	testbed.Check(t, err)
	for _, layer := range layers {
		image, err = mutate.AppendLayers(image, static.NewLayer(layer.archive(t), types.DockerUncompressedLayer))
		testbed.Check(t, err)
	}
	tag, err := name.NewTag(host + "/agent")
	testbed.Check(t, err)
	testbed.Check(t, remote.Write(tag, image))
	digest, err := image.Digest()
	testbed.Check(t, err)
	return tag.Digest(digest.String()).String()
}

func (l Layer) archive(t testing.TB) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, entry := range l {
		header := &tar.Header{Name: entry.Name, Typeflag: entry.Type, Mode: 0o4555}
		if entry.Type != 0 {
			header.Linkname, entry.Text = entry.Text, ""
		}
		header.Size = int64(len(entry.Text))
		testbed.Check(t, archive.WriteHeader(header))
		_, err := io.WriteString(archive, entry.Text)
		testbed.Check(t, err)
	}
	testbed.Check(t, archive.Close())
	return buffer.Bytes()
}
