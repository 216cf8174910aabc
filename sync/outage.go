package sync

import (
	"context"
	stdsync "sync"
	"time"

	"github.com/axsync/axsync/plan"
)

// Duty is something that a loop must be able to do.
type Duty string

// The duties.
const (
	ReadSource Duty = "read_source"
	WriteState Duty = "write_state"
	Revoke     Duty = "revoke"
	Apply      Duty = "apply"
	Sweep      Duty = "sweep"
)

// Duties lists every duty.
var Duties = []Duty{ReadSource, WriteState, Revoke, Apply, Sweep}

var dutyTexts = map[Duty]string{
	ReadSource: "read the source", WriteState: "write the state", Revoke: "revoke", Apply: "apply", Sweep: "look for drift",
}

// Text completes "axsync cannot".
func (d Duty) Text() string { return dutyTexts[d] }

// Outage is a duty that a loop cannot do.
type Outage struct {
	// Identity is zero until a revision has named the fleet.
	plan.Identity
	Duty  Duty
	Since time.Time
	Cause string
}

func (o Outage) String() string {
	return "cannot " + o.Duty.Text() + " since " + o.Since.UTC().Format(time.RFC3339) + ": " + o.Cause
}

const (
	// A failure is an outage once it has come twice in a row, or has lasted for outageAfter.
	outageAfter = 5 * time.Second
	// outageLogInterval keeps a lasting outage from filling the log.
	outageLogInterval = time.Minute
)

// outages is what the workers of a loop cannot do. Any goroutine may use it.
type outages struct {
	loop    *Loop
	mutex   stdsync.Mutex
	failing map[Duty]*failure
}

type failure struct {
	Outage
	isOutage bool
	logged   time.Time
}

// note takes in how an attempt that began at a time has ended.
func (o *outages) note(ctx context.Context, duty Duty, began time.Time, err error) {
	if ctx.Err() != nil {
		return
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	known := o.failing[duty]
	if err == nil {
		if known != nil {
			delete(o.failing, duty)
			o.loop.Log.Info("can "+duty.Text()+" again", "after", time.Since(known.Since).Round(time.Second))
			o.tell()
		}
		return
	}
	next := &failure{Outage: Outage{o.loop.follower.latest.Load().Identity, duty, began, err.Error()}, isOutage: known != nil || time.Since(began) >= outageAfter, logged: time.Now()}
	if known != nil {
		next.Since = known.Since
	}
	if known != nil && known.Cause == next.Cause && time.Since(known.logged) < outageLogInterval {
		next.logged = known.logged
	} else {
		o.loop.Log.Error("cannot "+duty.Text(), "since", next.Since.Format(time.RFC3339), "error", err)
	}
	o.failing[duty] = next
	o.tell()
}

func (o *outages) tell() {
	var current []Outage
	for _, duty := range Duties {
		if known := o.failing[duty]; known != nil && known.isOutage {
			current = append(current, known.Outage)
		}
	}
	if o.loop.Outages != nil {
		o.loop.Outages(current)
	}
}
