// Package policy gives verdicts on a fleet and on a plan's changes. It does no I/O.
package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

const timeLimit = 20 * time.Second

// Rules is one policy, ready to be checked. It is safe for concurrent use.
type Rules struct {
	policy     *manifest.Policy
	hosts      []manifest.HostPattern
	programs   map[manifest.Kind][]*program
	exemptions map[string][]manifest.Exemption
	zones      map[string]*time.Location
	// TimeLimit bounds each check. Past it, the rules deny the whole plan.
	TimeLimit time.Duration
}

// Compile type-checks a policy; nil stands for one with nothing configured. It returns Rules
// only if there are no diagnostics, which are all errors.
func Compile(p *manifest.Policy) (*Rules, []manifest.Diagnostic) {
	r := &Rules{
		policy: cmp.Or(p, &manifest.Policy{}), programs: map[manifest.Kind][]*program{},
		exemptions: map[string][]manifest.Exemption{}, zones: map[string]*time.Location{}, TimeLimit: timeLimit,
	}
	var problems []manifest.Diagnostic
	// Only a stored policy can fail in these ways, since reading checks the same.
	note := func(err error) {
		if err != nil {
			problems = append(problems, manifest.Diagnostic{Severity: manifest.SeverityError, Message: "the policy cannot be used: " + err.Error()})
		}
	}
	for _, text := range r.policy.AllowedHosts {
		pattern, err := manifest.ParseHostPattern(text)
		note(err)
		r.hosts = append(r.hosts, pattern)
	}
	for _, freeze := range r.policy.Freezes {
		zone, err := time.LoadLocation(freeze.TimeZone)
		note(err)
		r.zones[freeze.TimeZone] = zone
	}
	for _, exemption := range r.policy.Exemptions {
		r.exemptions[exemption.Rule] = append(r.exemptions[exemption.Rule], exemption)
	}
	for i := range r.policy.Rules {
		rule := &r.policy.Rules[i]
		compiled, errs := compile(rule)
		r.programs[rule.For], problems = append(r.programs[rule.For], compiled), append(problems, errs...)
	}
	if problems != nil {
		slices.SortStableFunc(problems, func(a, b manifest.Diagnostic) int { return manifest.ComparePositions(a.Position, b.Position) })
		return nil, problems
	}
	return r, nil
}

// Policy is what the rules were compiled from.
func (r *Rules) Policy() *manifest.Policy { return r.policy }

// ReadsAuthors is false if no rule can depend on who wrote a change, which takes work to find out.
func (r *Rules) ReadsAuthors() bool {
	return slices.ContainsFunc(r.programs[manifest.KindChange], func(p *program) bool { return strings.Contains(p.Expression, "author") })
}

// Signers returns the public keys of which one must have signed a commit, or nil for any commit.
func (r *Rules) Signers() []string { return r.policy.SignedBy }

// CheckObjects checks the objects that keys name, with what their tasks use and their atespaces'
// budgets. Nil keys stand for all objects; a key that the fleet lacks is skipped.
func (r *Rules) CheckObjects(fleet *manifest.Fleet, keys []manifest.Key, now time.Time) []plan.Violation {
	c := r.newCheck(fleet, now)
	chosen := choose(fleet, keys)
	c.builtins(chosen)
	c.confine(chosen)
	c.budgets(chosen.tasks)
	evaluate(c, manifest.KindTask, chosen.tasks, func(t *manifest.Task) subject { return subject{t.Object, taskSchema.of(fleet, t)} })
	evaluate(c, manifest.KindWorkspace, chosen.workspaces, func(w *manifest.Workspace) subject { return subject{w.Object, workspaceSchema.of(fleet, w)} })
	evaluate(c, manifest.KindGateway, chosen.gateways, func(g *manifest.Gateway) subject { return subject{g.Object, gatewaySchema.of(fleet, g)} })
	evaluate(c, manifest.KindModel, chosen.models, func(m *manifest.Model) subject { return subject{m.Object, modelSchema.of(fleet, m)} })
	return c.sorted()
}

// CheckChanges checks the rules that are for Change. Fleet is what the changes lead to. A change
// with several authors is checked for each, so that one cannot cover for another.
func (r *Rules) CheckChanges(fleet *manifest.Fleet, changes []*plan.Change, authors map[manifest.Key][]string, now time.Time) []plan.Violation {
	c := r.newCheck(fleet, now)
	var authored []change
	for _, one := range changes {
		if len(authors[one.Key]) == 0 {
			authored = append(authored, change{Change: one})
		}
		for _, author := range authors[one.Key] {
			authored = append(authored, change{one, author})
		}
	}
	evaluate(c, manifest.KindChange, authored, func(one change) subject {
		object := fleet.Object(one.Key)
		object.Position = cmp.Or(object.Position, one.Position)
		return subject{object, changeSchema.of(fleet, one)}
	})
	return c.sorted()
}

type objects struct {
	// keys is nil when all are chosen.
	keys       map[manifest.Key]bool
	tasks      []*manifest.Task
	workspaces []*manifest.Workspace
	gateways   []*manifest.Gateway
	models     []*manifest.Model
}

func choose(fleet *manifest.Fleet, keys []manifest.Key) objects {
	var chosen map[manifest.Key]bool
	if keys != nil {
		chosen = make(map[manifest.Key]bool, len(keys))
	}
	for _, key := range keys {
		chosen[key] = true
		// Else a plan narrowed to a task would get past the rules on its Gateway.
		if task := fleet.Tasks.Get(key); task != nil {
			for _, used := range task.Uses() {
				chosen[used] = true
			}
		}
	}
	return objects{chosen, pick(fleet.Tasks, chosen), pick(fleet.Workspaces, chosen), pick(fleet.Gateways, chosen), pick(fleet.Models, chosen)}
}

func pick[T any](all manifest.Objects[T], chosen map[manifest.Key]bool) (picked []*T) {
	if chosen == nil {
		for _, object := range all.All() {
			picked = append(picked, object)
		}
	}
	for key := range chosen {
		if object := all.Get(key); object != nil {
			picked = append(picked, object)
		}
	}
	return picked
}
