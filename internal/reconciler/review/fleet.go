package review

import (
	"maps"
	"slices"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

// maxLandings bounds the outcomes that wait while GitHub is away.
const maxLandings = 100

// fleetState is what the loop has said so far.
type fleetState struct {
	plan.Identity
	// good is the commit in force, and invalid the last one that was rejected.
	good, invalid string
	// passed is the last commit whose pass has ended.
	passed   string
	landings []*landing
	// closings counts the pull requests that were seen to close.
	closings int

	drift []*plan.Change
	// driftAt is the commit that drift is known for, and healedAt the last at which some was healed.
	driftAt, healedAt string
}

// landing is the arrival of one or more commits on the branch.
type landing struct {
	Outcome
	// since is the good commit before it.
	since string
	tried map[manifest.Key]bool
	// waiting are its own objects whose change is deferred.
	waiting map[manifest.Key]bool
	// complete says that later changes, such as the end of a retirement, are not its own.
	complete bool
	// version grows with each change of Outcome.
	version int
}

func (t *leadership) report(r sync.Report) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	f := &t.fleet
	before := [...]string{f.passed, f.invalid}
	f.Identity = r.Identity
	publisher := Publisher{t.config.Client, r.Identity}
	for _, l := range f.landingsOf(r) {
		l.note(r)
		t.postOutcome(publisher.SyncStatus(l.Outcome))
	}
	if r.Result != nil && r.Stage != sync.Unavailable {
		f.drift, f.driftAt = r.Drift, r.Commit
		if slices.ContainsFunc(r.Result.Done(), func(change *plan.Change) bool { return change.Cause == plan.Drift }) {
			f.healedAt = r.Commit
		}
	}
	if r.Stage != sync.Invalid && (r.Result != nil || r.Stage != sync.Applying) {
		f.passed = r.Commit
	}
	parallel.Wake(t.wakeResults)
	if before != [...]string{f.passed, f.invalid} {
		parallel.Wake(t.wakePulls)
	}
}

// landingsOf returns the landing of the report's commit, and the earlier ones that it settles.
func (f *fleetState) landingsOf(r sync.Report) (concerned []*landing) {
	if !slices.ContainsFunc(f.landings, func(l *landing) bool { return l.Commit == r.Commit }) {
		f.landings = append(f.landings, &landing{Outcome: Outcome{Commit: r.Commit}, since: f.good, tried: map[manifest.Key]bool{}})
		f.landings = slices.Delete(f.landings, 0, max(0, len(f.landings)-maxLandings))
	}
	if r.Stage == sync.Invalid {
		f.invalid = r.Commit
	} else {
		f.good = r.Commit
	}
	for _, l := range f.landings {
		if l.Commit == r.Commit || l.isOpen() && r.Stage != sync.Invalid {
			concerned = append(concerned, l)
		}
	}
	return concerned
}

// isOpen reports whether the landing still waits, and would for ever once the loop has moved on.
func (l *landing) isOpen() bool {
	return !l.Dropped && (l.Stage == sync.Applying || l.Stage == sync.Unavailable)
}

func (l *landing) note(r sync.Report) {
	count, own := len(l.Changes), l.Commit == r.Commit
	wasDone := l.OthersWait
	l.noteWaiting(r, own)
	if l.Dropped {
		l.Stage, l.Deferred, l.Message = sync.Synced, false, "never applied: "+display.ShortCommit(r.Commit)+" took it back"
		l.version++
		return
	}
	if r.Result != nil && !l.complete && !wasDone && (own || l.Deferred || l.Stage == sync.Unavailable) {
		for _, outcome := range r.Result.Outcomes {
			if outcome.Change.Cause == plan.Git && !l.tried[outcome.Key] {
				l.tried[outcome.Key], l.Changes = true, append(l.Changes, outcome.Change)
			}
		}
		l.Shared = l.Shared || !own
	}
	if l.version == 0 || count != len(l.Changes) || l.Stage != r.Stage || l.Message != r.Message || wasDone != l.OthersWait {
		l.version++
	}
	l.Deferred = r.Deferred
	l.Stage, l.Message, l.complete = r.Stage, r.Message, l.complete || r.Stage == sync.Synced
}

// noteWaiting follows the landing's own deferred changes until they are applied or taken back.
func (l *landing) noteWaiting(r sync.Report, own bool) {
	if r.Result == nil {
		return
	}
	waits := map[manifest.Key]bool{}
	for _, key := range r.Waiting {
		waits[key] = true
	}
	if own && l.waiting == nil {
		l.waiting = map[manifest.Key]bool{}
		for _, key := range r.Changed {
			if waits[key] {
				l.waiting[key] = true
			}
		}
	}
	for _, outcome := range r.Result.Outcomes {
		if !waits[outcome.Key] {
			delete(l.waiting, outcome.Key)
		}
	}
	// What neither waits nor was applied is no longer wanted.
	unapplied := len(l.waiting)
	maps.DeleteFunc(l.waiting, func(key manifest.Key, _ bool) bool { return !waits[key] })
	l.Dropped = !own && unapplied > 0 && len(l.waiting) == 0
	l.OthersWait = r.Deferred && len(waits) > 0 && len(l.waiting) == 0 && !r.RulesWait
}

// current returns a copy of the state, without its landings.
func (t *leadership) current() fleetState {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	f := t.fleet
	f.landings = nil
	return f
}
