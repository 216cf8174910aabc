package report

import (
	"cmp"
	"strings"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/plan"
)

// Grade says whether a change may go ahead.
type Grade int

// The grades of a Review.
const (
	Passed Grade = iota
	Waiting
	Failed
)

// Verdict is a Review in a few words.
type Verdict struct {
	Grade Grade
	icon  string
	// Headline holds no untrusted text. Reason may, and is one line.
	Headline, Reason string
}

// String suits a commit status.
func (v Verdict) String() string { return strings.TrimSuffix(v.Headline+": "+v.Reason, ": ") }

// Verdict names the most serious thing about the change.
func (r Review) Verdict() Verdict {
	verdict := r.verdict()
	verdict.Reason = display.Shorten(verdict.Reason, maxLine)
	return verdict
}

func (r Review) verdict() Verdict {
	switch {
	case len(r.Conflicts) > 0:
		return Verdict{Failed, "❌", "Conflicts with its base", strings.Join(r.Conflicts, ", ")}
	case len(r.Errors) > 0:
		return Verdict{Failed, "❌", "Not valid, " + display.Count(len(r.Errors), "error"), r.placed(r.Errors[0].Position, r.Errors[0].Message)}
	case r.Plan == nil:
		return Verdict{Failed, "❌", "Cannot be planned", r.Failure}
	}
	denied, awaiting := r.violations(plan.Deny), r.violations(plan.RequireApproval)
	switch {
	case len(denied) > 0:
		return Verdict{Failed, "⛔", "Denied by policy", denied[0].Rule + ": " + denied[0].Message}
	case len(r.Plan.Problems) > 0:
		return Verdict{Failed, "❌", display.Count(len(r.Plan.Problems), "task") + " cannot be applied", r.Plan.Problems[0].Message}
	case len(awaiting) > 0 && !r.Approved:
		return Verdict{Waiting, "✋", "Needs approval", r.approvalReason(awaiting[0])}
	}
	return r.passing()
}

func (r Review) approvalReason(first plan.Violation) string {
	reason := first.Rule + ", from " + cmp.Or(strings.Join(first.Approvers, " or "), "`axsync approve`")
	for _, approval := range r.Plan.Approvals {
		if approval.ID == first.Approval {
			return reason + ": " + approval.Brief()
		}
	}
	return reason
}

func (r Review) passing() Verdict {
	changes := FromGit(r.Plan.Changes)
	gains, losses := reachLines(staying(changes))
	verdict := Verdict{Passed, "⚠️", "", plan.Summary(changes)}
	switch {
	case len(gains) > 0:
		verdict.Headline = "Agents gain reach"
	case r.RulesChange && len(r.Plan.Rules) > 0:
		verdict.Headline, verdict.Reason = "The rules change", ruleChangesText(r.Plan.Rules, strings.Clone)
	case r.RulesChange:
		verdict.Headline = "The rules change"
	case len(changes) == 0 && len(r.SettingsChanges) > 0:
		return Verdict{Passed, "⚠️", "The settings change", strings.Join(r.SettingsChanges, ", ")}
	case len(changes) == 0:
		return Verdict{Passed, "✅", "No changes", ""}
	case len(tasksWith(changes, plan.Retire, plan.Delete)) > 0:
		verdict.Headline = "Removes tasks, no new reach"
	case len(r.SettingsChanges) > 0:
		verdict.Headline = "The settings change"
	case len(losses) > 0:
		verdict.icon, verdict.Headline = "✅", "Agents only lose reach"
	default:
		verdict.icon, verdict.Headline = "✅", "No new reach"
	}
	return verdict
}
