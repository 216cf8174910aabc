package sync

import (
	"context"
	"errors"
	stdsync "sync"
	"time"

	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// electionInterval is how often a standby asks for the lead. With the lease's 6 s, it takes
// over from a dead leader within 7 s.
const electionInterval = 500 * time.Millisecond

// errNotLeading ends a pass of a replica that was paused while another took over.
var errNotLeading = errors.New("another replica leads now")

// lead is the right to apply commits and to report. Its lease is apart from the fleet's own,
// which is held only for a pass so that commands get their turn. The applier takes and
// resigns it; any goroutine may ask about it and report.
type lead struct {
	loop *Loop

	mutex    stdsync.Mutex
	identity plan.Identity
	// lease is nil unless this replica leads.
	lease state.Lease
	// rejected is the last rejection that was reported under the lease.
	rejected *Report
}

func leadOf(identity plan.Identity) state.Owner { return identity.Owner() + "#lead" }

func (l *lead) check() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.lease == nil || l.lease.Check() != nil {
		return errNotLeading
	}
	return nil
}

// take returns a *state.HeldError on a standby.
func (l *lead) take(ctx context.Context, identity plan.Identity) error {
	lease, err := l.loop.Target.State.Acquire(ctx, leadOf(identity), l.loop.Holder)
	if err != nil {
		return err
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.identity, l.lease, l.rejected = identity, lease, nil
	l.loop.tellRole(true)
	return nil
}

func (l *lead) resign(ctx context.Context) {
	l.mutex.Lock()
	lease := l.lease
	l.lease = nil
	l.mutex.Unlock()
	if lease != nil {
		l.loop.tellRole(false)
		_ = lease.Release(ctx) // A lease that cannot be released expires.
	}
}

// report tells the loop's listener, one report at a time, and only while this replica leads.
func (l *lead) report(report Report) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.send(report)
}

func (l *lead) reportRejected(current *snapshot) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if current.Rejected != nil && current.Rejected != l.rejected && l.send(*current.Rejected) {
		l.rejected = current.Rejected
	}
}

func (l *lead) send(report Report) bool {
	if l.loop.Report == nil || l.lease == nil || l.lease.Check() != nil {
		return false
	}
	report.Identity, report.Leads = l.identity, l.lease.Check
	l.loop.Report(report)
	return true
}
