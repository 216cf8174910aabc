// Package control serves Substrate's v1 Control API for one machine.
//
// Handlers change tables in memory under one mutex, and every reply then waits for the
// disk, so no client learns of a change that a power cut could undo. disk.go has the exception.
package control

import (
	"cmp"
	"context"
	"sync"

	"github.com/charmbracelet/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/axsync/axsync/internal/runtime/apirules"
	"github.com/axsync/axsync/internal/runtime/driver"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/store"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/batch"
	"github.com/axsync/axsync/substrate/extras"
)

// The kinds are part of the stored format.
const (
	atespaceKind store.Kind = 's'
	templateKind store.Kind = 't'
	actorKind    store.Kind = 'a'
	policyKind   store.Kind = 'p'
	tagKind      store.Kind = 'g'
)

var errStopping = status.Error(codes.Unavailable, "the runtime is stopping")

// Server is the control plane and its one worker.
type Server struct {
	ateapi.UnimplementedControlServer

	store  *store.Store
	driver driver.Driver
	logger *log.Logger
	// life bounds boots, which go on when their caller gives up.
	life context.Context
	end  context.CancelFunc
	// background counts the holders of actor locks, and the watchers of instances.
	background      sync.WaitGroup
	templateDeleted chan struct{}

	mu        sync.RWMutex
	atespaces *store.Table[*ateapi.Atespace]
	templates *store.Table[*ateapi.ActorTemplate]
	actors    *store.Table[*ateapi.Actor]
	policies  *store.Table[*ateapi.EgressPolicy] // by the actor's key
	tags      *store.Table[*ateapi.Tag]
	locked    map[string]bool
	running   map[string]run
	// paused keeps actors from starting, unless ResumeActor names one.
	paused bool
	worker *ateapi.Worker
	// cluster is nil, except in tests.
	cluster *cluster
}

type run struct {
	instance    driver.Instance
	templateUID string
}

// Load reads the stored objects. Nothing runs until Start.
func Load(db *store.Store, logger *log.Logger) (*Server, error) {
	s := &Server{store: db, logger: logger, templateDeleted: make(chan struct{}, 1), locked: map[string]bool{}, running: map[string]run{}}
	var errs [5]error
	s.atespaces, errs[0] = store.Load[*ateapi.Atespace](db, atespaceKind)
	s.templates, errs[1] = store.Load[*ateapi.ActorTemplate](db, templateKind)
	s.actors, errs[2] = store.Load[*ateapi.Actor](db, actorKind)
	s.policies, errs[3] = store.Load[*ateapi.EgressPolicy](db, policyKind)
	s.tags, errs[4] = store.Load[*ateapi.Tag](db, tagKind)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	return s, db.Amends(s.closeEveryEgress)
}

// Start makes the server ready for calls, and paused. Call Stop when ctx ends.
func (s *Server) Start(ctx context.Context, sandboxClass string, d driver.Driver) {
	s.life, s.end = context.WithCancel(ctx)
	s.driver = d
	s.addWorker(sandboxClass)
	s.recoverActors()
	s.background.Go(s.collectImages)
}

// Stop ends every instance. Their actors stay RUNNING on disk, which is what makes the next
// Unpause resume them, after a clean stop and a power cut alike.
func (s *Server) Stop() {
	s.mu.Lock()
	s.end()
	for key, r := range s.running {
		s.stopInBackground(key, r.instance)
	}
	s.mu.Unlock()
	s.background.Wait()
}

func (s *Server) stopInBackground(key string, instance driver.Instance) {
	s.background.Go(func() {
		if err := instance.Stop(context.Background()); err != nil {
			s.logger.Error("could not stop the sandbox", "actor", key, "err", err)
		}
	})
}

// GRPC returns a server of the API and of reflection.
func (s *Server) GRPC(book *ledger.Ledger) *grpc.Server {
	server := grpc.NewServer(
		grpc.UnaryInterceptor(s.intercept),
		grpc.WaitForHandlers(true),
		// A worker keeps its grown stack, and most calls spend their time waiting for the disk.
		grpc.NumStreamWorkers(256),
		// Fixed windows save the pings that would estimate a local socket's bandwidth.
		grpc.StaticStreamWindowSize(4<<20),
		grpc.StaticConnWindowSize(16<<20),
		grpc.ReadBufferSize(128<<10),
		grpc.WriteBufferSize(128<<10),
	)
	ateapi.RegisterControlServer(server, s)
	if s.cluster == nil {
		extras.RegisterExtrasServer(server, extrasServer{ledger: book})
		extras.RegisterPoliciesServer(server, policiesServer{server: s})
		batches := batch.NewServer(s.intercept)
		ateapi.RegisterControlServer(batches, s)
		extras.RegisterPoliciesServer(batches, policiesServer{server: s})
		batch.RegisterBatchesServer(server, batches)
	}
	reflection.Register(server)
	return server
}

func (s *Server) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if s.life.Err() != nil {
		return nil, errStopping
	}
	if err := apirules.Admit(request.(proto.Message)); err != nil {
		return nil, err
	}
	return s.handleDurably(ctx, request, info.FullMethod, handle)
}

// CountActors says how many actors are in each state.
func (s *Server) CountActors() map[ateapi.ActorState]int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	counts := map[ateapi.ActorState]int{}
	for _, actor := range s.actors.From("") {
		counts[actor.Status.State]++
	}
	return counts
}

// Unenforced says which CPU and memory limits the kernel does not enforce, and is empty when all hold.
func (s *Server) Unenforced() string { return s.driver.Unenforced() }
