// Package view keeps a picture of a loop's fleet for the web page and the metrics. It only
// reads, and only when asked; however often it is asked, the target sees a bounded load.
package view

import (
	"context"
	"errors"
	stdsync "sync"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
	"github.com/axsync/axsync/traffic"
)

// ErrUnnamed means that the loop has read no revision that names the fleet.
var ErrUnnamed = errors.New("no valid revision has been read yet; see axsync's log")

// View is told what a loop learns, and reads the rest from the loop's target.
type View struct {
	target   sync.Target
	identify func(manifest.Settings) (plan.Identity, error)

	// Only fleet is read for the metrics. The rest waits for a viewer.
	fleet    cached[*Snapshot]
	orders   cached[*state.Orders]
	traffic  cached[*traffic.Log]
	usage    cached[*Usage]
	details  *keyed[manifest.Key, *Detail]
	activity *keyed[manifest.Key, *Activity]
	outputs  *keyed[runKey, *Output]
	searches *keyed[Search, *Found]
	// scanning lets one search at a time go through the whole history.
	scanning stdsync.Mutex

	mutex stdsync.Mutex
	news  News
	// follows says that the next revision's Changed leads from wanted.
	follows bool
	wanted  map[manifest.Key]Wanted
}

// News is what the loop has said. A standby replica hears little but the revisions.
type News struct {
	plan.Identity
	// Commit and Subject are those of the last valid revision; Root is the fleet's place in it.
	Commit, Subject, Root string
	// Pass is the last report on that revision, and Invalid the one on a later, rejected one.
	Pass, Invalid *Verdict
	Drift         []*plan.Change
	// Done and Total count the tasks of the apply under way.
	Done, Total int
	// Outages are what this replica cannot do.
	Outages []sync.Outage
	// Standby says that another replica leads.
	Standby bool
}

// Verdict is how far a commit has come.
type Verdict struct {
	Commit, Message string
	Stage           sync.Stage
	// These are as in a sync.Report.
	Deferred, Frozen bool
	Errors           []manifest.Diagnostic
}

// Wanted is a task as Git has it. Its line number is that of Commit.
type Wanted struct {
	*manifest.Task
	Commit string
}

// New returns a View that knows nothing until the loop calls Loaded or Report.
func New(target sync.Target, identify func(manifest.Settings) (plan.Identity, error)) *View {
	return &View{
		target: target, identify: identify, details: newKeyed[manifest.Key, *Detail](), activity: newKeyed[manifest.Key, *Activity](),
		outputs: newKeyed[runKey, *Output](), searches: newKeyed[Search, *Found](),
	}
}

// Loaded takes in a valid revision, at a cost that follows what it changes.
func (v *View) Loaded(loaded *sync.Loaded) {
	identity, _ := v.identify(loaded.Fleet.Settings) // The loop has accepted the name.
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.news.Identity, v.news.Commit, v.news.Subject, v.news.Root = identity, loaded.Commit, loaded.Subject, loaded.Root
	v.news.Pass, v.news.Invalid = nil, nil
	// A standby is not told of a rejected revision, whose changes it would miss. Changed also
	// leaves out a task that moved within its file, and outside Git no commit keeps its old line true.
	if !v.follows || loaded.Whole || v.news.Standby || loaded.Commit == "" {
		v.follows, v.wanted = true, make(map[manifest.Key]Wanted, loaded.Fleet.Tasks.Len())
		for key, task := range loaded.Fleet.Tasks.All() {
			v.wanted[key] = Wanted{task, loaded.Commit}
		}
		return
	}
	for _, key := range loaded.Changed {
		if task := loaded.Fleet.Tasks.Get(key); task != nil {
			v.wanted[key] = Wanted{task, loaded.Commit}
		} else {
			delete(v.wanted, key)
		}
	}
}

// Report takes in a verdict of the loop.
func (v *View) Report(report sync.Report) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	verdict := &Verdict{report.Commit, report.Message, report.Stage, report.Deferred, report.Frozen, report.Errors}
	v.news.Identity = report.Identity
	switch {
	case report.Stage == sync.Invalid:
		// A rejected revision may have been valid, and the next one's changes start from there.
		v.news.Invalid, v.follows = verdict, false
	case report.Commit == v.news.Commit || v.wanted == nil:
		v.news.Pass = verdict
	}
	if report.Result != nil {
		v.news.Done, v.news.Total = 0, 0
		if report.Stage != sync.Unavailable {
			v.news.Drift = report.Drift
		}
	}
}

// Leading takes in a change of this replica's role, which outdates what its loop has found.
func (v *View) Leading(leading bool) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.news.Standby, v.news.Pass, v.news.Invalid, v.news.Drift, v.news.Total = !leading, nil, nil, nil, 0
}

// Outages takes in all that the loop cannot do.
func (v *View) Outages(current []sync.Outage) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.news.Outages = current
}

// Progress takes in how far an apply has come.
func (v *View) Progress(done, total int) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	v.news.Done, v.news.Total = done, total
}

// News costs no I/O, so it is there when the target is not.
func (v *View) News() News {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return v.news
}

// Fleet returns a snapshot that is about maxAge old at most. If the target cannot be read,
// it returns the error with the last snapshot, which may be nil.
func (v *View) Fleet(maxAge time.Duration) (*Snapshot, error) {
	if v.News().Fleet == "" {
		return nil, ErrUnnamed
	}
	return v.fleet.get(maxAge, v.read)
}

// Orders are the blocks, the quarantined Gateways and the rollback that stand. They may be nil with an error.
func (v *View) Orders(s *Snapshot, maxAge time.Duration) (*state.Orders, error) {
	return v.orders.get(maxAge, func(ctx context.Context) (*state.Orders, error) {
		return v.reconciler().Orders(ctx, s.atespaces)
	})
}

// reconciler is only read through.
func (v *View) reconciler() *sync.Reconciler {
	return &sync.Reconciler{Target: v.target, Identity: v.News().Identity}
}
