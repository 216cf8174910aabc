package sync

import (
	"context"
	stdsync "sync"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/log"
	"golang.org/x/time/rate"

	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

const (
	maxOutageDelay   = time.Minute
	announceInterval = 10 * time.Second
)

// Loop keeps a target in step with a source.
type Loop struct {
	Target  Target
	Source  source.Source
	Desired Desired
	// Repository gives the source's history, or nil when it has none.
	Repository func() *source.Repository
	// Identify names the fleet. The first name holds for the life of the loop.
	Identify func(manifest.Settings) (plan.Identity, error)
	// Holder names this process in leases and in the history.
	Holder string

	Interval, DriftInterval time.Duration
	SelfHeal, AllowPrune    bool
	// DriftRate is how many policies a second a sweep may read; zero is no limit.
	DriftRate float64
	// Reviews, if set, can meet a rule that asks for an approval.
	Reviews Reviews

	Log *log.Logger
	// Report is told how the fleet stands after each revision and each pass. It must not block.
	Report func(Report)
	// Leading is told whether this replica is the one that applies and reports, each time that changes.
	Leading func(bool)
	// Progress is told how many tasks of the apply under way are done, from any goroutine.
	Progress func(done, total int)
	// Loaded is shown each valid revision.
	Loaded func(*Loaded)

	reconciler *Reconciler
	watcher    *watcher
	// good is the last valid revision, which stays enforced while the tip is invalid.
	good     *Loaded
	settings manifest.Settings
	work     work
	fetching schedule
	// rejection is the report of the tip while that is invalid.
	rejection *Report

	sweeper    *sweeper
	background stdsync.WaitGroup
	// lead is nil on a standby, for which leader says why. Fetched says that the source was
	// read since the lead was taken.
	lead    state.Lease
	leader  string
	leading atomic.Bool
	fetched bool

	asking   atomic.Bool
	reviewed atomic.Pointer[state.Approval]
}

// work is what the next pass has to look at.
type work struct {
	// commit says that a revision has arrived, even if it changes no object.
	commit bool
	// whole asks for the whole fleet, and routine for the chores that follow a round of sweeps.
	whole, routine bool
	unused         map[substrate.TemplateRef]bool
	keys           map[manifest.Key]bool
	ended          []Sighting

	// withheld are the objects that a rule or a guard stops, for the reasons in refusals.
	// Every pass looks at them again.
	withheld []manifest.Key
	refusals []plan.Violation
	approval *plan.Approval
	// waiting are the tasks whose dependencies were not met; unblock says that some may be by now.
	waiting map[manifest.Key]bool
	unblock bool
	retries retries
	// drift is what was found and, without self-healing, left.
	drift map[manifest.Key]*plan.Change
	// starting are tasks that were started and are not Ready yet; unstarted gave up.
	starting  map[manifest.Key]bool
	unstarted map[manifest.Key]string
	// stamp is that of our last write. Another one means another writer, or an emptied store.
	stamp string
	// judged is the head's, and putOff are the tasks that keep it from moving on.
	judged string
	putOff map[manifest.Key]bool
}

func newWork() work {
	return work{
		keys: map[manifest.Key]bool{}, retries: retries{}, drift: map[manifest.Key]*plan.Change{},
		starting: map[manifest.Key]bool{}, putOff: map[manifest.Key]bool{}, unused: map[substrate.TemplateRef]bool{},
		waiting: map[manifest.Key]bool{}, unstarted: map[manifest.Key]string{},
	}
}

func (w *work) noteUnused(templates []substrate.TemplateRef) {
	for _, template := range templates {
		w.unused[template] = true
	}
}

// schedule is when a repeated job is next due, later after each failure in a row.
type schedule struct {
	due      time.Time
	failures int
}

func (s *schedule) isDue() bool { return !time.Now().Before(s.due) }

func (s *schedule) after(err error, interval time.Duration) time.Duration {
	if err == nil {
		s.failures = 0
	} else {
		s.failures++
		interval = min(delayAfter(s.failures), maxOutageDelay)
	}
	s.due = time.Now().Add(interval)
	return interval
}

// Run returns once ctx ends and the changes under way are done.
func (l *Loop) Run(ctx context.Context) {
	l.work, l.watcher = newWork(), newWatcher(l.Target, l.Log)
	l.sweeper = &sweeper{target: l.Target, interval: l.DriftInterval, leading: &l.leading, news: l.watcher.news, limiter: rate.NewLimiter(rate.Inf, 1)}
	if l.DriftRate > 0 {
		l.sweeper.limiter = rate.NewLimiter(rate.Limit(l.DriftRate), sweepConcurrency)
	}
	l.background.Go(func() { l.watcher.run(ctx) })
	defer l.background.Wait()
	defer l.resign(ctx)
	defer l.announce(ctx, "")

	var pass, announce schedule
	for ctx.Err() == nil {
		moved := l.fetchIfDue(ctx)
		l.elect(ctx)
		if l.fetchIfDue(ctx) || moved {
			pass = schedule{}
		}
		l.takeNews()
		if announce.isDue() || l.work.whole && pass.isDue() {
			l.announce(ctx, l.Holder)
			announce.after(nil, announceInterval)
		}
		if l.hasWork() && pass.isDue() {
			err := l.pass(ctx)
			l.logFailure(ctx, "sync failed", err, pass.after(err, 0))
			l.askReviewers(ctx)
		}

		wake := earliest(l.fetching.due, time.Now().Add(electionInterval))
		if l.hasWork() {
			wake = earliest(wake, pass.due)
		}
		select {
		case <-ctx.Done():
		case <-l.Source.Hints():
			l.fetching.due = time.Time{}
		case <-l.watcher.news:
		case <-time.After(time.Until(wake)):
		}
	}
}

func (l *Loop) fetchIfDue(ctx context.Context) (moved bool) {
	if !l.fetching.isDue() {
		return false
	}
	moved, err := l.fetch(ctx)
	if l.lead != nil {
		l.fetched = l.fetched || err == nil
		l.sweeper.collectNotes(ctx)
		l.askReviewers(ctx)
	}
	l.logFailure(ctx, "cannot read the source; the last good revision stays enforced", err, l.fetching.after(err, l.Interval))
	return moved
}

func (l *Loop) takeNews() {
	ended, settled := l.watcher.take()
	found, roundEnded := l.sweeper.take()
	if l.lead == nil || l.good == nil {
		return
	}
	l.watcher.addActive(l.good.Fleet, found.Running)
	for _, key := range found.Suspects {
		l.work.keys[key] = true
	}
	l.work.noteUnused(found.Unused)
	l.work.routine = l.work.routine || roundEnded
	l.work.ended = append(l.work.ended, ended...)
	l.work.unblock = l.work.unblock || len(settled) > 0 && len(l.work.waiting) > 0
	starting := len(l.work.starting)
	for _, key := range settled {
		delete(l.work.starting, key)
	}
	if starting > 0 && len(l.work.starting) == 0 && !l.hasWork() {
		l.reportPass(nil, nil)
	}
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func (l *Loop) hasWork() bool {
	w := &l.work
	return l.good != nil && l.lead != nil && (w.commit || w.whole || w.routine || w.unblock || l.reviewed.Load() != nil || len(w.keys)+len(w.ended)+len(w.retries.due(time.Now())) > 0)
}

func (l *Loop) logFailure(ctx context.Context, message string, err error, retryIn time.Duration) {
	if err != nil && ctx.Err() == nil {
		l.Log.Error(message, "error", err, "retry", retryIn)
	}
}

// announce tells `apply` that a loop would undo it. A failure here is also one of the
// next pass, which reports it.
func (l *Loop) announce(ctx context.Context, follower string) {
	if l.lead != nil {
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = l.Target.State.Announce(bounded, l.reconciler.Owner(), follower, 3*announceInterval)
	}
}
