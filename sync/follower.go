package sync

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	stdsync "sync"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

const (
	// headTimeout bounds the follower's only use of the state store, which is to learn who must sign.
	headTimeout = 500 * time.Millisecond
	// refreshTimeout is how long another worker waits for a fetch.
	refreshTimeout = 2 * time.Second
)

// follower reads the source, and publishes each revision as a snapshot. Nothing waits for it.
type follower struct {
	loop *Loop
	// readers are woken by each snapshot.
	readers []chan struct{}
	wake    chan struct{}
	latest  atomic.Pointer[snapshot]

	mutex stdsync.Mutex
	// fetched is when the last fetch that worked began, and tried when the last of all did.
	fetched, tried time.Time
	// ended is closed and replaced after each fetch.
	ended chan struct{}

	// head is nil until the state store has answered. Tip is then judged again.
	head *state.Head
	tip  *tip
}

// tip is the source's latest revision. Loaded is nil if err says that it holds no fleet.
type tip struct {
	commit string
	loaded *Loaded
	err    error
}

func (f *follower) run(ctx context.Context) {
	var fetching schedule
	for ctx.Err() == nil {
		began := time.Now()
		err := f.fetch(ctx)
		f.loop.outages.note(ctx, ReadSource, began, err)
		f.finished(began, err)
		delay := fetching.after(err, f.loop.Interval, maxOutageDelay)
		if f.tip != nil && f.head == nil {
			delay = min(delay, firstDelay)
		}
		select {
		case <-ctx.Done():
		case <-f.loop.Source.Hints():
		case <-f.wake:
		case <-time.After(delay):
		}
	}
}

func (f *follower) finished(began time.Time, err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.tried = began
	if err == nil {
		f.fetched = began
	}
	close(f.ended)
	f.ended = make(chan struct{})
}

// await returns once a fetch that began after a time has ended, and reports whether one has worked.
func (f *follower) await(ctx context.Context, since time.Time) (hasFetched bool) {
	for {
		f.mutex.Lock()
		hasFetched, hasTried, ended := f.fetched.After(since), f.tried.After(since), f.ended
		f.mutex.Unlock()
		if hasTried {
			return hasFetched
		}
		select {
		case <-ended:
		case <-ctx.Done():
			return false
		}
	}
}

// refresh is await with a fetch asked for, and a short wait.
func (f *follower) refresh(ctx context.Context, since time.Time) (hasFetched bool) {
	f.mutex.Lock()
	hasFetched = f.fetched.After(since)
	f.mutex.Unlock()
	if hasFetched {
		return true
	}
	asked := time.Now()
	parallel.Wake(f.wake)
	bounded, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	return f.await(bounded, asked)
}

func (f *follower) fetch(ctx context.Context) error {
	polling, span := tracer.Start(ctx, "fetch")
	revision, moved, err := f.loop.Source.Poll(polling)
	endSpan(span, err)
	read := time.Now()
	switch {
	case err == nil && moved:
		f.tip = &tip{commit: revision.Commit}
		f.tip.loaded, f.tip.err = f.loop.Desired.Load(revision)
		if f.tip.loaded != nil {
			f.loop.logDiagnostics(f.tip.loaded)
		}
		f.publish(f.judge(ctx, read))
	case f.tip != nil && f.head == nil && f.readHead(ctx, f.latest.Load().Identity):
		f.publish(f.judge(ctx, read))
	}
	return err
}

// judge makes the snapshot of the tip. One that is not valid still says what it takes away,
// unless it lacks a signature.
func (f *follower) judge(ctx context.Context, read time.Time) *snapshot {
	last, loaded := f.latest.Load(), f.tip.loaded
	next := &snapshot{Identity: last.Identity, Good: last.Good, Readable: last.Readable, Part: last.Part, Read: read}
	cause := f.tip.err
	if loaded != nil {
		cause = errors.Join(invalid(loaded.Errors), f.identify(next, loaded))
	}
	if loaded != nil && next.Fleet != "" {
		if err := f.checkOrigin(ctx, next, loaded); err != nil {
			cause = cmp.Or(cause, err)
		} else {
			next.Readable, next.Part = loaded.Readable, loaded.Below
		}
	}
	switch {
	case cause != nil:
		verdict := "invalid revision: only its revocations are applied"
		if loaded == nil || next.Readable != loaded.Readable {
			verdict = "invalid revision: nothing of it is applied"
		}
		f.loop.Log.Error(verdict, "commit", display.ShortCommit(f.tip.commit), "error", cause)
		next.Rejected = &Report{Commit: f.tip.commit, Stage: Invalid, Message: cause.Error()}
		if loaded != nil {
			next.Rejected.Errors = loaded.Errors
		}
		if last.Readable != nil && next.Readable != last.Readable {
			next.Changed, next.Whole = changedReach(last.Readable, next.Readable), loaded.Whole
		}
	case f.head != nil:
		next.Good, next.Changed = loaded, loaded.Changed
		next.Whole = last.Good == nil || last.Rejected != nil || loaded.Whole || last.Good.Fleet.Settings != loaded.Fleet.Settings
	default:
		next.Whole = true
	}
	return next
}

// identify learns the fleet's name, even from a revision whose manifests are broken.
// A commit cannot change it: that would orphan these tasks or take over another fleet's.
func (f *follower) identify(next *snapshot, loaded *Loaded) error {
	settings, isNamed := loaded.Settings()
	if !isNamed {
		return nil
	}
	identity, err := f.loop.Identify(settings)
	switch {
	case err != nil:
		return err
	case next.Fleet == "":
		next.Identity = identity
	case identity != next.Identity:
		return fmt.Errorf("the fleet's name changed from %s to %s; its tasks would have no owner", next.Fleet, identity.Fleet)
	}
	return nil
}

// checkOrigin refuses another project's revision, and one that lacks a signature. It goes by
// the head as it was last read, and by the last good revision's policy.
// So a store that hangs delays no revocation.
func (f *follower) checkOrigin(ctx context.Context, next *snapshot, loaded *Loaded) error {
	var repository *source.Repository
	if f.loop.followsGit() {
		repository = f.loop.Repository()
	}
	var inForce *manifest.Policy
	if next.Good != nil {
		inForce = next.Good.Fleet.Settings.Policy
	}
	check := func() error {
		head := *cmp.Or(f.head, &state.Head{})
		settings, _ := loaded.Settings()
		return cmp.Or(f.loop.Project.check(next.Owner(), head, settings), f.loop.Target.checkSignature(loaded, repository, head, inForce))
	}
	if f.head == nil {
		f.readHead(ctx, next.Identity)
		return check()
	}
	// The keys may have changed since.
	err := check()
	if err != nil && f.readHead(ctx, next.Identity) {
		return check()
	}
	return err
}

func (f *follower) readHead(ctx context.Context, identity plan.Identity) bool {
	if identity.Fleet == "" {
		return false
	}
	timeout := headTimeout
	if f.latest.Load().Readable != nil && f.head == nil {
		timeout = recordsTimeout // The revocations are on their way, and the store may only be slow.
	}
	bounded, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	head, err := f.loop.Target.State.Head(bounded, identity.Owner())
	if err == nil {
		f.head = &head
	}
	return err == nil
}

func (f *follower) publish(next *snapshot) {
	last := f.latest.Load()
	if next.Good != last.Good {
		if last.Good == nil && next.Good.IsNarrowed() {
			f.loop.Log.Warn("the path is only a part of its fleet, so tasks that leave it are not removed", "root", next.Good.Root, "part", next.Good.Below)
		}
		f.loop.tellLoaded(next.Good)
	}
	f.latest.Store(next)
	last.next.Store(next)
	for _, reader := range f.readers {
		parallel.Wake(reader)
	}
	f.loop.lead.reportRejected(next)
}
