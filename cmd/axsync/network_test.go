package main

import (
	"archive/tar"
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v4"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
	"github.com/axsync/axsync/internal/testbed"
)

func TestNetwork(t *testing.T) {
	registry := imagetest.Registry(t, nil)
	runScripts(t, "testdata/network", map[string]scriptCommand{
		"start-upstream": startUpstream, "start-proxy": startProxy, "start-verifier": startVerifier, "free-address": freeAddress,
		"start-database": startDatabase,
		// push-image stores a shell in a registry that $REGISTRY_TLS serves as start-upstream would, and sets $DIGEST.
		"push-image": func(ts *testscript.TestScript, _ bool, _ []string) {
			path, err := exec.LookPath("busybox")
			if err != nil {
				testbed.Skip(testOf(ts), "busybox is not installed (on Debian: apt-get install busybox-static)")
			}
			image := imagetest.Push(testOf(ts), registry, v1.Config{Env: []string{"PATH=/bin"}},
				imagetest.Layer{{Name: "bin/busybox", Text: ts.ReadFile(path)}, {Name: "bin/sh", Text: "busybox", Type: tar.TypeSymlink}})
			_, digest, _ := strings.Cut(image, "@")
			front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry}))
			ts.Defer(front.Close)
			ts.Setenv("REGISTRY_TLS", front.Listener.Addr().String())
			ts.Setenv("DIGEST", digest)
		},
	})
}

// start-proxy LOGIN HOST:PORT=ADDRESS... serves a proxy at $PROXY that reaches only those.
func startProxy(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewServer(&testbed.ConnectProxy{Login: args[0], Dial: func(address string) (net.Conn, error) {
		for _, route := range args[1:] {
			if to, ok := strings.CutPrefix(route, address+"="); ok {
				return net.Dial("tcp", to)
			}
		}
		return nil, errors.ErrUnsupported
	}})
	ts.Defer(server.Close)
	ts.Setenv("PROXY", server.Listener.Addr().String())
}

// free-address NAME sets a variable to a loopback address at which nothing listens.
func freeAddress(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], "127.0.0.1:"+testbed.Port(testOf(ts)))
}

// start-database runs redis-server at $DATABASE.
func startDatabase(ts *testscript.TestScript, _ bool, _ []string) {
	if _, err := os.Stat("/usr/bin/redis-cli"); err != nil {
		testbed.Skip(testOf(ts), "a task needs /usr/bin/redis-cli (on Debian: apt-get install redis-server)")
	}
	freeAddress(ts, false, []string{"DATABASE"})
	host, port, _ := net.SplitHostPort(ts.Getenv("DATABASE"))
	socket := strings.TrimPrefix(testbed.Redis(testOf(ts)), "unix://")
	ts.Check(ts.Exec("redis-cli", "-s", socket, "config", "set", "bind", host, "port", port))
}

// start-verifier ISSUER serves at $VERIFIER what it makes of a request's bearer token. It
// knows nothing but the issuer's URL, and has the certificate of start-upstream.
func startVerifier(ts *testscript.TestScript, _ bool, args []string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var claims struct {
			jwt.RegisteredClaims
			Actor map[string]string `json:"actor.ate.dev"`
		}
		text := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		token, err := jwt.ParseWithClaims(text, &claims, func(token *jwt.Token) (any, error) {
			return discoverKey(args[0], token.Header["kid"])
		}, jwt.WithValidMethods([]string{"ES256"}))
		if err != nil || claims.Issuer != args[0] {
			fmt.Fprintf(w, "not verified: issuer %q, %v\n", claims.Issuer, err)
			return
		}
		fmt.Fprintf(w, "verified %s for %v, %v long, as %v, by key %s\n",
			claims.Subject, claims.Audience, claims.ExpiresAt.Sub(claims.IssuedAt.Time), claims.Actor, token.Header["kid"])
	}))
	ts.Defer(server.Close)
	ts.Setenv("VERIFIER", server.Listener.Addr().String())
}

func discoverKey(issuer string, id any) (*ecdsa.PublicKey, error) {
	var discovery struct {
		Issuer string
		Keys   string `json:"jwks_uri"`
	}
	var set struct {
		Keys []struct{ Kid, Kty, Crv, X, Y string }
	}
	if err := fetchJSON(issuer+"/.well-known/openid-configuration", &discovery); err != nil {
		return nil, err
	}
	if err := fetchJSON(discovery.Keys, &set); err != nil {
		return nil, err
	}
	for _, key := range set.Keys {
		if key.Kid == id && key.Kty == "EC" && key.Crv == "P-256" && discovery.Issuer == issuer {
			x, _ := base64.RawURLEncoding.DecodeString(key.X)
			y, _ := base64.RawURLEncoding.DecodeString(key.Y)
			return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{4}, x, y))
		}
	}
	return nil, errors.New("no such key")
}

func fetchJSON(address string, into any) error {
	response, err := http.Get(address)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(into)
}
