package control

import (
	"context"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/axsync/axsync/substrate/ateapi"
)

// localName names the one worker, its pool and its node.
const localName = "local"

// assigned gives an actor's next version to the active worker.
func (s *Server) assigned(next *ateapi.Actor) *ateapi.Actor {
	next.Status.WorkerAssignment = &ateapi.WorkerAssignment{
		WorkerPool: localName, WorkerPod: s.worker.WorkerPod, Worker: &ateapi.ObjectRef{Name: s.worker.Metadata.Name}, NodeName: localName,
	}
	return next
}

func draining(active *ateapi.Worker) *ateapi.Worker {
	worker := proto.CloneOf(active)
	worker.Status.State = ateapi.WorkerState_WORKER_STATE_DRAINING
	return worker
}

func newWorker(sandboxClass string) *ateapi.Worker {
	now := timestamppb.Now()
	return &ateapi.Worker{
		Metadata:   &ateapi.ResourceMetadata{Name: localName, Uid: uuid.NewString(), Version: 1, CreateTime: now, UpdateTime: now},
		WorkerPool: localName,
		NodeName:   localName,
		Labels:     map[string]string{"sandbox": sandboxClass},
		Status: &ateapi.WorkerStatus{
			State:          ateapi.WorkerState_WORKER_STATE_ACTIVE,
			SandboxClasses: []*ateapi.WorkerSandboxClass{{SandboxClass: sandboxClass}},
		},
	}
}

// ListWorkers returns this machine.
func (s *Server) ListWorkers(_ context.Context, r *ateapi.ListWorkersRequest) (*ateapi.ListWorkersResponse, error) {
	if r.Options.GetPageToken() != "" {
		return nil, errBadToken
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	workers := []*ateapi.Worker{s.worker}
	if s.cluster != nil {
		workers = append(workers, s.cluster.drained...)
	}
	return &ateapi.ListWorkersResponse{Workers: workers}, nil
}

func (s *Server) workerMatches(selector *ateapi.Selector) bool {
	for key, want := range selector.GetMatchLabels() {
		if value, ok := s.worker.Labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}
