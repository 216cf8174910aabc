package report

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// Review is what a change would do to a fleet, or why that is not known. Its Markdown names
// no base, and no time but that of a revoked host's last use, so it changes only when a reviewer
// has something new to read.
type Review struct {
	plan.Identity
	Commit string
	// Root is the fleet's root within the repository.
	Root string

	// Plan is nil if there are Conflicts, Errors or a Failure.
	Plan             *plan.Plan
	Conflicts        []string
	Errors, Warnings []manifest.Diagnostic
	Failure          string

	// RulesChange says that the change edits the policy, and was judged by the base's.
	RulesChange bool
	// OwnRulesSkipped says that the edited policy was only checked for errors.
	OwnRulesSkipped bool
	// SettingsChanges names the other settings that it edits.
	SettingsChanges []string
	// Approved says that each rule that asks for an approval has one.
	Approved bool
	// Drifted counts the fleet's tasks that differ from Git already.
	Drifted int
}

// IsEmpty reports whether the change leaves the fleet and its rules alone.
func (r Review) IsEmpty() bool {
	return r.Plan != nil && !r.RulesChange && len(r.SettingsChanges)+len(FromGit(r.Plan.Changes))+len(r.Plan.Violations)+len(r.Plan.Problems) == 0
}

// FromGit leaves out the changes that only undo drift.
func FromGit(changes []*plan.Change) []*plan.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change *plan.Change) bool { return change.Cause == plan.Drift })
}

// Drifted keeps only the changes that undo drift.
func Drifted(changes []*plan.Change) []*plan.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change *plan.Change) bool { return change.Cause != plan.Drift })
}

func (r Review) violations(severity plan.Severity) []plan.Violation {
	return slices.DeleteFunc(slices.Clone(r.Plan.Violations), func(v plan.Violation) bool { return r.severityOf(v) != severity })
}

// severityOf takes a freeze, a halted rollout and an earlier environment for warnings: they pass,
// and are no fault of the change. A review lifts the prune guard.
func (r Review) severityOf(v plan.Violation) plan.Severity {
	switch {
	case v.Rule == plan.PruneRule && r.Approved:
		return plan.RequireApproval
	case v.Rule != plan.PruneRule && v.IsTransient():
		return plan.Warn
	}
	return v.Severity
}

func (r Review) placed(at manifest.Position, message string) string {
	if at.File == "" {
		return message
	}
	return strings.TrimSuffix(fmt.Sprintf("%s:%d", path.Join(r.Root, at.File), at.Line), ":0") + ": " + message
}

// Markdown takes at most limit bytes, which must be 32 KiB or more. The verdict, the reach and
// the totals are never cut.
func (r Review) Markdown(limit int) string {
	verdict := r.Verdict()
	var text strings.Builder
	fmt.Fprintf(&text, "### %s %s", verdict.icon, verdict.Headline)
	if r.Fleet != "" {
		text.WriteString(" · " + Code(string(r.Owner())))
	}
	text.WriteString("\n")
	for _, point := range r.points() {
		text.WriteString("- " + point + "\n")
	}
	footer := r.footer()
	return text.String() + fit(r.sections(), limit-text.Len()-len(footer)) + footer
}

func (r Review) footer() string {
	notes := []string{"Planned by axsync."}
	if r.Commit != "" {
		notes[0] = "Planned by axsync for " + Code(display.ShortCommit(r.Commit)) + "."
	}
	if r.Plan != nil {
		if r.Plan.Narrowed {
			notes = append(notes, "Only a part of the fleet was planned, so nothing is removed.")
		}
		notes = append(notes, firstOf(notesOf(r.Plan), maxTargets, " ", prose))
	}
	return "\n<sub>" + strings.TrimSpace(strings.Join(notes, " ")) + "</sub>\n"
}

// sections holds all that points abridges.
func (r Review) sections() []section {
	findings := section{title: "All findings"}
	for _, finding := range r.Findings() {
		sign := "! "
		if finding.IsError {
			sign = "- "
		}
		findings.lines = append(findings.lines, sign+Plain(r.placed(finding.Position, finding.Title+": "+finding.Message)))
	}
	if r.Plan == nil {
		for _, name := range r.Conflicts {
			findings.lines = append(findings.lines, "- "+Plain(name)+": conflict")
		}
		if len(findings.lines) <= maxPoints && len(r.Warnings) == 0 {
			return nil
		}
		return []section{findings}
	}
	v, removed := viewOf(r.Plan), section{title: "Tasks that are removed"}
	if removals := tasksWith(FromGit(r.Plan.Changes), plan.Retire, plan.Delete); len(removals) > maxPoints {
		for _, change := range removals {
			removed.lines = append(removed.lines, "- "+change.FullName())
		}
	}
	// No grant is folded away.
	reach := reachSection(v.reach)
	gains, _ := reachLines(staying(FromGit(r.Plan.Changes)))
	reach.open = len(gains) > maxTargets
	return []section{
		findings, r.rulesSection(), r.approvalsSection(), reach, removed,
		groupSection("Tasks", v.tasks), groupSection("Gateways, Workspaces and Models", v.shared),
		groupSection("Drift, which is no part of this change", v.drift),
	}
}

func (r Review) rulesSection() section {
	rules := section{title: "Rules that change"}
	if len(r.Plan.Rules) > maxPoints {
		rules.lines = drawn(func(t *Terminal) { t.ruleChanges(r.Plan.Rules) })
	}
	return rules
}

func (r Review) approvalsSection() section {
	return section{title: "What each approval covers", lines: drawn(func(t *Terminal) {
		t.Flags = envFlag(r.Identity)
		for _, approval := range r.Plan.Unapproved() {
			shown := approval.Approval
			if r.Approved {
				shown.By = "a review"
			}
			t.Approval(shown)
		}
	})}
}

func reachSection(groups []reachGroup) section {
	lines := drawn(func(t *Terminal) {
		for _, group := range groups {
			t.reach(group)
		}
	})
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
	}
	return section{title: "Egress, by Gateway", lines: lines}
}

func groupSection(title string, groups []group) section {
	var changes []*plan.Change
	for _, g := range groups {
		changes = append(changes, g.changes...)
	}
	return section{title: title + ": " + plan.Summary(changes), lines: drawn(func(t *Terminal) { t.groups(title, groups) })}
}
