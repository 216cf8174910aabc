// Package localtest runs the embedded runtime inside a test.
package localtest

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/charmbracelet/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/ateapi"
)

// Start serves a new home with the simulated sandbox until the test ends. It behaves like a
// cluster if the environment says so.
func Start(t testing.TB) local.Home {
	t.Helper()
	home := local.Home(testbed.ShortDir(t))
	cluster, err := local.ClusterFromEnv()
	testbed.Check(t, err)
	Serve(t, home, local.Options{Sandbox: local.Simulated, Cluster: cluster})
	return home
}

// Serve serves home until the test ends or stop is called.
func Serve(t testing.TB, home local.Home, options local.Options) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() {
		ended <- local.Serve(ctx, home, options, log.New(io.Discard))
		cancel()
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Errorf("the runtime failed: %v", err)
		}
	})
	t.Cleanup(stop)
	testbed.Eventually(t, func() error {
		if ctx.Err() != nil {
			t.Fatal("the runtime did not start")
		}
		status, err := local.Inspect(ctx, home)
		if !status.Running {
			return errors.Join(errors.New("the runtime is not serving"), err)
		}
		return nil
	})
	return stop
}

// Client calls the Control API directly, for a test to look at or change what the runtime holds.
func Client(t testing.TB, home local.Home) ateapi.ControlClient {
	t.Helper()
	connection, err := grpc.NewClient("unix://"+home.ControlSocket(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = connection.Close() })
	return ateapi.NewControlClient(connection)
}
