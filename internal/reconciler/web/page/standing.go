package page

import (
	"cmp"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// standing is how a commit stands. Where the loop has a Message, it is that of the commit's status.
type standing struct{ Tone, Headline, Message string }

var stageStandings = map[sync.Stage]standing{
	sync.Applying: {waiting, "Applying", ""}, sync.Synced: {good, "In sync", ""}, sync.Invalid: {bad, "Not valid", ""},
	sync.Incomplete: {bad, "Not fully applied", ""}, sync.Unavailable: {bad, "Target unavailable", ""},
}

func standingOf(verdict *view.Verdict) standing {
	s := stageStandings[verdict.Stage]
	if verdict.Stage != sync.Synced && len(verdict.Errors) == 0 {
		s.Message = verdict.Message
	}
	if verdict.Deferred {
		s.Headline = "Deferred"
	}
	return s
}

// Standing is that of the fleet as a whole. It is green only if nothing at all is known to be amiss.
func (s *screen) Standing() standing {
	switch {
	case len(s.Outages) > 0:
		return standing{bad, "axsync cannot " + s.Outages[0].Duty.Text(), ""}
	case s.Invalid != nil:
		return standing{bad, "The latest revision is not valid", standingOf(s.Invalid).Message}
	case s.Trouble != nil:
		return standing{quiet, "Not known", ""}
	}
	latest := s.latest()
	failures, orders := s.Snapshot.ByPhase[lifecycle.PhaseFailed], len(s.Orders.Lines())
	switch {
	case latest.Tone != good:
		return latest
	case len(s.Drift) > 0:
		return standing{waiting, "Drifted", count(len(s.Drift), "object") + " changed outside Git"}
	case failures > 0:
		return standing{waiting, "In sync, " + count(failures, "task") + " failed", ""}
	case orders > 0:
		return standing{waiting, "In sync, under " + count(orders, "order"), ""}
	}
	return latest
}

// latest is the standing of the last valid revision. With no word from this process's loop,
// as on a standby, the state store tells.
func (s *screen) latest() standing {
	head, pass := s.Snapshot.Head, cmp.Or(s.Pass, &view.Verdict{})
	switch {
	case stageStandings[pass.Stage].Tone == bad:
		return standingOf(pass)
	case s.Orders.Rollback.Commit != "":
		return standing{waiting, "Rolled back", ""}
	case head.Freeze != state.Freeze{}:
		return standing{waiting, "Frozen", ""}
	case pass.Frozen:
		return standing{waiting, "Frozen", pass.Message}
	case s.Snapshot.AwaitsApproval():
		return standing{waiting, "Waiting for approval", ""}
	case s.Pass != nil:
		return standingOf(pass)
	case s.Standby && s.Commit != "" && head.FullyApplied == s.Commit && head.Applied == s.Commit:
		// It would not hear of a later commit that is not valid.
		return standing{quiet, "Standing by", "The leader has applied " + display.ShortCommit(s.Commit) + "."}
	case s.Standby:
		return standing{quiet, "Standing by", "The leader is not known to have applied all of the last valid revision."}
	}
	return standing{waiting, "Not applied yet", ""}
}
