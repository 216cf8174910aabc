package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// How much the opening lines of a comment show of each list.
const (
	maxPoints  = 3
	maxTargets = 8
)

// points are the lines under the verdict, from which a reviewer decides.
func (r Review) points() []string {
	if r.Plan == nil {
		return r.obstacles()
	}
	changes := FromGit(r.Plan.Changes)
	var points []string
	add := func(label, text string) {
		if text != "" {
			points = append(points, "**"+label+":** "+text)
		}
	}
	add("Denied", r.rulesText(plan.Deny))
	add("Cannot be applied", firstOf(r.Plan.Problems, 1, "", func(p plan.Problem) string { return Code(about(&p.Key, p.Message)) }))
	if r.Approved {
		add("Approved", r.rulesText(plan.RequireApproval))
	} else {
		add("Needs approval", r.rulesText(plan.RequireApproval))
	}
	add("The approval covers", firstOf(r.Plan.Unapproved(), maxPoints, "; ", approvalPoint))
	if gains, losses := reachLines(staying(changes)); len(changes) > 0 {
		add("Gains", cmp.Or(reachText(gains), "nothing"))
		add("Loses", reachText(losses))
		add("Use when planned", usePoint(r.Plan.Use))
	}
	rules := cmp.Or(ruleChangesText(r.Plan.Rules, Code), "this edits the policy in `axsync.yaml`")
	if r.OwnRulesSkipped {
		add("The rules change", rules+". Only the base's rules judged it: a fork's own are not run before the merge.")
	} else if r.RulesChange {
		add("The rules change", rules+". The base's rules still judge it.")
	}
	add("The settings change", firstOf(r.SettingsChanges, maxPoints, ", ", Code))
	removed, restarted, updated := tasksWith(changes, plan.Retire, plan.Delete), tasksWith(changes, plan.Restart), tasksWith(changes, plan.Update)
	add("Removes", counted(removed)+effectOf(removed))
	add("Restarts", counted(restarted)+causeOf(restarted)+effectOf(restarted))
	add("Warning", r.rulesText(plan.Warn))
	add("Creates", counted(tasksWith(changes, plan.Create)))
	add("Restores", counted(tasksWith(changes, plan.Restore)))
	add("Updates", counted(updated)+effectOf(updated))
	if drifted := max(r.Drifted, len(r.Plan.Changes)-len(changes)); drifted > 0 {
		add("Apart from this change", display.Count(drifted, "task")+" had drifted from Git when it was planned.")
	}
	return points
}

// obstacles say why there is no plan.
func (r Review) obstacles() []string {
	if len(r.Conflicts) > 0 {
		return []string{
			"**Both sides changed:** " + firstOf(r.Conflicts, maxPoints, ", ", Code),
			"Merge the base into this branch, or rebase it. Until then there is no plan.",
		}
	}
	if len(r.Errors) == 0 {
		return []string{Code(r.Failure)}
	}
	var points []string
	for _, d := range r.Errors[:min(len(r.Errors), maxPoints)] {
		point := Code(r.placed(d.Position, d.Message))
		if d.Fix != "" {
			point += " **Fix:** " + Code(d.Fix)
		}
		points = append(points, point)
	}
	return append(points, "If this is merged, only its revocations are applied, and the last valid commit stays in force.")
}

func (r Review) rulesText(severity plan.Severity) string {
	byRule := partition(r.violations(severity), func(v plan.Violation) string { return v.Rule })
	return firstOf(byRule, maxPoints, "; ", func(same []plan.Violation) string {
		first := same[0]
		text := "rule " + Code(first.Rule) + " says " + Code(r.placed(first.Position, aboutViolation(first)))
		if len(same) > 1 {
			text += fmt.Sprintf(", and %d more like it", len(same)-1)
		}
		return text
	})
}

// reachLines joins the Gateways, and puts first what deserves a second look.
func reachLines(changes []*plan.Change) (gains, losses []reachLine) {
	var all []reachLine
	for _, group := range reachOf(changes) {
		all = append(all, group.lines...)
	}
	for _, same := range partition(all, func(line reachLine) reachEdit { return line.reachEdit }) {
		line := reachLine{reachEdit: same[0].reachEdit}
		for _, part := range same {
			line.tasks = append(line.tasks, part.tasks...)
		}
		if line.granted {
			gains = append(gains, line)
		} else {
			losses = append(losses, line)
		}
	}
	slices.SortStableFunc(gains, func(a, b reachLine) int { return cmp.Compare(b.risk(), a.risk()) })
	return gains, losses
}

func (l reachLine) risk() int {
	switch {
	case strings.HasPrefix(l.target, "*:"):
		return 3
	case l.credential != "":
		return 2
	case l.alert() != "":
		return 1
	}
	return 0
}

// reachText gives "`a.example.com:443`, `b.example.com:443` for 500 running tasks".
func reachText(lines []reachLine) string {
	var parts []string
	shown := lines[:min(len(lines), maxTargets)]
	for _, same := range partition(shown, whomOf) {
		parts = append(parts, firstOf(same, maxTargets, ", ", targetText)+" "+whomOf(same[0]))
	}
	if more := len(lines) - len(shown); more > 0 {
		parts = append(parts, fmt.Sprintf("**and %d more, below**", more))
	}
	return strings.Join(parts, "; ")
}

func targetText(line reachLine) string {
	switch {
	case line.credential != "":
		return "**the credential** " + Code(line.credential) + " at " + Code(line.target)
	case line.alert() != "":
		return Code(line.label()) + " (**" + line.alert() + "**)"
	}
	return Code(line.label())
}

func whomOf(line reachLine) string {
	switch count := len(line.tasks); {
	case count == 0:
		return "in a Gateway, for no task yet"
	case count <= 2:
		return "for " + firstOf(line.tasks, count, " and ", codeName)
	case len(tasksWith(line.tasks, plan.Create)) == count:
		return "for " + display.Count(count, "new task")
	default:
		return "for " + display.Count(count, "task")
	}
}

func codeName(change *plan.Change) string { return Code(change.FullName()) }

func tasksWith(changes []*plan.Change, actions ...plan.Action) []*plan.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(change *plan.Change) bool {
		return change.Kind != manifest.KindTask || !slices.Contains(actions, change.Action)
	})
}

// counted gives "2 running tasks: `default/a`, `default/b`", or nothing for none.
func counted(tasks []*plan.Change) string {
	running := 0
	for _, task := range tasks {
		if task.Running {
			running++
		}
	}
	count := display.Count(len(tasks), "task")
	switch {
	case len(tasks) == 0:
		return ""
	case running == len(tasks):
		count = display.Count(running, "running task")
	case running > 0:
		count += fmt.Sprintf(" (%d running)", running)
	}
	// A few names out of many say nothing, except of a removal.
	if len(tasks) > maxPoints && len(tasksWith(tasks, plan.Retire, plan.Delete)) == 0 {
		return count
	}
	return count + ", " + firstOf(tasks, maxPoints, ", ", codeName)
}

// staying leaves out removed tasks: that they lose all their reach goes without saying. A new
// Gateway gains nothing that a deleted one of its atespace had, since that is a renaming.
func staying(changes []*plan.Change) (kept []*plan.Change) {
	hosts, credentials := map[inAtespace[string]]bool{}, map[inAtespace[egress.Credential]]bool{}
	for _, change := range changes {
		if change.Kind == manifest.KindGateway && change.Action == plan.Delete {
			addAll(hosts, change.Atespace, change.Egress.Removed)
			addAll(credentials, change.Atespace, change.Egress.CredentialsRemoved)
		}
	}
	for _, change := range changes {
		if change.Kind == manifest.KindGateway && change.Action == plan.Create {
			change = new(*change)
			change.Egress.Added = without(hosts, change.Atespace, change.Egress.Added)
			change.Egress.CredentialsAdded = without(credentials, change.Atespace, change.Egress.CredentialsAdded)
		}
		if change.Action != plan.Retire && change.Action != plan.Delete {
			kept = append(kept, change)
		}
	}
	return kept
}

type inAtespace[T comparable] struct {
	atespace string
	item     T
}

func addAll[T comparable](set map[inAtespace[T]]bool, atespace string, items []T) {
	for _, item := range items {
		set[inAtespace[T]{atespace, item}] = true
	}
}

func without[T comparable](set map[inAtespace[T]]bool, atespace string, items []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return set[inAtespace[T]{atespace, item}] })
}

// causeOf names the fields that change.
func causeOf(tasks []*plan.Change) string {
	paths := map[string]bool{}
	for _, task := range tasks {
		for _, field := range task.Fields {
			paths[field.Path] = true
		}
	}
	if len(paths) == 0 {
		return ""
	}
	return ", for a change of " + firstOf(slices.Sorted(maps.Keys(paths)), maxPoints, ", ", Code)
}

// effectOf says what the changes cost, if that is the same for all.
func effectOf(tasks []*plan.Change) string {
	if len(partition(tasks, func(task *plan.Change) string { return task.Effect })) != 1 {
		return ""
	}
	return " " + bracketed(strings.TrimPrefix(tasks[0].Effect, "restart, "))
}
