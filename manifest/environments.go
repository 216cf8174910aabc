package manifest

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/egress"
)

var environmentFields = []string{"vars", "include", "defaults", "tasks", "gateways", "rollout", "policy", "after"}

// environment returns the fields of the chosen environment, which are all unset if there is none.
func (v value) environment(chosen string) fields {
	found := v.child(nil, "", "")
	v.each(func(key, item value) {
		if key.node.Value == chosen {
			found = item
		}
	})
	return found.fields(environmentFields...)
}

func (v value) includePatterns() []string {
	if v.is(yaml.SequenceNode) && len(v.node.Content) == 0 {
		v.fail("is empty", "leave it out to include every file")
	}
	return v.pathPatterns()
}

// checkChoice reports whether the environment that the command line chose can be read.
func (v value) checkChoice(chosen string) bool {
	var names []string
	v.each(func(key, _ value) { names = append(names, key.node.Value) })
	choices := "pass --env with one of: " + strings.Join(distinct(slices.Clone(names)), ", ")
	switch {
	case slices.Contains(names, chosen), chosen == "" && names == nil:
		return true
	case names == nil && egress.IsLabel(chosen):
		v.d.add(warningAt(Position{}, "no environments are declared, so "+quote(chosen)+" only names the owner of the tasks", ""))
		return true
	case names == nil:
		v.d.add(errorAt(Position{}, "the environment "+quote(chosen)+" is not a valid name", labelRule))
	case chosen == "":
		v.fail("are declared, and none is chosen", choices+"; `axsync adopt` moves tasks that were applied with none into one")
	default:
		v.fail("has no "+quote(chosen), choices)
	}
	return false
}

// checkOtherEnvironments finds a slip in an environment before it is that one's turn.
// It returns what they include.
func checkOtherEnvironments(top fields, chosen string) (included []string) {
	d := top.of.d
	top.get("environments").each(func(key, item value) {
		if !egress.IsLabel(key.node.Value) {
			key.fail("is not a valid name", labelRule)
		}
		if key.node.Value == chosen {
			return
		}
		// Its variables may come from a command line that is not this one.
		item.d = &decoder{file: d.file, subject: d.subject, lines: d.lines, scope: &scope{}, lacksVariables: true}
		f := item.fields(environmentFields...)
		f.get("vars").variables()
		included = append(included, f.get("include").includePatterns()...)
		if !f.get("include").isSet() {
			included = append(included, "**")
		}
		var unused layer
		unused.readDefaults(f.get("defaults"))
		unused.readTasks(f.get("tasks"))
		unused.readGateways(f.get("gateways"))
		readSettings(top, f)
		d.errors = append(d.errors, item.d.errors...)
	})
	return included
}

func (c *config) readVariables(top, environment fields, options Options) {
	maps.Copy(c.scope.variables, top.get("vars").variables())
	maps.Copy(c.scope.variables, environment.get("vars").variables())
	maps.Copy(c.scope.variables, options.Vars)
}
