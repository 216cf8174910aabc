package control

import (
	"context"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/axsync/axsync/substrate/ateapi"
)

// localName names the one worker, its pool and its node.
const localName = "local"

var localAssignment = &ateapi.WorkerAssignment{WorkerPool: localName, Worker: &ateapi.ObjectRef{Name: localName}, NodeName: localName}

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
	return &ateapi.ListWorkersResponse{Workers: []*ateapi.Worker{s.worker}}, nil
}

func (s *Server) workerMatches(selector *ateapi.Selector) bool {
	for key, want := range selector.GetMatchLabels() {
		if value, ok := s.worker.Labels[key]; !ok || value != want {
			return false
		}
	}
	return true
}
