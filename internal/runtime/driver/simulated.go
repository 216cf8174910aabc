package driver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

const simulatedNotice = "the sandbox is simulated: nothing runs"

// Simulated runs nothing and keeps no files.
func Simulated() Driver { return simulated{} }

type simulated struct{}

func (simulated) Start(context.Context, *ateapi.ResourceMetadata, *ateapi.ActorTemplate) (Instance, error) {
	return &simulation{startedAt: time.Now().UTC()}, nil
}

func (simulated) SetPolicy(string, *ateapi.EgressPolicy) {}

func (simulated) Ended(*ateapi.ResourceMetadata, *ateapi.ActorTemplate) *launch.Status { return nil }

func (simulated) Suspend(string, Instance, bool) (ateapi.SnapshotFidelity, error) {
	return ateapi.SnapshotFidelity_SNAPSHOT_FIDELITY_VOLUMES, nil
}

func (simulated) Revert(string) error          { return nil }
func (simulated) Remove(string) error          { return nil }
func (simulated) Copy(_, _ string) error       { return nil }
func (simulated) Close() error                 { return nil }
func (simulated) CollectImages([]string) error { return nil }
func (simulated) Unenforced() string           { return "" }

type simulation struct {
	inert
	startedAt time.Time
}

func (*simulation) Dial(context.Context, int) (net.Conn, error) {
	return nil, errors.New(simulatedNotice)
}

func (s *simulation) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case launch.StatusPath:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(launch.Status{Stage: launch.Running, StartedAt: s.startedAt, Simulated: true})
	case launch.LogsPath, launch.HealthPath:
		_, _ = io.WriteString(w, simulatedNotice+"\n")
	case launch.OutputPath, launch.FilesPath:
		http.Error(w, simulatedNotice, http.StatusGone)
	default:
		http.Error(w, simulatedNotice, http.StatusNotFound)
	}
}
