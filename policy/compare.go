package policy

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// Compare lists how a policy differs from the one in force. What cannot be shown to be as
// strict as before, such as another condition, counts as looser. Either may be nil.
func Compare(inForce, next *manifest.Policy) []plan.RuleChange {
	c := comparison{before: cmp.Or(inForce, &manifest.Policy{}), after: cmp.Or(next, &manifest.Policy{})}
	if c.before.Digest == c.after.Digest {
		return nil
	}
	c.approvers()
	c.words(manifest.RuleAllowedHosts, manifest.RuleAllowedHosts, c.before.AllowedHosts, c.after.AllowedHosts)
	c.words(manifest.RuleAllowedRegistries, manifest.RuleAllowedRegistries, c.before.AllowedRegistries, c.after.AllowedRegistries)
	c.words("signedBy", wholePolicy, c.before.SignedBy, c.after.SignedBy)
	c.levels()
	pairUp(c.before.Rules, c.after.Rules, func(rule manifest.Rule) string { return rule.Name }, c.rule)
	pairUp(c.before.Owners, c.after.Owners, manifest.Owner.Name, c.owner)
	pairUp(c.before.Exemptions, c.after.Exemptions, func(e manifest.Exemption) string { return e.Name }, c.exemption)
	pairUp(c.before.Budgets, c.after.Budgets, func(budget manifest.Budget) string { return budget.Atespace }, c.budget)
	pairUp(c.before.Freezes, c.after.Freezes, func(freeze manifest.Freeze) string { return freeze.Name }, c.freeze)
	c.promotion()
	return c.changes
}

type comparison struct {
	before, after *manifest.Policy
	changes       []plan.RuleChange
}

// pairUp calls compare for each name. One of the two items may be nil.
func pairUp[T any](before, after []T, nameOf func(T) string, compare func(name string, before, after *T)) {
	added := map[string]*T{}
	for i, item := range after {
		added[nameOf(item)] = &after[i]
	}
	for i, item := range before {
		compare(nameOf(item), &before[i], added[nameOf(item)])
		delete(added, nameOf(item))
	}
	for i, item := range after {
		if added[nameOf(item)] != nil {
			compare(nameOf(item), nil, &after[i])
		}
	}
}

func editOf(wasThere, isThere bool) diff.Edit {
	switch {
	case !wasThere:
		return diff.Added
	case !isThere:
		return diff.Removed
	}
	return diff.Changed
}

// note adds a change. Guards are the lists of approvers that must agree if it loosens.
func (c *comparison) note(name string, edit diff.Edit, detail string, loosens bool, guards [][]string) {
	change := plan.RuleChange{Name: name, Edit: edit, Detail: detail, Loosens: loosens}
	if loosens {
		change.Approvers = guards
	}
	c.changes = append(c.changes, change)
}

// wholePolicy is the name of no rule. A part's own name will not do, since anyone may add a rule called that.
const wholePolicy = ""

// guardsOf gives the approvers in force for a rule, or for wholePolicy. A rule that
// asks for approvals and names nobody is guarded by `axsync approve`.
func (c *comparison) guardsOf(name string) [][]string {
	level, approvers := c.before.Level(name), c.before.Approvers
	for _, rule := range c.before.Rules {
		if rule.Name == name {
			level = rule.Level
		}
		if rule.Name == name && rule.Approvers != nil {
			approvers = rule.Approvers
		}
	}
	if approvers == nil && level != manifest.LevelRequireApproval {
		return nil
	}
	return [][]string{approvers}
}

func without(words, others []string) []string {
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(others, word) })
}

func wordsDetail(before, after []string) string {
	signed := func(sign string, words []string) []string {
		return mapped(words, func(word string) string { return fmt.Sprintf("%s%.60s", sign, strings.Join(strings.Fields(word), " ")) })
	}
	return strings.Join(slices.Concat(signed("+", without(after, before)), signed("-", without(before, after))), " ")
}

// words compares a list that allows more with each word, and that the approvers of a rule guard.
func (c *comparison) words(name, rule string, before, after []string) {
	if !reflect.DeepEqual(before, after) {
		loosens := before != nil && (after == nil || len(without(after, before)) > 0)
		c.note(name, editOf(before != nil, after != nil), wordsDetail(before, after), loosens, c.guardsOf(rule))
	}
}

// approvers takes a policy's first for looser where a rule names nobody, since until then no review could meet that rule.
func (c *comparison) approvers() {
	before, after := c.before.Approvers, c.after.Approvers
	namesNobody := func(rule manifest.Rule) bool {
		return rule.Level == manifest.LevelRequireApproval && rule.Approvers == nil
	}
	asks := func(builtin string) bool { return c.before.Level(builtin) == manifest.LevelRequireApproval }
	if before == nil && after != nil && (slices.ContainsFunc(c.before.Rules, namesNobody) || slices.ContainsFunc(manifest.BuiltinRules, asks)) {
		c.note("approvers", diff.Added, wordsDetail(before, after), true, [][]string{nil})
		return
	}
	c.words("approvers", wholePolicy, before, after)
}

func isLower(level, than manifest.Level) bool {
	order := []manifest.Level{manifest.LevelOff, manifest.LevelWarn, manifest.LevelRequireApproval, manifest.LevelDeny}
	return slices.Index(order, level) < slices.Index(order, than)
}

func (c *comparison) levels() {
	for _, name := range manifest.BuiltinRules {
		if before, after := c.before.Level(name), c.after.Level(name); before != after {
			c.note("builtin "+name, diff.Changed, fmt.Sprintf("%s → %s", before, after), isLower(after, before), c.guardsOf(name))
		}
	}
}

func (c *comparison) rule(name string, before, after *manifest.Rule) {
	if before == nil || after == nil {
		c.note("rule "+name, editOf(before != nil, after != nil), "", after == nil, c.guardsOf(name))
		return
	}
	var details []string
	loosens := false
	differs := func(isOther, isLooser bool, detail string) {
		if isOther {
			details, loosens = append(details, detail), loosens || isLooser
		}
	}
	approversIn := func(p *manifest.Policy, rule *manifest.Rule) []string {
		if rule.Approvers == nil {
			return p.Approvers
		}
		return rule.Approvers
	}
	had, has := approversIn(c.before, before), approversIn(c.after, after)
	differs(before.Level != after.Level, isLower(after.Level, before.Level), fmt.Sprintf("%s → %s", before.Level, after.Level))
	differs(before.For != after.For || before.Expression != after.Expression, true, "its condition")
	differs(!slices.Equal(before.Approvers, after.Approvers), has == nil || len(without(has, had)) > 0, "approvers "+wordsDetail(had, has))
	differs(before.Message != after.Message, false, "its message")
	if details != nil {
		c.note("rule "+name, diff.Changed, strings.Join(details, ", "), loosens, c.guardsOf(name))
	}
}

// owner takes a new entry for stricter: every entry that matches has a say.
func (c *comparison) owner(name string, before, after *manifest.Owner) {
	had, has := cmp.Or(before, &manifest.Owner{}), cmp.Or(after, &manifest.Owner{})
	detail := wordsDetail(slices.Concat(had.Atespaces, had.Approvers), slices.Concat(has.Atespaces, has.Approvers))
	if slices.Equal(had.Atespaces, has.Atespaces) && slices.Equal(had.Approvers, has.Approvers) {
		return
	}
	guards := c.guardsOf(wholePolicy)
	if had.Approvers != nil {
		guards = append(guards, had.Approvers)
	}
	admitsOthers := had.Approvers != nil && (has.Approvers == nil || len(without(has.Approvers, had.Approvers)) > 0)
	loosens := before != nil && (admitsOthers || !slices.Equal(had.Atespaces, has.Atespaces))
	c.note("owners of "+name, editOf(before != nil, after != nil), detail, loosens, guards)
}

func (c *comparison) exemption(name string, before, after *manifest.Exemption) {
	if !reflect.DeepEqual(before, after) {
		rule := cmp.Or(after, before).Rule
		c.note("exemption "+name, editOf(before != nil, after != nil), "from "+rule, after != nil, c.guardsOf(rule))
	}
}

func (c *comparison) budget(atespace string, before, after *manifest.Budget) {
	had, has := cmp.Or(before, &manifest.Budget{}), cmp.Or(after, &manifest.Budget{})
	differs, loosens := false, false
	for _, bounds := range [][2]*int64{{had.Tasks, has.Tasks}, {had.CPUMillis, has.CPUMillis}, {had.MemoryBytes, has.MemoryBytes}} {
		differs = differs || !reflect.DeepEqual(bounds[0], bounds[1])
		loosens = loosens || bounds[0] != nil && (bounds[1] == nil || *bounds[1] > *bounds[0])
	}
	if differs {
		c.note("budget of "+atespace, editOf(before != nil, after != nil), "", loosens, c.guardsOf(manifest.RuleBudgets))
	}
}

func (c *comparison) freeze(name string, before, after *manifest.Freeze) {
	if before == nil || after == nil || before.TimeZone != after.TimeZone || !before.Start.Equal(after.Start) ||
		!before.End.Equal(after.End) || !slices.Equal(before.Weekly, after.Weekly) {
		c.note("freeze "+name, editOf(before != nil, after != nil), "", before != nil, c.guardsOf(wholePolicy))
	}
}

func (c *comparison) promotion() {
	before, after := c.before.After, c.after.After
	if before == after {
		return
	}
	shown := cmp.Or(after, before)
	loosens := before.Environment != "" && (after.Environment != before.Environment || after.Soak < before.Soak)
	c.note("after", editOf(before.Environment != "", after.Environment != ""), fmt.Sprintf("%s, for %s", shown.Environment, shown.Soak), loosens, c.guardsOf(wholePolicy))
}
