// Package policy gives verdicts on a fleet and on a plan's changes. It does no I/O.
package policy

import (
	"cmp"
	"slices"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// Rules is one policy, ready to be checked. It is safe for concurrent use.
type Rules struct {
	policy     *manifest.Policy
	hosts      []manifest.HostPattern
	programs   map[manifest.Kind][]*program
	exemptions map[string][]manifest.Exemption
	zones      map[string]*time.Location
}

// Compile type-checks a policy; nil stands for one with nothing configured. It returns Rules
// only if there are no diagnostics, which are all errors.
func Compile(p *manifest.Policy) (*Rules, []manifest.Diagnostic) {
	r := &Rules{
		policy: cmp.Or(p, &manifest.Policy{}), programs: map[manifest.Kind][]*program{},
		exemptions: map[string][]manifest.Exemption{}, zones: map[string]*time.Location{},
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

// Signers returns the public keys of which one must have signed a commit, or nil for any commit.
func (r *Rules) Signers() []string { return r.policy.SignedBy }

// CheckObjects checks the objects that keys name, with what their tasks use and their atespaces'
// budgets. Nil keys stand for all objects; a key that the fleet lacks is skipped.
func (r *Rules) CheckObjects(fleet *manifest.Fleet, keys []manifest.Key, now time.Time) []plan.Violation {
	c := &check{Rules: r, fleet: fleet, now: now}
	chosen := choose(fleet, keys)
	c.builtins(chosen)
	c.budgets(chosen.tasks)
	evaluate(c, manifest.KindTask, chosen.tasks, func(t *manifest.Task) subject { return subject{t.Object, taskSchema.of(fleet, t)} })
	evaluate(c, manifest.KindWorkspace, chosen.workspaces, func(w *manifest.Workspace) subject { return subject{w.Object, workspaceSchema.of(fleet, w)} })
	evaluate(c, manifest.KindGateway, chosen.gateways, func(g *manifest.Gateway) subject { return subject{g.Object, gatewaySchema.of(fleet, g)} })
	evaluate(c, manifest.KindModel, chosen.models, func(m *manifest.Model) subject { return subject{m.Object, modelSchema.of(fleet, m)} })
	return c.sorted()
}

// CheckChanges checks the rules that are for Change. Fleet is what the changes lead to.
func (r *Rules) CheckChanges(fleet *manifest.Fleet, changes []*plan.Change, now time.Time) []plan.Violation {
	c := &check{Rules: r, fleet: fleet, now: now}
	evaluate(c, manifest.KindChange, changes, func(change *plan.Change) subject {
		object := objectAt(fleet, change.Key)
		object.Position = cmp.Or(object.Position, change.Position)
		return subject{object, changeSchema.of(fleet, change)}
	})
	return c.sorted()
}

// objectAt gives only the key for an object that has left the fleet.
func objectAt(fleet *manifest.Fleet, key manifest.Key) manifest.Object {
	switch {
	case fleet.Tasks.Get(key) != nil:
		return fleet.Tasks.Get(key).Object
	case fleet.Workspaces.Get(key) != nil:
		return fleet.Workspaces.Get(key).Object
	case fleet.Gateways.Get(key) != nil:
		return fleet.Gateways.Get(key).Object
	case fleet.Models.Get(key) != nil:
		return fleet.Models.Get(key).Object
	}
	return manifest.Object{Key: key}
}

type objects struct {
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
	return objects{pick(fleet.Tasks, chosen), pick(fleet.Workspaces, chosen), pick(fleet.Gateways, chosen), pick(fleet.Models, chosen)}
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
