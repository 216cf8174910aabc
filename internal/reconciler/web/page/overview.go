package page

import (
	"cmp"

	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// glance is how many rows each list of the overview has.
const glance = 6

// standing is how a commit stands, in words.
type standing struct{ Tone, Headline, Message string }

var stageStandings = map[sync.Stage]standing{
	sync.Applying: {waiting, "Applying", ""}, sync.Synced: {good, "In sync", ""}, sync.Invalid: {bad, "Not valid", ""},
	sync.Incomplete: {bad, "Not fully applied", ""}, sync.Unavailable: {bad, "Target unavailable", ""},
}

func standingOf(verdict *view.Verdict) standing {
	s := stageStandings[verdict.Stage]
	if verdict.Stage != sync.Synced {
		s.Message = verdict.Message
	}
	return s
}

// Standing is that of the fleet as a whole.
func (s *screen) Standing() standing {
	switch inForce := s.inForce(); {
	case len(s.Outages) > 0:
		return standing{bad, "axsync cannot " + s.Outages[0].Duty.Text(), ""}
	case s.Invalid != nil:
		return standing{bad, "The latest revision is not valid", s.Invalid.Message}
	case s.Trouble != nil && s.Snapshot != nil:
		return standing{quiet, "Not known", ""}
	case inForce.Tone == good && len(s.Drift) > 0:
		return standing{waiting, "Drifted", count(len(s.Drift), "object") + " changed outside Git"}
	default:
		return inForce
	}
}

// inForce is the standing of the last valid revision. With no word from this process's
// loop, as on a standby, the state store tells.
func (s *screen) inForce() standing {
	var head state.Head
	if s.Snapshot != nil {
		head = s.Snapshot.Head
	}
	switch {
	case s.Snapshot != nil && s.Snapshot.AwaitsApproval():
		return standing{waiting, "Waiting for approval", head.Approvals.Waiting()[0].Summary}
	case s.Pass != nil:
		return standingOf(s.Pass)
	case s.Commit != "" && head.FullyApplied == s.Commit && head.Applied == s.Commit:
		return standing{good, "Applied", ""}
	}
	return standing{waiting, "Not applied yet", ""}
}

type phaseCount struct {
	Phase lifecycle.Phase
	Count int
	// Start and Share are percentages of the fleet.
	Start, Share float64
}

func phaseCounts(snapshot *view.Snapshot) []phaseCount {
	var counts []phaseCount
	start := 0.0
	for _, phase := range view.Phases {
		n := snapshot.ByPhase[phase]
		if n > 0 || phase != lifecycle.PhaseTerminating {
			share := 100 * float64(n) / float64(max(1, len(snapshot.Tasks)))
			counts, start = append(counts, phaseCount{phase, n, start, share}), start+share
		}
	}
	return counts
}

func needsAttention(task *view.Task) bool {
	return task.Status.Phase == lifecycle.PhaseFailed || task.Drift != nil || len(task.Status.Conditions) > 1 || task.Record.Task.Quarantine != nil
}

func (s *screen) overview() {
	body := struct {
		Commit         string
		Phases         []phaseCount
		Attention      []*view.Task
		AttentionCount int
		Picture        picture
		Groups         []groupRow
		Pulls          []review.Open
		ReviewsPulls   bool
		Applies        []state.Apply
	}{
		Commit: cmp.Or(s.Commit, s.Snapshot.Head.Applied), Phases: phaseCounts(s.Snapshot),
		Picture: draw(s.Snapshot.Groups, 4, 8), Groups: rowsOf(firstOf(s.Snapshot.Groups, 4)),
		Applies: firstOf(s.Snapshot.Applies, glance),
	}
	for _, task := range s.Snapshot.Tasks {
		if needsAttention(task) {
			if body.AttentionCount++; len(body.Attention) < glance {
				body.Attention = append(body.Attention, task)
			}
		}
	}
	if body.ReviewsPulls = s.config.Pulls != nil; body.ReviewsPulls {
		body.Pulls = s.config.Pulls()
	}
	s.Title, s.Body = "Overview", body
}
