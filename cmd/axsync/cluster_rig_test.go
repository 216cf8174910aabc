package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/axsync/axsync/internal/reconciler/rotating/rotatingtest"
	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/runtime/sandbox"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/ateapi"
)

const (
	accountID = "system:serviceaccount:axsync:axsync"
	podID     = "spiffe://cluster.local/ns/axsync/sa/axsync"
)

// frontedFleet is a fleet whose runtime stands behind TLS, tokens and roles, as a cluster's does.
type frontedFleet struct {
	*gitFleet
	control     ateapi.ControlClient
	api, router *httptest.Server
	// files holds the client's credentials, named as in its pod.
	files       string
	credentials atomic.Pointer[frontCredentials]
	// roles maps "PRINCIPAL ATESPACE" to a role. Nobody has a global one.
	roles sync.Map
}

type frontCredentials struct {
	authority   *rotatingtest.Authority
	api, router *tls.Config
	token       string
}

func newFrontedFleet(t *testing.T, kind string) *frontedFleet {
	if kind == local.Namespaces {
		if err := sandbox.Check(); err != nil {
			testbed.Skip(t, err.Error())
		}
	}
	f := &frontedFleet{gitFleet: newGitFleet(t), files: t.TempDir()}
	f.axsync(0, nil, "plan", "--local", "--sandbox", kind) // starts the runtime
	home := local.Home(f.home)
	f.control = localtest.Client(t, home)
	_, err := f.control.CreateAtespace(t.Context(), &ateapi.CreateAtespaceRequest{Atespace: &ateapi.Atespace{Metadata: &ateapi.ResourceMetadata{Name: "default"}}})
	f.check(err)
	f.roles.Store(accountID+" default", "editor")
	f.rotate()
	f.api = f.serveTLS(f.guard(socketProxy(home.ControlSocket(), true)), func() *tls.Config { return f.credentials.Load().api })
	f.router = f.serveTLS(socketProxy(home.RouterSocket(), false), func() *tls.Config { return f.credentials.Load().router })
	f.Write("axsync.yaml", "fleet: acme\ndefaults: {image: '"+local.HostImage+"'}\n")
	f.Commit("Name an image")
	return f
}

func (f *frontedFleet) file(name string) string { return filepath.Join(f.files, name) }

// target is the variables that lead to the runtime and a new Redis.
func (f *frontedFleet) target() []string {
	return []string{
		"AXSYNC_SUBSTRATE=" + f.api.Listener.Addr().String(), "AXSYNC_ROUTER=" + f.router.Listener.Addr().String(),
		"AXSYNC_CA_FILE=" + f.file("trust-bundle.pem"), "AXSYNC_TOKEN_FILE=" + f.file("token"), "AXSYNC_ROUTER_CERT=" + f.file("credential-bundle.pem"),
		"AXSYNC_REDIS=" + testbed.Redis(f.t), "AXSYNC_RUNNER_IMAGE=" + local.RunnerImage,
	}
}

// rotate replaces the CA, every certificate and the token, and honours none of the old ones.
func (f *frontedFleet) rotate() {
	authority := rotatingtest.NewAuthority(f.t)
	next := &frontCredentials{
		authority: authority, api: authority.Server("api.ate-system.svc"), router: authority.Server("atenet-router.ate-system.svc"),
		token: "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"sub":"`+accountID+`"}`)) + "." + rand.Text(),
	}
	next.router.VerifyConnection = func(state tls.ConnectionState) error {
		if certifiedID(&state) != podID {
			return errors.New("not on the list")
		}
		return nil
	}
	rotatingtest.Replace(f.t, f.file("trust-bundle.pem"), authority.PEM)
	rotatingtest.Replace(f.t, f.file("credential-bundle.pem"), authority.Issue(podID))
	rotatingtest.Replace(f.t, f.file("token"), []byte(next.token+"\n"))
	if f.credentials.Swap(next) != nil {
		f.api.CloseClientConnections()
		f.router.CloseClientConnections()
	}
}

func certifiedID(state *tls.ConnectionState) string {
	if len(state.PeerCertificates) == 0 {
		return ""
	}
	return state.PeerCertificates[0].URIs[0].String()
}

func (f *frontedFleet) serveTLS(handler http.Handler, current func() *tls.Config) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current(), nil }}
	server.StartTLS()
	f.t.Cleanup(server.Close)
	return server
}

func socketProxy(socket string, isGRPC bool) http.Handler {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(isGRPC)
	protocols.SetHTTP1(!isGRPC)
	return &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "runtime" },
		ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{Protocols: protocols, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
	}
}

func (f *frontedFleet) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		principal := certifiedID(r.TLS)
		if r.Header.Get("Authorization") == "Bearer "+f.credentials.Load().token {
			principal = accountID
		}
		code := codes.Unauthenticated
		if principal != "" {
			if code = codes.PermissionDenied; f.allows(principal, r) {
				next.ServeHTTP(w, r)
				return
			}
		}
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
		w.Header().Set("Grpc-Message", "refused")
	})
}

var firstAtespace = regexp.MustCompile(`"atespace":\s*(?:\{\s*"name":\s*)?"([^"]+)"`)

func (f *frontedFleet) allows(principal string, r *http.Request) bool {
	name := path.Base(r.URL.Path)
	method := ateapi.File_ateapi_proto.Services().ByName("Control").Methods().ByName(protoreflect.Name(name))
	if method == nil {
		return name == "ServerReflectionInfo"
	}
	const frameHeader = 5
	frame, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(frame))
	request := dynamicpb.NewMessage(method.Input())
	if len(frame) < frameHeader || proto.Unmarshal(frame[frameHeader:], request) != nil {
		return false
	}
	atespace := firstAtespace.FindStringSubmatch(protojson.Format(request))
	if atespace == nil || name == "CreateAtespace" || name == "DeleteAtespace" {
		return false
	}
	role, _ := f.roles.Load(principal + " " + atespace[1])
	return role == "editor" || role == "viewer" && (strings.HasPrefix(name, "Get") || strings.HasPrefix(name, "List"))
}

// startProcess runs a server until the test ends, and returns a way to read its output.
func startProcess(t *testing.T, command *exec.Cmd) (output func() string) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	command.Stdout, command.Stderr = file, file
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	output = func() string {
		content, _ := os.ReadFile(file.Name())
		return string(content)
	}
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		if text := output(); t.Failed() {
			t.Logf("%s:\n%s", filepath.Base(command.Path), text[max(0, len(text)-2000):])
		}
	})
	return output
}
