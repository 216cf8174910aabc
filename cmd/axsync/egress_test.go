package main

import (
	"archive/tar"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

func TestEgress(t *testing.T) {
	registry := imagetest.Registry(t, nil)
	runScripts(t, "testdata/egress", map[string]scriptCommand{
		"start-upstream": startUpstream, "allow-by-hand": allowByHand,
		// push-image stores a shell with no libc, and sets $IMAGE to its tag.
		"push-image": func(ts *testscript.TestScript, _ bool, _ []string) {
			path, err := exec.LookPath("busybox")
			if err != nil {
				testbed.Skip(testOf(ts), "busybox is not installed (on Debian: apt-get install busybox-static)")
			}
			imagetest.Push(testOf(ts), registry, v1.Config{Env: []string{"PATH=/bin", "FROM=the image"}},
				imagetest.Layer{{Name: "bin/busybox", Text: ts.ReadFile(path)}, {Name: "bin/sh", Text: "busybox", Type: tar.TypeSymlink}})
			ts.Setenv("IMAGE", registry+"/agent:latest")
		},
	})
}

// start-upstream serves *.example.com on loopback, at $HTTP and at $TLS, whose CA is in
// $SSL_CERT_FILE. The last API key that it was sent is in the file "received".
func startUpstream(ts *testscript.TestScript, _ bool, _ []string) {
	received := ts.MkAbs("received")
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if key := r.Header.Get("X-Api-Key"); key != "" {
			_ = os.WriteFile(received, []byte(key), 0o600)
		}
		fmt.Fprint(w, "served")
	})
	plain, secure := httptest.NewServer(handler), httptest.NewTLSServer(handler)
	ts.Defer(plain.Close)
	ts.Defer(secure.Close)
	ca := ts.MkAbs("upstream-ca.pem")
	ts.Check(os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o644))
	ts.Setenv("SSL_CERT_FILE", ca)
	ts.Setenv("HTTP", plain.Listener.Addr().String())
	ts.Setenv("TLS", secure.Listener.Addr().String())
}

// allow-by-hand TASK HOST rewrites a task's policy through gRPC, behind axsync's back.
func allowByHand(ts *testscript.TestScript, _ bool, args []string) {
	ctx, home := testOf(ts).Context(), local.Home(ts.Getenv("AXSYNC_HOME"))
	client, err := substrate.Dial(substrate.Config{Address: "unix://" + home.ControlSocket()})
	ts.Check(err)
	defer client.Close()
	actor, err := client.Actor(ctx, manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: args[0]})
	ts.Check(err)
	rules := egress.Policy{{Host: args[1], Port: 443, Protocol: egress.Passthrough}}
	_, err = client.Writer(func() error { return nil }).SetPolicy(ctx, actor, substrate.Policy{}, func(egress.Policy) egress.Policy { return rules })
	ts.Check(err)
}
