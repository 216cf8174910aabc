package local_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/charmbracelet/log"
	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/internal/runtime/local"
	"github.com/axsync/axsync/internal/runtime/localtest"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/ateapi"
)

func newHome(t *testing.T) local.Home {
	home := local.Home(testbed.ShortDir(t))
	t.Cleanup(func() { down(t, home) })
	return home
}

func ensure(t *testing.T, home local.Home, sandbox string) (started bool) {
	t.Helper()
	started, err := local.Ensure(t.Context(), home, local.Options{Sandbox: sandbox}, []string{"serve", sandbox})
	if err != nil {
		t.Error(err)
	}
	return started
}

func inspect(t *testing.T, home local.Home) local.Status {
	t.Helper()
	status, err := local.Inspect(t.Context(), home)
	if err != nil {
		t.Fatal(err)
	}
	return status
}

// kill ends a runtime that the test started, and waits until it no longer answers.
func kill(t *testing.T, home local.Home) {
	t.Helper()
	status := inspect(t, home)
	if !status.Running {
		t.Fatal("no runtime is running")
	}
	if err := syscall.Kill(status.PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	testbed.Eventually(t, func() error {
		if inspect(t, home).Running {
			return errors.New("the runtime still answers")
		}
		return nil
	})
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

func TestARestartResumesExactlyWhatRan(t *testing.T) {
	for name, stop := range map[string]func(*testing.T, local.Home){"after Down": down, "after SIGKILL": kill} {
		t.Run(name, func(t *testing.T) {
			home := newHome(t)
			ensure(t, home, local.Simulated)
			a := connect(t, home).seed("ran", "idle", "held", "deleted")
			a.resume(codes.OK, "ran")
			a.resume(codes.OK, "held")
			a.update(codes.OK, "held", func(x *ateapi.Actor) { x.WorkerSelector = hold })
			a.delete(codes.OK, "deleted", nil)
			stop(t, home)

			ensure(t, home, "")
			a = connect(t, home)
			if a.actor("ran").Status.State == ateapi.ActorState_ACTOR_STATE_SUSPENDED {
				t.Error("the actor looks suspended by a person")
			}
			a.awaitState("ran", "RUNNING")
			got := inspect(t, home)
			want := local.Status{Running: true, PID: got.PID, Sandbox: local.Simulated, Actors: map[string]int{"RUNNING": 1, "SUSPENDED": 2}}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestRacingCommandsStartOneRuntime(t *testing.T) {
	home := newHome(t)
	var starts atomic.Int32
	var commands sync.WaitGroup
	for range 8 {
		commands.Go(func() {
			if ensure(t, home, local.Simulated) {
				starts.Add(1)
			}
		})
	}
	commands.Wait()
	if starts.Load() != 1 {
		t.Errorf("%d commands started a runtime", starts.Load())
	}
	for _, socket := range []string{home.ControlSocket(), home.RouterSocket()} {
		if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", socket, info, err)
		}
	}
	down(t, home)
	if connection, err := net.Dial("unix", home.ControlSocket()); err == nil {
		t.Error("the socket still answers:", connection.Close())
	}
}

func TestAHomeKeepsItsSandbox(t *testing.T) {
	home := newHome(t)
	ensure(t, home, local.Simulated)
	connect(t, home).seed("a")
	for _, text := range []string{"axsync local down", "holds tasks of the simulated sandbox"} {
		_, err := local.Ensure(t.Context(), home, local.Options{Sandbox: local.Namespaces}, []string{"serve", local.Namespaces})
		expectError(t, err, text)
		down(t, home)
	}
}

func TestServeRefusesAnUnfitHome(t *testing.T) {
	t.Parallel()
	shared, newer := testbed.ShortDir(t), testbed.ShortDir(t)
	db, err := bolt.Open(filepath.Join(newer, "runtime.db"), 0o600, nil)
	if err != nil {
		t.Fatal(err)
	}
	err = db.Update(func(tx *bolt.Tx) error {
		settings, err := tx.CreateBucket([]byte("settings"))
		return errors.Join(err, settings.Put([]byte("format"), []byte("2")))
	})
	if err := errors.Join(err, db.Close(), os.Chmod(shared, 0o777)); err != nil {
		t.Fatal(err)
	}
	for text, home := range map[string]local.Home{
		"too long for a socket":  local.Home(filepath.Join(shared, strings.Repeat("x", 100))),
		"other users can change": local.Home(shared),
		"use a newer axsync":     local.Home(newer),
		"another runtime serves": localtest.Start(t),
	} {
		expectError(t, local.Serve(t.Context(), home, local.Options{Sandbox: local.Simulated}, log.New(io.Discard)), text)
	}
}

func down(t *testing.T, home local.Home) {
	t.Helper()
	if err := local.Down(context.WithoutCancel(t.Context()), home); err != nil {
		t.Error(err)
	}
}
