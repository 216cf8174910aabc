package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// Approval writes all that an approval covers.
func (t *Terminal) Approval(approval state.Approval) {
	heading := "Change " + approval.ID + " needs an approval:"
	if approval.By != "" {
		heading = "Change " + approval.ID + " was approved by " + Plain(approval.By) + ":"
	}
	t.line("%s %s", t.yellow.Render(heading), Plain(approval.Summary))
	for _, edit := range editsOf(egress.Change{Added: approval.Hosts}) {
		t.edit("  ", edit, 0, "")
	}
	for _, credential := range approval.Credentials {
		t.line("  %s", t.green.Render("+ the credential "+Plain(credential)))
	}
	for _, edit := range approval.Edits {
		t.line("  ~ %s", Plain(edit))
	}
	if approval.TaskCount > 0 {
		t.line("  for %s", tasksOf(approval, len(approval.Tasks), Plain))
	}
	if approval.By == "" {
		t.line("  To approve exactly this change: %s", Plain(Command(t.Flags, "approve", approval.ID)))
	}
	if approvers := ApproversText(approval.Approvers, Plain); approvers != "" && approval.By == "" {
		t.line("  A review of its pull request counts too, by %s", approvers)
	}
	t.line("")
}

func tasksOf(approval state.Approval, limit int, show func(string) string) string {
	named := approval.Tasks[:min(len(approval.Tasks), limit)]
	text := display.Count(approval.TaskCount, "task") + ": " + firstOf(named, limit, ", ", show)
	if more := approval.TaskCount - len(named); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// ApproversText is empty if a rule names nobody, so that no review can meet it.
func ApproversText(lists [][]string, show func(string) string) string {
	if slices.ContainsFunc(lists, func(list []string) bool { return len(list) == 0 }) {
		return ""
	}
	return firstOf(lists, maxPoints, ", and ", func(list []string) string {
		if list[0] == plan.AnyReviewer {
			return "anyone but its author"
		}
		return firstOf(list, maxPoints, " or ", show)
	})
}

// approvalPoint is an approval in one line of a comment.
func approvalPoint(approval *plan.Approval) string {
	grants := slices.Concat(approval.Hosts, approval.Credentials)
	text := firstOf(slices.Concat(grants, approval.Edits), maxPoints, ", ", Code)
	if approval.TaskCount > 0 {
		text += " for " + tasksOf(approval.Approval, 1, Code)
	}
	return text + " (by " + cmp.Or(ApproversText(approval.Approvers, Code), "`axsync approve` after the merge") + ")"
}

func (t *Terminal) ruleChanges(changes []plan.RuleChange) {
	if len(changes) == 0 {
		return
	}
	t.line("%s", t.bold.Render("Rules"))
	for _, change := range changes {
		note := ""
		if change.Loosens {
			note = "  " + t.alarm.Render("[looser]")
		}
		t.line("  ~ %s%s", Plain(change.String()), note)
	}
	t.line("")
}

// ruleChangesText puts first those that loosen.
func ruleChangesText(changes []plan.RuleChange, show func(string) string) string {
	var looser, others []string
	for _, change := range changes {
		if change.Loosens {
			looser = append(looser, show(change.String())+" (looser)")
		} else {
			others = append(others, show(change.String()))
		}
	}
	return firstOf(append(looser, others...), maxPoints, ", ", strings.Clone)
}
