package page

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/traffic"
)

// These cut a group to what fits in a row.
const (
	namesPerGroup = 5
	rulesPerGroup = 20
	rightsPerRule = 5
)

// reaching is a group with those of its rules that are asked about.
type reaching struct {
	*view.Group
	rules egress.Policy
}

func allOf(groups []*view.Group) []reaching {
	all := make([]reaching, len(groups))
	for i, group := range groups {
		all[i] = reaching{group, group.Policy}
	}
	return all
}

type groupRow struct {
	*view.Group
	Names capped[*view.Task]
	Rules capped[ruleRow]
	// Silent counts the tasks that reached no host at all, so that an unused one says little.
	Silent int
}

type ruleRow struct {
	egress.Rule
	Rights capped[string]
	// Use is empty where there is no log. It follows the word "unused", if that holds.
	Use      string
	IsUnused bool
}

// rowsOf takes a nil log where there is none.
func rowsOf(groups []reaching, log *traffic.Log) []groupRow {
	rows := make([]groupRow, len(groups))
	for i, group := range groups {
		shown := capAt(group.rules, rulesPerGroup)
		uses := usesOf(group.Group, log)
		rules := ruleRows(shown.Items, uses, rightsPerRule)
		rows[i] = groupRow{group.Group, capAt(group.Tasks, namesPerGroup), capped[ruleRow]{rules, shown.More}, 0}
		for _, use := range uses {
			rows[i].Silent = max(rows[i].Silent, use.SilentTasks)
		}
	}
	return rows
}

func ruleRows(rules egress.Policy, uses map[string]plan.Use, maxRights int) (rows []ruleRow) {
	for _, rule := range rules {
		row := ruleRow{Rule: rule, Rights: capAt(report.Rights(rule), maxRights)}
		if use, isKnown := uses[rule.Target()]; isKnown {
			use.SilentTasks = 0 // The group's row says that once.
			row.Use, row.IsUnused = strings.TrimPrefix(report.UseText(use), "unused "), isUnused(use)
		}
		rows = append(rows, row)
	}
	return rows
}

func isUnused(use plan.Use) bool { return use.Tasks == 0 && !use.Incomplete }

func usesOf(group *view.Group, log *traffic.Log) map[string]plan.Use {
	if log == nil {
		return nil
	}
	keys, oldest := make([]manifest.Key, len(group.Tasks)), time.Now()
	for i, task := range group.Tasks {
		keys[i] = task.Key
		if created := task.Record.Created; !created.IsZero() && created.Before(oldest) {
			oldest = created
		}
	}
	return log.UseByTarget(group.Policy, keys, oldest)
}

type reachBody struct {
	Asked   string
	Problem error
	// Tasks counts those that reach it, and Limited those of them that request rules bind.
	Tasks, Limited int
	// Deeper is a host below the pattern that it does not cover.
	Deeper     string
	UseErr     error
	OnlyUnused bool
	Filters    []filter
	Picture    picture
	Page       paged[groupRow]
}

func (s *screen) reach() {
	const drawnGroups, drawnHosts = 10, 24
	body := &reachBody{Asked: strings.TrimSpace(s.Query.Get("host"))}
	groups := allOf(s.Snapshot.Groups)
	if body.Asked != "" {
		groups = body.answer(groups)
	}
	log, err := s.config.View.Traffic(s.Snapshot, sumFreshness)
	if body.UseErr = err; err != nil {
		log = nil
	} else {
		body.OnlyUnused = s.Query.Get("use") == "unused"
		body.Filters = []filter{
			{Label: "All hosts", Link: with(s.Query, "use", ""), Chosen: !body.OnlyUnused},
			{Label: "Unused", Link: with(s.Query, "use", "unused"), Chosen: body.OnlyUnused},
		}
	}
	if body.OnlyUnused {
		groups = narrowed(groups, func(group reaching) egress.Policy {
			uses := usesOf(group.Group, log)
			return slices.DeleteFunc(slices.Clone(group.rules), func(rule egress.Rule) bool { return !isUnused(uses[rule.Target()]) })
		})
	}
	shown := pageOf(groups, s.Query)
	body.Picture, body.Page = draw(groups, drawnGroups, drawnHosts), withItems(shown, rowsOf(shown.Items, log))
	s.Title, s.Body = "Reach", body
}

// answer returns the groups that reach what is asked.
func (b *reachBody) answer(groups []reaching) []reaching {
	question, err := parseQuestion(b.Asked)
	if err != nil {
		b.Problem = err
		return nil
	}
	b.Asked = question.String()
	groups = narrowed(groups, func(group reaching) egress.Policy {
		b.Deeper = cmp.Or(b.Deeper, question.deeper(group.Policy))
		return question.allowing(group.Policy)
	})
	for _, group := range groups {
		b.Tasks += len(group.Tasks)
		if !slices.ContainsFunc(group.rules, func(rule egress.Rule) bool { return rule.Requests == nil }) {
			b.Limited += len(group.Tasks)
		}
	}
	return groups
}

// narrowed leaves out the groups that keep no rule.
func narrowed(groups []reaching, keep func(reaching) egress.Policy) (kept []reaching) {
	for _, group := range groups {
		if rules := keep(group); len(rules) > 0 {
			kept = append(kept, reaching{group.Group, rules})
		}
	}
	return kept
}
