package plan

import (
	"fmt"

	"github.com/axsync/axsync/lifecycle/hold"
)

const (
	// PruneRule names the guard against removing too much.
	PruneRule = "prune-guard"
	// PruneTrailer lifts that guard, when a commit message has it with the value true.
	PruneTrailer = "Axsync-Allow-Prune"

	maxRemovals = 10
)

// guardRemovals catches the wrong directory, the wrong environment and the bad merge.
func (b *builder) guardRemovals() {
	removals, staying := 0, b.Elsewhere
	for _, step := range b.plan.Steps {
		if step.Removal {
			removals++
		}
	}
	for _, task := range b.Tasks {
		if task.Desired != nil && task.Actor != nil && !task.Baseline.Holds.Has(hold.Retired) {
			staying++
		}
	}
	if b.AllowPrune || removals == 0 || removals <= maxRemovals && staying > 0 && !b.Emptied {
		return
	}
	what := fmt.Sprintf("%d tasks at once, which is more than %d", removals, maxRemovals)
	b.plan.Emptied = staying == 0 || b.Emptied
	if b.plan.Emptied {
		what = "every task of the fleet"
	}
	b.plan.Violations = append(b.plan.Violations, Violation{
		Rule: PruneRule, Severity: Deny,
		Message: fmt.Sprintf("this removes %s; if that is meant, use --allow-prune or the commit trailer %q", what, PruneTrailer+": true"),
	})
}
