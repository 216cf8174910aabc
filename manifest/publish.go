package manifest

import (
	"maps"
	"reflect"
	"slices"

	"github.com/axsync/axsync/launch"
)

// draft returns a copy to edit. F may be nil.
func (f *Fleet) draft() *Fleet {
	if f == nil {
		f = &Fleet{}
	}
	return &Fleet{
		Settings: f.Settings, Tasks: f.Tasks.draft(), Workspaces: f.Workspaces.draft(), Gateways: f.Gateways.draft(), Models: f.Models.draft(),
		Layers: f.Layers.draft(),
	}
}

// publish makes the fleet of a valid revision from the last one, and returns what changed.
func (g *graph) publish(last *Fleet, settings Settings, hasConfig bool) (fleet *Fleet, changed []Key) {
	fleet = last.draft()
	fleet.Settings = settings
	var config *Object
	if hasConfig {
		config = &Object{Key: configKey, Position: Position{File: ConfigFile}}
	}
	if fleet.Layers.put(configKey, config, sameFile) {
		changed = append(changed, configKey)
	}
	for _, n := range g.pending {
		doc := n.document()
		if doc == nil {
			doc = &document{}
		}
		var differs bool
		switch {
		case n.key.Name == "": // A group is no object.
		case n.key.Kind == KindTask:
			differs = fleet.Tasks.put(n.key, n.task, sameTask)
		case n.key.Kind == KindWorkspace:
			differs = fleet.Workspaces.put(n.key, doc.workspace, func(a, b *Workspace) bool { return a.Digest == b.Digest && a.filedLike(b.Object) })
		case n.key.Kind == KindGateway:
			differs = fleet.Gateways.put(n.key, n.gateway, sameGateway)
		case n.key.Kind == KindSettings:
			var object *Object
			if doc.layer != nil {
				object = &doc.Object
			}
			differs = fleet.Layers.put(n.key, object, sameFile)
		case n.key.Kind == KindModel:
			differs = fleet.Models.put(n.key, doc.model, func(a, b *Model) bool { return a.Digest == b.Digest && a.filedLike(b.Object) })
		}
		if differs {
			changed = append(changed, n.key)
		}
		n.pending, n.publishedIn = false, doc.File
		g.forget(n)
	}
	g.pending = nil
	slices.SortFunc(changed, Key.Compare)
	return fleet, changed
}

func (o Object) filedLike(other Object) bool {
	return o.File == other.File && maps.Equal(o.Labels, other.Labels) && o.Matrix == other.Matrix && len(o.KeyLiterals) == len(other.KeyLiterals)
}

func sameFile(a, b *Object) bool { return a.File == b.File }

func sameGateway(a, b *Gateway) bool { return a.Digest == b.Digest && a.filedLike(b.Object) }

func sameTask(a, b *Task) bool {
	return a.LaunchHash == b.LaunchHash && a.OwnHash == b.OwnHash && a.Gateway == b.Gateway && a.Suspend == b.Suspend &&
		reflect.DeepEqual(&a.TaskSettings, &b.TaskSettings) && a.DependsOnHash == b.DependsOnHash &&
		a.Launch.Sensitive == b.Launch.Sensitive && a.filedLike(b.Object) && a.Egress.Equal(b.Egress) &&
		slices.EqualFunc(a.Launch.Workspaces, b.Launch.Workspaces, sameRepos)
}

// sameRepos sees what the hash leaves out: whether a branch is named.
func sameRepos(a, b launch.Binding) bool { return slices.Equal(a.Workspace.Git, b.Workspace.Git) }
