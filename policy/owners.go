package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// confine denies what a team's files define outside its atespaces.
func (c *check) confine(chosen objects) {
	if len(c.policy.Owners) == 0 {
		return
	}
	var strays []manifest.Place
	for key, layer := range c.fleet.Layers.All() {
		document := manifest.Place{Key: key, Position: layer.Position}
		// axsync.yaml is in no atespace. Its edits are judged by what they change.
		if key.Atespace != "" && c.confineOne(document.Key, document, chosen.keys == nil || chosen.keys[key]) {
			strays = append(strays, document)
		}
	}
	check := func(object manifest.Object, layerFiles func() []string) {
		c.confineOne(object.Key, manifest.Place{Key: object.Key, Position: object.Position}, true)
		for _, document := range strays {
			if layerFiles != nil && document.Atespace == object.Atespace && slices.Contains(layerFiles(), document.File) {
				c.confineOne(object.Key, document, true)
			}
		}
	}
	for _, task := range chosen.tasks {
		check(task.Object, func() []string { return c.fleet.LayerFiles(task) })
	}
	for _, gateway := range chosen.gateways {
		check(gateway.Object, gateway.LayerFiles)
	}
	for _, workspace := range chosen.workspaces {
		check(workspace.Object, nil)
	}
	for _, model := range chosen.models {
		check(model.Object, nil)
	}
}

// confineOne reports whether a document lies in a team's files and outside its atespaces.
// With deny, that counts against the object.
func (c *check) confineOne(object manifest.Key, document manifest.Place, deny bool) (isStray bool) {
	for _, owner := range c.policy.Owners {
		if owner.HasAtespace(document.Atespace) || !owner.HasFile(document.File) {
			continue
		}
		if deny {
			c.violations = append(c.violations, plan.Violation{
				Rule: manifest.RuleOwners, Severity: plan.Deny, Object: &object, Position: document.Position,
				Message: fmt.Sprintf("%s may define objects only in %s, and not in the atespace %s", owner.Name(), strings.Join(owner.Atespaces, ", "), document.Atespace),
			})
		}
		return true
	}
	return false
}

// AskOwners asks, for each change, the approvers of every entry that has its atespace.
func (r *Rules) AskOwners(changes []*plan.Change) (questions []plan.Violation) {
	for _, change := range changes {
		for _, owner := range r.policy.Owners {
			if owner.Approvers != nil && owner.HasAtespace(change.Atespace) {
				questions = append(questions, plan.Violation{
					Rule: manifest.RuleOwners, Severity: plan.RequireApproval, Object: &change.Key, Position: change.Position,
					Message: "a change in " + change.Atespace + " needs its owners' review", Approvers: owner.Approvers,
				})
			}
		}
	}
	return questions
}
