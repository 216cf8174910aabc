package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/testbed"
)

// The credentials that the outside asks for.
const (
	realKey    = "real-model-key"
	realToken  = "real-git-token"
	realMCPKey = "real-tools-key"
)

// serveOutside answers for each of the hosts, over TLS on loopback, and makes the runtime send tasks there.
func serveOutside(ts *testscript.TestScript, hosts map[string]http.Handler) {
	mux := http.NewServeMux()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "outside"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true,
	}
	for host, handler := range hosts {
		mux.Handle(host+"/", handler)
		template.DNSNames = append(template.DNSNames, host)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ts.Check(err)
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	ts.Check(err)
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	server.StartTLS()
	ts.Defer(server.Close)
	ts.Defer(server.CloseClientConnections)
	ca := ts.MkAbs("outside-ca.pem")
	ts.Check(os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o644))
	ts.Setenv("SSL_CERT_FILE", ca)
	to := "=" + server.Listener.Addr().String()
	ts.Setenv("AXSYNC_RESOLVE", strings.Join(template.DNSNames, to+",")+to)
}

// privateGit serves app.git, whose only branch is master, and its submodule lib.git, to whoever has
// the token. It sets $APP to the directory of the first.
func privateGit(ts *testscript.TestScript) http.Handler {
	app, lib := testbed.NewRepo(testOf(ts)), testbed.NewRepo(testOf(ts))
	lib.Write("LIB", "from the submodule\n")
	pinned := lib.Commit("lib")
	lib.Write("LIB", "too new\n")
	lib.Commit("later")
	app.Git("symbolic-ref", "HEAD", "refs/heads/master")
	app.Git("config", "http.receivepack", "true")
	app.Write("README", "cloned\n")
	app.Write(".gitmodules", "[submodule \"lib\"]\n\tpath = lib\n\turl = ../lib.git\n")
	app.Git("add", "--all")
	app.Git("update-index", "--add", "--cacheinfo", "160000,"+pinned+",lib")
	app.Git("commit", "--quiet", "--message", "app")
	ts.Setenv("APP", app.Dir)
	mux := http.NewServeMux()
	mux.Handle("/app.git/", http.StripPrefix("/app.git", app.Handler()))
	mux.Handle("/lib.git/", http.StripPrefix("/lib.git", lib.Handler()))
	return behindToken(mux)
}

// behindToken serves Git to whoever has the token.
func behindToken(repositories http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != realToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		// CGI takes no body of unknown length, which is how Git sends a large push.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		repositories.ServeHTTP(w, r)
	})
}

// privateTools is an MCP server that adds numbers for whoever has its key.
func privateTools() http.Handler {
	tools := sumsHandler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Tools-Key") != realMCPKey {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		tools.ServeHTTP(w, r)
	})
}

// npmRegistry serves the archives that `npm pack` left in dir, each with its package.json beside it.
func npmRegistry(ts *testscript.TestScript, dir string) http.Handler {
	manifests, err := filepath.Glob(filepath.Join(dir, "*.json"))
	ts.Check(err)
	type object = map[string]any // npm's own format
	versions := map[string]object{}
	for _, file := range manifests {
		var manifest object
		ts.Check(json.Unmarshal([]byte(ts.ReadFile(file)), &manifest))
		manifest["dist"] = object{"tarball": "https://registry.npmjs.org/" + strings.TrimSuffix(filepath.Base(file), ".json") + ".tgz"}
		name := fmt.Sprint(manifest["name"])
		if versions[name] == nil {
			versions[name] = object{}
		}
		versions[name][fmt.Sprint(manifest["version"])] = manifest
	}
	archives := http.FileServer(http.Dir(dir))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name := r.URL.Path[1:]; versions[name] != nil {
			_ = json.NewEncoder(w).Encode(object{"name": name, "versions": versions[name]})
			return
		}
		archives.ServeHTTP(w, r)
	})
}
