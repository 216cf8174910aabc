package control

import (
	"errors"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/internal/runtime/driver"
	"github.com/axsync/axsync/substrate/ateapi"
)

// Mishap is something that befalls a cluster, and that a test can bring about.
type Mishap string

// The mishaps.
const (
	// Drain tells the worker to stop, and has a new one take every later resume.
	Drain Mishap = "drain"
	// LoseDrained ends the drained workers, with the actors that they still host.
	LoseDrained Mishap = "lose-drained"
	// CutResume fails the next resume halfway, so that its actor stays RESUMING.
	CutResume Mishap = "cut-resume"
)

// workerMemory is the size of a worker in a cluster.
const workerMemory = 64 << 30

// cluster is what a server needs to place actors as Substrate does.
type cluster struct {
	drained    []*ateapi.Worker
	cutsResume bool
}

// BehaveLikeCluster is for tests, and comes before Start.
func (s *Server) BehaveLikeCluster() { s.cluster = &cluster{} }

func (s *Server) addWorker(sandboxClass string) {
	s.worker = newWorker(sandboxClass)
	if s.cluster != nil {
		name := "worker-" + strconv.Itoa(len(s.cluster.drained)+1)
		s.worker.Metadata.Name, s.worker.WorkerPod, s.worker.Labels["team"] = name, name, "research"
	}
}

// Suffer brings a mishap about.
func (s *Server) Suffer(mishap Mishap) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cluster == nil {
		return errors.New("this runtime does not behave like a cluster")
	}
	switch mishap {
	case Drain:
		s.cluster.drained = append(s.cluster.drained, draining(s.worker))
		s.eachEvictable(true, driver.Evictable.Evict)
		s.addWorker(s.worker.Labels["sandbox"])
	case LoseDrained:
		s.eachEvictable(false, driver.Evictable.LoseWorker)
	case CutResume:
		s.cluster.cutsResume = true
	default:
		return errors.New("there is no such mishap")
	}
	return nil
}

// eachEvictable visits what runs on the active worker, or else on the others.
func (s *Server) eachEvictable(onActive bool, visit func(driver.Evictable)) {
	for key, r := range s.running {
		actor, _ := s.actors.Get(key)
		instance, isEvictable := r.instance.(driver.Evictable)
		if isEvictable && (actor.Status.WorkerAssignment.GetWorkerPod() == s.worker.WorkerPod) == onActive {
			visit(instance)
		}
	}
}

// checkClusterResume has the ways in which only a cluster fails a resume. unplaced is the
// error of place. The caller holds s.mu.
func (s *Server) checkClusterResume(actor *ateapi.Actor, template *ateapi.ActorTemplate, unplaced error) error {
	switch {
	case s.cluster == nil:
	case unplaced != nil && stateIn(actor, resuming):
		return s.crash(actor, errors.New("the worker that was assigned no longer fits the actor"))
	case unplaced != nil:
	case template.Resources.Limits.MemoryBytes > workerMemory:
		return status.Error(codes.FailedPrecondition, "the actor is larger than every worker")
	case s.cluster.cutsResume:
		s.cluster.cutsResume = false
		s.actors.Put(keyOf(actor.Metadata), s.assigned(inState(actor, resuming)))
		return status.Error(codes.Internal, "the resume was cut short")
	}
	return unplaced
}
