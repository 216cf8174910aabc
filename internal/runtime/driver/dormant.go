package driver

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"path/filepath"

	"github.com/axsync/axsync/internal/runner"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/ateapi"
)

// ErrPaused is the answer to a request that would start a task in a paused runtime.
var ErrPaused = errors.New("the embedded runtime has started no task yet; `axsync apply`, `run`, `resume` or --wake brings them back")

// Dormant stands in for an actor that a paused runtime has not brought back. It answers with
// the end of the run, if that is given, and starts nothing.
func Dormant(ended *launch.Status) Instance {
	if ended == nil {
		return &dormant{status: launch.Status{Stage: launch.Paused, Message: ErrPaused.Error()}}
	}
	status := *ended
	status.KnowsRuns = true // Its next boot has this release's runner.
	return &dormant{status: status}
}

type dormant struct {
	inert
	status launch.Status
}

func (*dormant) Dial(context.Context, int) (net.Conn, error) { return nil, ErrPaused }

func (d *dormant) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != launch.StatusPath {
		http.Error(w, ErrPaused.Error(), http.StatusConflict)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(d.status)
}

func (n *namespaces) Ended(actor *ateapi.ResourceMetadata, template *ateapi.ActorTemplate) *launch.Status {
	for _, container := range template.GetContainers() {
		assignment, err := assignmentOf(container)
		for _, mount := range container.VolumeMounts {
			if err == nil && mount.MountPath == launch.DurableDir {
				return n.withSpending(runner.Ended(filepath.Join(n.actors, actor.Uid, "volumes", mount.Name), assignment.Run), actor, container)
			}
		}
	}
	return nil
}

// withSpending takes a nil status for a run that has not ended.
func (n *namespaces) withSpending(status *launch.Status, actor *ateapi.ResourceMetadata, container *ateapi.Container) *launch.Status {
	run, err := n.gateway.Ledger.Run(actor.Atespace+"/"+actor.Name, runOf(actor.Uid, container))
	if status != nil && err == nil {
		tokens, spent := run.Standing()
		addSpending(status, tokens, spent)
	}
	return status
}
