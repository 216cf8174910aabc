package substrate

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/axsync/axsync/internal/reconciler/rotating"
	"github.com/axsync/axsync/internal/reconciler/rotating/rotatingtest"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/ateenv"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
)

var routedTask = manifest.Key{Kind: manifest.KindTask, Atespace: "a", Name: "t"}

// tlsRouter is a cluster's router, with one port for everything.
func tlsRouter(t *testing.T, handler http.Handler) *Router {
	server := httptest.NewUnstartedServer(handler)
	authority := rotatingtest.NewAuthority(t)
	server.EnableHTTP2, server.TLS = true, authority.Server(routerServerName)
	server.StartTLS()
	t.Cleanup(server.Close)
	ca := rotating.File("the CA", rotatingtest.Replace(t, filepath.Join(t.TempDir(), "ca.pem"), authority.PEM))
	router, err := NewRouter(RouterConfig{Address: server.Listener.Addr().String(), TLS: rotating.TLS{CA: ca}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(router.Close)
	if router.connectAddress != "127.0.0.1:8444" {
		t.Errorf("CONNECT would go to %s", router.connectAddress)
	}
	router.connectAddress = router.hostPort
	return router
}

func TestAnOwnRunnerIsAskedForReadiness(t *testing.T) {
	for code, want := range map[int]launch.Stage{http.StatusOK: launch.Running, http.StatusServiceUnavailable: launch.Preparing, http.StatusNotFound: ""} {
		mux := http.NewServeMux()
		mux.HandleFunc(launch.ReadyPath, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		if status, err := tlsRouter(t, mux).Status(t.Context(), routedTask); status.Stage != want || (err != nil) != (want == "") {
			t.Errorf("%d gave %+v, %v", code, status, err)
		}
	}
}

func TestConnectNamesTheActorAndItsPort(t *testing.T) {
	router := tlsRouter(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Host != "t:8080" {
			http.Error(w, "no such port", http.StatusServiceUnavailable)
			return
		}
		client, _, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"+r.Header.Get(ateapi.TargetHeader))
		_, _ = io.Copy(client, client)
	}))
	stream, err := router.Connect(t.Context(), routedTask, 8080, false)
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	_, _ = io.WriteString(stream, " ping")
	_ = stream.CloseWrite()
	if answer, err := io.ReadAll(stream); string(answer) != "a/t ping" {
		t.Error(string(answer), err)
	}
	if _, err := router.Connect(t.Context(), routedTask, 1, false); err == nil || !strings.Contains(err.Error(), "no such port") {
		t.Error(err)
	}
}

type targetEcho struct {
	ateenv.UnimplementedProcessServiceServer
}

func (targetEcho) GetProcess(ctx context.Context, _ *ateenv.GetProcessRequest) (*ateenv.Process, error) {
	return &ateenv.Process{Command: metadata.ValueFromIncomingContext(ctx, ateapi.TargetHeader)}, nil
}

func TestGuestCallsNameTheActor(t *testing.T) {
	server := grpc.NewServer()
	ateenv.RegisterProcessServiceServer(server, targetEcho{})
	connection, err := tlsRouter(t, server).Guest(routedTask)
	if err != nil {
		t.Fatal(err)
	}
	defer connection.Close()
	process, err := ateenv.NewProcessServiceClient(connection).GetProcess(t.Context(), &ateenv.GetProcessRequest{})
	if strings.Join(process.GetCommand(), " ") != "a/t" {
		t.Error(process, err)
	}
}
