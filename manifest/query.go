package manifest

import (
	"path"
	"slices"

	"github.com/axsync/axsync/egress"
)

// Under lists, sorted, the objects in a file or directory and the Gateways and tasks that depend on them.
func (f *Fleet) Under(name string) []Key {
	name = path.Clean(name)
	var keys []Key
	shared := set[Key]{}
	isWithin := func(file string) bool { return Within(file, name) }
	collect := func(object Object, layerFiles ...string) {
		if isWithin(object.File) || slices.ContainsFunc(layerFiles, isWithin) {
			shared.add(object.Key)
			keys = append(keys, object.Key)
		}
	}
	for _, workspace := range f.Workspaces.All() {
		collect(workspace.Object)
	}
	for _, gateway := range f.Gateways.All() {
		collect(gateway.Object, gateway.layerFiles...)
	}
	for _, model := range f.Models.All() {
		collect(model.Object)
	}
	for key, task := range f.Tasks.All() {
		if isWithin(task.File) || slices.ContainsFunc(task.layerFiles, isWithin) || slices.ContainsFunc(task.Uses(), shared.has) {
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

// Image returns the image of the Workspace's profile, if it has one.
func (w *Workspace) Image() string { return w.profile.image }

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
