package report

import (
	"cmp"
	"fmt"
	"time"

	"github.com/charmbracelet/lipgloss"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// Plan writes a plan: egress first, then tasks, with drift apart.
func (t *Terminal) Plan(p *plan.Plan) {
	t.changes("Plan for ", p)
	t.Verdict(verdictOf(p))
}

// Drift writes a plan as the answer to "what differs, and which side moved?".
func (t *Terminal) Drift(p *plan.Plan) {
	t.changes("Differences of ", p)
	drifted := len(Drifted(p.Changes))
	verdict := fmt.Sprintf("%s changed outside Git; %s from Git not applied yet.",
		display.Count(drifted, "task"), display.Count(len(p.Changes)-drifted, "change"))
	if len(p.Changes) == 0 {
		verdict = "No drift: " + display.Count(p.Unchanged, "task") + " in sync."
	}
	t.Verdict(verdict)
}

func (t *Terminal) changes(heading string, p *plan.Plan) {
	t.line("%s\n", t.bold.Render(heading+titleOf(p)))
	v := viewOf(p)
	if len(v.reach) > 0 {
		t.line("%s", t.bold.Render("Egress"))
		for _, group := range v.reach {
			t.reach(group)
		}
		t.line("")
	}
	t.ruleChanges(p.Rules)
	t.groups("Tasks", v.tasks)
	t.groups("Gateways, Workspaces and Models", v.shared)
	t.groups("Drift: changed outside Git, and put back by an apply", v.drift)
	for _, problem := range p.Problems {
		t.line("%s %s (%s): %s\n", t.red.Render("Cannot be applied:"), problem.Key, placeOf(problem.Position), Plain(problem.Message))
	}
	t.Violations(p.Violations)
	for _, approval := range p.Approvals {
		t.Approval(approval.Approval)
	}
	if len(p.Unapproved()) > 0 {
		t.line("%s\n", t.faint.Render("A change can be approved once an apply or the loop has deferred it. A plan alone records nothing."))
	}
	for _, note := range notesOf(p) {
		t.line("%s\n", t.faint.Render(Plain(WithFlags(note, t.Flags))))
	}
}

// Violations writes what rules have found. Like findings read as one.
func (t *Terminal) Violations(violations []plan.Violation) {
	const maxPlaces = 5
	for _, alike := range partition(violations, func(v plan.Violation) [3]string { return [3]string{v.Rule, string(v.Severity), v.Message} }) {
		first, colour, verdict := alike[0], t.yellow, "Warning from "
		switch {
		case first.IsTransient():
			colour, verdict = t.red, "Deferred by "
		case first.Severity == plan.Deny:
			colour, verdict = t.red, "Refused by "
		case first.Severity == plan.RequireApproval:
			verdict = "Approval needed by "
		}
		t.line("%s %s", colour.Render(verdict+Plain(first.Rule)+":"), Plain(WithFlags(first.Message, t.Flags)))
		for _, violation := range alike[:min(len(alike), maxPlaces)] {
			if violation.Object != nil && violation.File != "" {
				t.line("  %s at %s", objectsOf(violation), placeOf(violation.Position))
			} else if violation.Object != nil {
				t.line("  %s", objectsOf(violation))
			}
		}
		if len(alike) > maxPlaces {
			t.line("  and %d more", len(alike)-maxPlaces)
		}
		t.line("")
	}
}

func placeOf(position manifest.Position) string {
	if position.Line == 0 {
		return cmp.Or(Plain(position.File), "its file is not known")
	}
	return fmt.Sprintf("%s:%d", Plain(position.File), position.Line)
}

func (t *Terminal) reach(group reachGroup) {
	t.line("  %s", group.title())
	width := 0
	for _, line := range group.lines {
		width = max(width, len(line.label()))
	}
	for _, line := range group.lines {
		t.edit("    ", line.reachEdit, width, "  "+line.audience())
		if len(line.kept) > 0 {
			t.line("      %s", line.keptText())
		}
		if origin := line.originText(); origin != "" {
			t.line("      %s", t.faint.Render(origin))
		}
		if line.use != nil {
			t.line("      %s", UseText(*line.use))
		}
	}
}

func (t *Terminal) edit(indent string, edit reachEdit, width int, audience string) {
	colour, alert := t.red, ""
	if edit.granted {
		colour = t.green
	}
	if edit.alert() != "" {
		alert = "  " + t.alarm.Render("["+Plain(edit.alert())+"]")
	}
	t.line("%s%s%s%s", indent, colour.Render(fmt.Sprintf("%s %-*s", edit.sign(), width, Plain(edit.label()))), alert, audience)
}

func (t *Terminal) groups(heading string, groups []group) {
	if len(groups) == 0 {
		return
	}
	t.line("%s", t.bold.Render(heading))
	for _, g := range groups {
		first := g.first()
		symbol, colour := t.symbolOf(first.Action)
		t.line("  %s %s  %s", colour.Render(fmt.Sprintf("%s %-7s", symbol, first.Action)), t.bold.Render(g.subject()), t.faint.Render(bracketed(first.Effect)))
		const indent = "      "
		if len(g.changes) > 1 {
			t.line("%s%s", indent, g.members())
		}
		for _, how := range first.Drift {
			t.line("%s%s %s", indent, t.yellow.Render("drift:"), how)
		}
		if first.Cause == plan.Drift {
			for _, edit := range editsOf(first.Egress.Change) {
				t.edit(indent, edit, 0, "")
			}
		}
		var rows [][]string
		for _, field := range g.compactFields() {
			rows = append(rows, []string{field.Path, valueText(field)})
		}
		t.table(indent, rows)
	}
	t.line("")
}

func bracketed(text string) string {
	if text == "" {
		return ""
	}
	return "(" + text + ")"
}

func (t *Terminal) symbolOf(action plan.Action) (string, lipgloss.Style) {
	switch action {
	case plan.Create, plan.Restore:
		return "+", t.green
	case plan.Retire, plan.Delete:
		return "-", t.red
	case plan.Restart:
		return "!", t.yellow
	}
	return "~", t.yellow
}

// Result writes how an apply went. Failures with one cause read as one.
func (t *Terminal) Result(result *apply.Result) {
	failed := result.Failed()
	for _, alike := range partition(failed, func(outcome apply.Outcome) string { return outcome.Err.Error() }) {
		var g group
		for _, outcome := range alike {
			g.changes = append(g.changes, outcome.Change)
		}
		t.line("%s %s: %s", t.red.Render("Failed:"), g.members(), Plain(alike[0].Err.Error()))
	}
	summary := fmt.Sprintf("Applied in %s: %s", result.Elapsed.Round(time.Millisecond), plan.PastSummary(result.Done()))
	switch {
	case len(failed) > 0:
		t.line("%s", t.red.Render(fmt.Sprintf("%s; %d failed.", summary, len(failed))))
	case len(result.Outcomes) > 0:
		t.line("%s", t.green.Render(summary+"."))
	}
}

// Diagnostics writes problems in the form that editors and CI logs link.
func (t *Terminal) Diagnostics(diagnostics []manifest.Diagnostic) {
	for _, diagnostic := range diagnostics {
		colour, place := t.yellow, cmp.Or(Plain(diagnostic.File), "axsync")
		if diagnostic.Severity == manifest.SeverityError {
			colour = t.red
		}
		if diagnostic.Line > 0 {
			place = fmt.Sprintf("%s:%d", placeOf(diagnostic.Position), max(diagnostic.Column, 1))
		}
		t.line("%s: %s %s", t.bold.Render(place), colour.Render(string(diagnostic.Severity)+":"), Plain(diagnostic.Message))
		if diagnostic.Fix != "" {
			t.line("  fix: %s", Plain(diagnostic.Fix))
		}
	}
}
