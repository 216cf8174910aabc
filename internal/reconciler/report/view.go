// Package report shows plans, results and statuses to people. Text from manifests and from
// sandboxes is untrusted, and stays text in every format.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// view is a plan arranged for reading, the same for a terminal and for Markdown.
type view struct {
	// reach is the egress that Git changes.
	reach                []reachGroup
	tasks, shared, drift []group
}

func viewOf(p *plan.Plan) view {
	var fromGit, tasks, shared, drift []*plan.Change
	for _, change := range p.Changes {
		switch {
		case change.Cause == plan.Drift:
			drift = append(drift, change)
			continue
		case change.Kind == manifest.KindTask:
			tasks = append(tasks, change)
		default:
			shared = append(shared, change)
		}
		fromGit = append(fromGit, change)
	}
	return view{reach: withUse(trace(reachOf(fromGit), p.Desired), p.Use), tasks: groupsOf(tasks), shared: groupsOf(shared), drift: groupsOf(drift)}
}

// group is changes that read as one.
type group struct {
	changes []*plan.Change
	// fields are those of every change; a value that is not the same in all is left out.
	fields []diff.Field
}

// maxApart is the size up to which changes with different values are shown one by one.
const maxApart = 10

func groupsOf(changes []*plan.Change) []group {
	var groups []group
	for _, alike := range partition(changes, shapeOf) {
		sets := [][]*plan.Change{alike}
		if len(alike) <= maxApart {
			sets = partition(alike, func(change *plan.Change) string { return fmt.Sprintf("%q", change.Fields) })
		}
		for _, set := range sets {
			groups = append(groups, group{changes: set, fields: commonFields(set)})
		}
	}
	slices.SortStableFunc(groups, func(a, b group) int {
		return cmp.Compare(slices.Index(plan.Actions, a.first().Action), slices.Index(plan.Actions, b.first().Action))
	})
	return groups
}

func (g group) first() *plan.Change { return g.changes[0] }

func shapeOf(change *plan.Change) string {
	parts := slices.Concat([]string{string(change.Kind), string(change.Action), change.Effect}, change.Drift)
	for _, field := range change.Fields {
		parts = append(parts, field.Path, string(field.Edit))
	}
	if change.Cause == plan.Drift {
		for _, edit := range editsOf(change.Egress.Change) {
			parts = append(parts, fmt.Sprint(edit))
		}
	}
	return strings.Join(parts, "\x00")
}

// partition splits items by key, keeping their order.
func partition[T any, K comparable](items []T, keyOf func(T) K) [][]T {
	var sets [][]T
	index := map[K]int{}
	for _, item := range items {
		key := keyOf(item)
		i, seen := index[key]
		if !seen {
			i, index[key], sets = len(sets), len(sets), append(sets, nil)
		}
		sets[i] = append(sets[i], item)
	}
	return sets
}

func commonFields(changes []*plan.Change) []diff.Field {
	fields := slices.Clone(changes[0].Fields)
	for i, field := range fields {
		if slices.ContainsFunc(changes, func(change *plan.Change) bool { return change.Fields[i] != field }) {
			fields[i] = diff.Field{Path: field.Path, Edit: field.Edit, Note: "not the same for all"}
		}
	}
	return fields
}

// subject names a group: "default/triage", or "500 tasks".
func (g group) subject() string {
	first := g.first()
	switch {
	case len(g.changes) > 1:
		return display.Count(len(g.changes), strings.ToLower(string(first.Kind)))
	case first.Kind == manifest.KindTask:
		return first.FullName()
	}
	return first.String()
}

// members names the first few of a group. Removals are worth more room.
func (g group) members() string {
	limit := 5
	if action := g.first().Action; action == plan.Retire || action == plan.Delete {
		limit = 50
	}
	return namesOf(g.changes, limit)
}

func namesOf(changes []*plan.Change, limit int) string {
	return firstOf(changes, limit, ", ", (*plan.Change).FullName)
}

// valueText says what becomes of a field.
func valueText(field diff.Field) string {
	text := string(field.Edit)
	switch {
	case field.Before != "" && field.After != "":
		text = field.Before + " → " + field.After
	case field.After != "":
		text = field.After
	case field.Before != "":
		text += ", was " + field.Before
	}
	if field.Note != "" {
		text += " (" + field.Note + ")"
	}
	return text
}

func (g group) compactFields() []diff.Field {
	if g.first().Action == plan.Create {
		return asNew(g.fields)
	}
	return g.fields
}

// asNew shows fields as those of a new object, with env variables on one line.
func asNew(all []diff.Field) []diff.Field {
	var fields []diff.Field
	for _, field := range all {
		name, isEnv := strings.CutPrefix(field.Path, "env.")
		switch last := len(fields) - 1; {
		case isEnv && last >= 0 && fields[last].Path == "env":
			fields[last].After += ", " + name
		case isEnv:
			fields = append(fields, diff.Field{Path: "env", Edit: diff.Added, After: name})
		default:
			// A new task has no earlier value, only a default.
			field.Before = ""
			fields = append(fields, field)
		}
	}
	return fields
}

func titleOf(p *plan.Plan) string {
	title := "fleet " + string(p.Owner())
	if p.Commit != "" {
		title += " at " + display.ShortCommit(p.Commit)
	}
	if p.Narrowed && p.Command == "" {
		title += ", in part: nothing is removed"
	}
	return title
}

// verdictOf is the plan in one sentence.
func verdictOf(p *plan.Plan) string {
	unchanged := display.Count(p.Unchanged, "task")
	switch {
	case len(p.Changes)+len(p.Problems) == 0 && len(p.Rules) > 0:
		return "Plan: " + display.Count(len(p.Rules), "change") + " to the rules; " + unchanged + " unchanged."
	case len(p.Changes)+len(p.Problems) == 0 && p.Denial() != nil:
		return "No changes, but rule " + p.Denial().Rule + " refuses the fleet as it is."
	case len(p.Changes) == 0 && len(p.Problems) == 0:
		return "No changes: " + unchanged + " in sync."
	case len(p.Changes) == 0:
		return "No changes, but " + display.Count(len(p.Problems), "task") + " cannot be applied."
	case p.Unchanged == 0:
		return "Plan: " + plan.Summary(p.Changes) + "."
	}
	return "Plan: " + plan.Summary(p.Changes) + "; " + unchanged + " unchanged."
}

func notesOf(p *plan.Plan) []string {
	if p.Rebuilt == 0 {
		return p.Notes
	}
	return append(slices.Clone(p.Notes), "The state store has no record of "+display.Count(p.Rebuilt, "task")+"; an apply rebuilds that from Substrate.")
}
