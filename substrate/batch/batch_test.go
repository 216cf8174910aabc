package batch_test

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/batch"
)

// echo answers with the name that it is asked for, except for "missing" and "stuck".
type echo struct {
	ateapi.UnimplementedControlServer
	stuck       chan struct{}
	intercepted atomic.Int64
}

func (e *echo) GetActor(ctx context.Context, r *ateapi.GetActorRequest) (*ateapi.Actor, error) {
	switch r.Actor.Name {
	case "missing":
		return nil, status.Error(codes.NotFound, "no such actor")
	case "stuck":
		e.stuck <- struct{}{}
		<-ctx.Done()
	}
	return &ateapi.Actor{Metadata: &ateapi.ResourceMetadata{Name: r.Actor.Name}}, ctx.Err()
}

func (e *echo) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	e.intercepted.Add(1)
	return handle(ctx, request)
}

type rig struct {
	*testing.T
	echo
	socket     string
	connection *grpc.ClientConn
	client     *batch.Client
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, echo: echo{stuck: make(chan struct{})}, socket: filepath.Join(testbed.ShortDir(t), "s")}
	connection, err := grpc.NewClient("unix://"+r.socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = connection.Close() })
	r.connection, r.client = connection, batch.NewClient(connection)
	return r
}

func (r *rig) serve(takesBatches bool) *grpc.Server {
	listener, err := net.Listen("unix", r.socket)
	if err != nil {
		r.Fatal(err)
	}
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	if takesBatches {
		batches := batch.NewServer(r.intercept)
		ateapi.RegisterControlServer(batches, &r.echo)
		batch.RegisterBatchesServer(server, batches)
	}
	go func() { _ = server.Serve(listener) }()
	r.Cleanup(server.Stop)
	return server
}

func (r *rig) get(ctx context.Context, name string) error {
	var actor ateapi.Actor
	err := r.client.Invoke(ctx, ateapi.Control_GetActor_FullMethodName, &ateapi.GetActorRequest{Actor: &ateapi.ObjectRef{Name: name}}, &actor)
	if got := actor.GetMetadata().GetName(); err == nil && got != name {
		r.Errorf("asked for %.20q, and got %.20q", name, got)
	}
	return err
}

// getStuck returns once the server has the call.
func (r *rig) getStuck(ctx context.Context) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- r.get(ctx, "stuck") }()
	<-r.stuck
	return ended
}

func (r *rig) want(err error, code codes.Code) {
	r.Helper()
	if status.Code(err) != code {
		r.Fatalf("got %v, want %s", err, code)
	}
}

func TestEachCallGetsItsOwnReplyThroughTheInterceptor(t *testing.T) {
	r := newRig(t)
	r.serve(true)
	// Those in flight together are over gRPC's limit for one message.
	const calls = 1000
	r.want(parallel.Each(t.Context(), calls, 256, func(i int) error {
		return r.get(t.Context(), strconv.Itoa(i)+strings.Repeat("x", i%4/3*100_000))
	}), codes.OK)
	if got := r.intercepted.Load(); got != calls {
		t.Errorf("the interceptor saw %d of %d calls", got, calls)
	}
	if failure := status.Convert(r.get(t.Context(), "missing")); failure.Code() != codes.NotFound || failure.Message() != "no such actor" {
		t.Errorf("got %v", failure)
	}
	r.want(r.client.Invoke(t.Context(), "/no.Such/Method", &ateapi.Actor{}, &ateapi.Actor{}), codes.Unimplemented)
	r.want(r.get(t.Context(), "after the failures"), codes.OK)
}

func TestACallThatHangsDelaysNoOtherAndCanBeGivenUp(t *testing.T) {
	r := newRig(t)
	r.serve(true)
	ctx, cancel := context.WithCancel(t.Context())
	ended := r.getStuck(ctx)
	r.want(r.get(t.Context(), "beside it"), codes.OK)
	cancel()
	r.want(<-ended, codes.Canceled)
	r.want(r.get(t.Context(), "after it"), codes.OK)
}

func TestCallsFailWithTheServerAndWorkWithTheNext(t *testing.T) {
	r := newRig(t)
	server := r.serve(true)
	ended := r.getStuck(t.Context())
	server.Stop()
	r.want(<-ended, codes.Unavailable)
	r.serve(true)
	err := r.get(t.Context(), "again")
	for status.Code(err) == codes.Unavailable {
		r.connection.ResetConnectBackoff()
		err = r.get(t.Context(), "again")
	}
	r.want(err, codes.OK)
}

func TestWhatNoBatchCarriesIsLeftToTheCaller(t *testing.T) {
	for name, takesBatches := range map[string]bool{"first": false, strings.Repeat("x", 1<<20): true} {
		r := newRig(t)
		r.serve(takesBatches)
		for range 2 {
			if err := r.get(t.Context(), name); !errors.Is(err, batch.ErrNotCarried) {
				t.Errorf("%.10s: got %v", name, err)
			}
		}
	}
}
