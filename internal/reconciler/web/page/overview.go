package page

import (
	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/state"
)

// glance is how many rows each list of the overview has.
const glance = 6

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

func (s *screen) overview() {
	const drawnGroups, drawnHosts = 4, 8
	reach := allOf(s.Snapshot.Groups)
	body := struct {
		Phases       []phaseCount
		Attention    []*view.Task
		Approvals    capped[state.Approval]
		Picture      picture
		Groups       []groupRow
		ReviewsPulls bool
		Pulls        paged[review.Open]
		// Listed is false until this replica has listed the pull requests.
		Listed  bool
		History history
	}{
		Phases: phaseCounts(s.Snapshot), Attention: firstOf(s.Snapshot.Attention, glance),
		Approvals: capAt(s.Snapshot.Head.Approvals.Waiting(), pageSize),
		Picture:   draw(reach, drawnGroups, drawnHosts), Groups: rowsOf(firstOf(reach, drawnGroups), nil),
		ReviewsPulls: s.config.Pulls != nil, History: s.recent(view.Search{}, glance),
	}
	if body.ReviewsPulls {
		pulls := s.config.Pulls()
		body.Pulls, body.Listed = pageOf(pulls, s.Query), pulls != nil
	}
	s.Title, s.Body = "Overview", body
}
