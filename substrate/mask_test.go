package substrate

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// secretVariable changes when it is escaped, but for the word that the tests look for.
const secretVariable = `"hunter2"&<`

// quotingServer repeats all that it knows.
type quotingServer struct {
	ateapi.UnimplementedControlServer
}

func (quotingServer) CreateActorTemplate(ctx context.Context, request *ateapi.CreateActorTemplateRequest) (*ateapi.ActorTemplate, error) {
	return nil, status.Errorf(codes.InvalidArgument, "%v is refused for %s", request, metadata.ValueFromIncomingContext(ctx, "authorization"))
}

func (quotingServer) GetActor(context.Context, *ateapi.GetActorRequest) (*ateapi.Actor, error) {
	return &ateapi.Actor{Status: &ateapi.ActorStatus{Crash: &ateapi.ActorCrash{Message: "cannot run " + secretVariable}}}, nil
}

func TestSecretsAreMaskedWhereTheyEnter(t *testing.T) {
	display.KeepSecret(secretVariable)
	socket := filepath.Join(testbed.ShortDir(t), "s")
	listener, err := net.Listen("unix", socket)
	testbed.Check(t, err)
	server := grpc.NewServer()
	ateapi.RegisterControlServer(server, quotingServer{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	client, err := Dial(Config{Address: "unix://" + socket, Token: func(context.Context) ([]byte, error) { return []byte("token-hunter2"), nil }})
	testbed.Check(t, err)
	defer client.Close()

	template := &Template{Image: "example.com/agent"}
	template.Spec = launch.Spec{Command: []string{"--key=" + secretVariable}, Env: map[string]string{"A": "literal-hunter2"}}
	_, err = client.api.CreateActorTemplate(t.Context(), &ateapi.CreateActorTemplateRequest{ActorTemplate: template.proto(TemplateRef{})})
	if !HasCode(err, codes.InvalidArgument) || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), template.Image) {
		t.Error(err)
	}

	actor, err := client.Actor(t.Context(), routedTask)
	testbed.Check(t, err)
	testbed.Equal(t, actor.CrashMessage, "cannot run ***")

	reported, err := tlsRouter(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"message": %q}`, "set-up printed "+secretVariable)
	})).Status(t.Context(), routedTask)
	testbed.Check(t, err)
	testbed.Equal(t, reported.Message, "set-up printed ***")
}
