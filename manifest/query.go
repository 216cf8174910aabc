package manifest

import (
	"path"
	"slices"

	"github.com/axsync/axsync/egress"
)

// Under lists, sorted, the objects in a file or directory and the tasks that depend on them.
func (f *Fleet) Under(name string) []Key {
	name = path.Clean(name)
	var keys []Key
	shared := set[Key]{}
	collect := func(object Object) {
		if Within(object.File, name) {
			shared.add(object.Key)
			keys = append(keys, object.Key)
		}
	}
	for _, workspace := range f.Workspaces.All() {
		collect(workspace.Object)
	}
	for _, gateway := range f.Gateways.All() {
		collect(gateway.Object)
	}
	for _, model := range f.Models.All() {
		collect(model.Object)
	}
	for key, task := range f.Tasks.All() {
		if Within(task.File, name) || slices.ContainsFunc(task.Uses(), shared.has) {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, Key.Compare)
	return keys
}

// Uses lists the task's Workspaces, Gateway and Model.
func (t *Task) Uses() []Key {
	var keys []Key
	for _, b := range t.Launch.Workspaces {
		keys = append(keys, Key{KindWorkspace, t.Atespace, b.Workspace.Name})
	}
	if t.Gateway != "" {
		keys = append(keys, Key{KindGateway, t.Atespace, t.Gateway})
	}
	if t.Launch.Model != nil {
		keys = append(keys, Key{KindModel, t.Atespace, t.Launch.Model.Name})
	}
	return keys
}

// Origin is a line that allows a rule.
type Origin struct {
	Key
	Position
	// Implied says that no Gateway lists the host: the line names it for a task that has none.
	Implied bool `json:"implied,omitempty"`
}

// Origins returns the lines that allow one rule of t.Egress: a Gateway's host, or else a Git
// remote, an MCP endpoint or the Model. A Model whose key the rule carries is always among them.
func (f *Fleet) Origins(t *Task, rule egress.Rule) []Origin {
	var origins []Origin
	implied := t.Gateway == ""
	for _, key := range t.Uses() {
		if workspace := f.Workspaces.Get(key); workspace != nil && implied {
			for _, need := range workspace.needs {
				if targetOf(need.Rule) == targetOf(rule) {
					origins = append(origins, Origin{key, need.at, true})
				}
			}
		}
		if gateway := f.Gateways.Get(key); gateway != nil {
			for _, at := range gateway.linesCovering(rule) {
				origins = append(origins, Origin{key, at, false})
			}
		}
		if model := f.Models.Get(key); model != nil && model.api != nil && targetOf(model.api.Rule) == targetOf(rule) {
			if implied || rule.Headers != nil && slices.EqualFunc(rule.Headers, model.api.Headers, egress.Header.Equal) {
				origins = append(origins, Origin{key, model.api.at, implied})
			}
		}
	}
	return origins
}

// Line returns where a rule of g.Egress is first written.
func (g *Gateway) Line(rule egress.Rule) Position {
	if lines := g.lines[targetOf(rule)]; lines != nil {
		return lines[0]
	}
	return g.Position
}

// Image returns the image of the Workspace's profile, if it has one.
func (w *Workspace) Image() string { return w.profile.image }

func (g *Gateway) linesCovering(rule egress.Rule) []Position {
	if lines := g.lines[targetOf(rule)]; lines != nil {
		return lines
	}
	for _, tls := range []bool{rule.Protocol.IsTLS(), !rule.Protocol.IsTLS()} {
		if wider, found := g.Egress.Match(rule.Host, rule.Port, tls); found {
			return g.lines[targetOf(wider)]
		}
	}
	return nil
}

// SameTasks reports whether two fleets would run the same tasks in the same way.
func (f *Fleet) SameTasks(other *Fleet) bool {
	for key, task := range f.Tasks.All() {
		if twin := other.Tasks.Get(key); twin == nil || !sameTask(task, twin) {
			return false
		}
	}
	return f.Tasks.Len() == other.Tasks.Len()
}

// Keys lists every object.
func (f *Fleet) Keys() []Key {
	return slices.Concat(f.Tasks.Keys(), f.Workspaces.Keys(), f.Gateways.Keys(), f.Models.Keys())
}

// GatewayOf returns the Gateway that the task names, or nil.
func (f *Fleet) GatewayOf(t *Task) *Gateway {
	return f.Gateways.Get(Key{KindGateway, t.Atespace, t.Gateway})
}

// EgressOf is the task's policy, less what its Gateway has lost since the task was read.
// The task may be of an earlier revision.
func (f *Fleet) EgressOf(t *Task) egress.Policy {
	now := f.GatewayOf(t)
	if now == nil || now.Digest == t.gateway.Digest {
		return t.Egress
	}
	return egress.Take(t.Egress, t.gateway.Egress, now.Egress)
}
