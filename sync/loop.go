package sync

import (
	"context"
	stdsync "sync"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// Loop keeps a target in step with a source. Its workers cannot stall each other:
//
//   - the follower waits for the source, and publishes snapshots;
//   - the narrower waits only for Substrate, and takes reach away;
//   - the watcher and the sweeper wait for runners and Substrate, and turn what they see into events;
//   - the applier waits for the lease, the state and rollouts, and does all the rest.
type Loop struct {
	Target  Target
	Source  source.Source
	Desired Desired
	// Repository gives the source's history, or nil when it has none. Prefix is where the
	// source's files lie in it.
	Repository func() *source.Repository
	Prefix     string
	// Identify names the fleet. The first name holds for the life of the loop.
	Identify func(manifest.Settings) (plan.Identity, error)
	Project  Project
	// Holder names this process in leases and in the history.
	Holder string

	Interval, DriftInterval time.Duration
	SelfHeal, AllowPrune    bool
	// DriftRate is how many policies a second a sweep may read; zero is no limit.
	DriftRate float64
	// Reviews, if set, can meet a rule that asks for an approval.
	Reviews Reviews

	Log *log.Logger
	Listeners

	once     stdsync.Once
	follower *follower
	narrower *narrower
	sweeper  *sweeper
	applier  *applier
	lead     lead
	outages  outages
}

// Listeners are told what a loop learns, from any goroutine. They must not block, and each may be nil.
type Listeners struct {
	// Report is told how the fleet stands after each revision and each pass, one report at a time.
	Report func(Report)
	// Leading is told whether this replica is the one that applies and reports, each time that changes.
	Leading func(bool)
	// Progress is told how many tasks of the apply under way are done.
	Progress func(done, total int)
	// Loaded is shown each revision that is accepted.
	Loaded func(*Loaded)
	// Revoked is told how long after the fetch a revision's revocations had landed.
	Revoked func(time.Duration)
	// Outages is told all that the loop cannot do, each time that may have changed.
	Outages func([]Outage)
}

// Run returns once ctx ends and the changes under way are done.
func (l *Loop) Run(ctx context.Context) {
	l.once.Do(l.connectWorkers)
	var workers stdsync.WaitGroup
	for _, run := range []func(context.Context){l.follower.run, l.narrower.run, l.applier.tracker.watcher.run, l.sweeper.run, l.applier.run} {
		workers.Go(func() { run(ctx) })
	}
	workers.Wait()
}

// AwaitRevocations returns nil once the source has been asked after a time, and all that its
// newest revision takes away is gone. Any goroutine may call it while Run runs.
func (l *Loop) AwaitRevocations(ctx context.Context, since time.Time) error {
	l.once.Do(l.connectWorkers)
	l.follower.await(ctx, since)
	return l.narrower.flush(ctx)
}

func (l *Loop) connectWorkers() {
	l.lead.loop, l.outages.loop, l.outages.failing = l, l, map[Duty]*failure{}
	first := &snapshot{}
	l.applier = newApplier(l, first)
	l.narrower = &narrower{loop: l, wake: newSignal(), flushes: make(chan chan error), done: &l.applier.narrowings, snapshot: first}
	l.follower = &follower{loop: l, wake: newSignal(), ended: make(chan struct{}), readers: []chan struct{}{l.narrower.wake, l.applier.wake}}
	l.follower.latest.Store(first)
	l.sweeper = newSweeper(l, &l.applier.findings)
}

func (l *Loop) newReconciler(identity plan.Identity) *Reconciler {
	history := History{Repository: l.Repository(), Prefix: l.Prefix, Path: l.Desired.Path, Options: l.Desired.Options}
	return &Reconciler{Target: l.Target, Identity: identity, History: history, Project: l.Project, Reviews: l.Reviews}
}

// followsGit is false for a watched directory, whose files are no commit.
func (l *Loop) followsGit() bool {
	_, isDirectory := l.Source.(*source.Dir)
	return !isDirectory
}

func (l *Loop) tellLoaded(loaded *Loaded) {
	if l.Loaded != nil {
		l.Loaded(loaded)
	}
}

func (l *Loop) tellRole(leading bool) {
	if l.Leading != nil {
		l.Leading(leading)
	}
}
