package apply

import (
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

const (
	maxHistoryChanges = 100
	maxHistoryTargets = 20
)

func historyEntry(p *plan.Plan, result *Result, options Options) *state.Apply {
	failed := result.Failed()
	entry := &state.Apply{
		Time: time.Now().UTC(), Seconds: result.Elapsed.Seconds(),
		Commit: p.Commit, Subject: options.Subject, By: options.By,
		Summary: plan.PastSummary(result.Done()), Failed: len(failed),
	}
	if p.FromEvents {
		entry.Summary = fmt.Sprintf("%s of %d", p.Command, len(result.Outcomes))
		if len(result.Outcomes) == 1 {
			entry.Summary = p.Command + " " + result.Outcomes[0].Name
		}
	}
	done := slices.DeleteFunc(slices.Clone(result.Outcomes), func(outcome Outcome) bool { return outcome.Err != nil })
	listed := append(failed, done...) //nolint:gocritic // failed is not used again
	entry.Omitted = max(0, len(listed)-maxHistoryChanges)
	for _, outcome := range listed[:len(listed)-entry.Omitted] {
		change := outcome.Change
		applied := state.AppliedChange{
			Key: change.Key, Action: string(change.Action), Cause: string(change.Cause),
			Granted: shortened(change.Egress.Added), Revoked: shortened(change.Egress.Removed),
			Weakened: shortened(change.Egress.Weakened), Strengthened: shortened(change.Egress.Strengthened),
		}
		if p.FromEvents {
			applied.Action = p.Command
		}
		if outcome.Err != nil {
			applied.Error = outcome.Err.Error()
		}
		entry.Changes = append(entry.Changes, applied)
	}
	return entry
}

func shortened(targets []string) []string {
	if len(targets) <= maxHistoryTargets {
		return targets
	}
	return append(slices.Clone(targets[:maxHistoryTargets]), "…")
}
