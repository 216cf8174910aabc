package driver

import (
	"slices"

	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/substrate/extras"
)

const limitsCondition = "LimitsEnforced"

func (c *confined) Amend(status *launch.Status) {
	tokens, spent := c.link.Run().Standing()
	// The budget may have been raised since. A run that has ended keeps the reason of its last refusal.
	if spent != "" && !status.IsFinal() {
		spent = c.link.Run().StillSpent(c.link.Meter())
	}
	addSpending(status, tokens, spent)
	status.Conditions = withoutCondition(status.Conditions, limitsCondition)
	if reason := c.Unenforced(); reason != "" {
		status.Conditions = append(status.Conditions, launch.Condition{Type: limitsCondition, Status: "False", Reason: "NoCgroup", Message: reason})
	}
}

// addSpending prefers the gateway's count to the runner's, which the task can change.
func addSpending(status *launch.Status, tokens *extras.Tokens, spent ledger.Spent) {
	if tokens.Total() > 0 {
		status.Usage = tokens.AsUsage()
	}
	status.Conditions = withoutCondition(status.Conditions, launch.WithinBudget)
	if spent != "" {
		// It goes first, since only so many conditions are recorded.
		status.Conditions = slices.Insert(status.Conditions, 0,
			launch.Condition{Type: launch.WithinBudget, Status: "False", Reason: launch.BudgetSpent, Message: string(spent)})
	}
}

func withoutCondition(conditions []launch.Condition, kind string) []launch.Condition {
	return slices.DeleteFunc(conditions, func(c launch.Condition) bool { return c.Type == kind })
}
