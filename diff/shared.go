package diff

import (
	"strconv"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// Shared is how a Workspace, a Gateway or a Model differs from its record. These have no
// live side: Substrate sees them only inside tasks.
type Shared struct {
	manifest.Key
	manifest.Position
	// Desired is nil when the object has left Git.
	Desired *state.Shared
	Record  *state.Record
	// Unseen is as for Sides.
	Unseen error

	Differs bool
	Fields  []Field
	Egress  egress.Change
	// Origins has the lines behind the targets of Egress.
	Origins map[string][]manifest.Origin
}

// CompareShared finds the differences of one object that is not a Task.
func CompareShared(fleet *manifest.Fleet, key manifest.Key, record *state.Record) *Shared {
	shared := &Shared{Key: key, Record: record}
	shared.Desired, shared.Position = Summarize(fleet, key)
	var before, after state.Shared
	if record != nil {
		before = *record.Shared
	}
	if shared.Desired != nil {
		after = *shared.Desired
	}
	if shared.Differs = before.Digest != after.Digest; !shared.Differs {
		return shared
	}
	var f fields
	f.shown("git", strings.Join(before.Repos, ", "), strings.Join(after.Repos, ", "))
	f.shown("files", words(before.Files), words(after.Files))
	f.shown("mcp", words(before.MCPServers), words(after.MCPServers))
	f.shown("listeners", ListenersText(before.Listeners), ListenersText(after.Listeners))
	f.shown("provider", before.Provider, after.Provider)
	f.shown("model", before.Model, after.Model)
	shared.Fields, shared.Egress = f.list, egress.Compare(before.Egress, after.Egress)
	if gateway := fleet.Gateways.Get(key); gateway != nil {
		shared.Origins = gateway.Trace(shared.Egress)
	}
	return shared
}

// Summarize returns what is recorded of a shared object, or nil if the fleet lacks it.
func Summarize(fleet *manifest.Fleet, key manifest.Key) (*state.Shared, manifest.Position) {
	if gateway := fleet.Gateways.Get(key); gateway != nil {
		return &state.Shared{Digest: gateway.Digest, Egress: gateway.Egress, Listeners: gateway.Listeners}, gateway.Position
	}
	if model := fleet.Models.Get(key); model != nil {
		return &state.Shared{Digest: model.Digest, Provider: model.Launch.Provider, Model: model.Launch.Model}, model.Position
	}
	if layer := fleet.Layers.Get(key); layer != nil {
		// Only its file is recorded, by which its removal can be proved.
		return &state.Shared{Digest: key.Name}, layer.Position
	}
	workspace := fleet.Workspaces.Get(key)
	if workspace == nil {
		return nil, manifest.Position{}
	}
	summary := &state.Shared{Digest: workspace.Digest}
	for _, repo := range workspace.Setup.Git {
		summary.Repos = append(summary.Repos, display.Redact(repoText(repo)))
	}
	for _, file := range workspace.Setup.Files {
		summary.Files = append(summary.Files, file.Path)
	}
	for _, server := range workspace.Setup.MCPServers {
		summary.MCPServers = append(summary.MCPServers, server.Name)
	}
	return summary, workspace.Position
}

// ListenersText gives "8080/HTTP 8494/gRPC".
func ListenersText(listeners []manifest.Listener) string {
	ports := make([]string, len(listeners))
	for i, listener := range listeners {
		ports[i] = strings.TrimSuffix(strconv.Itoa(listener.Port)+"/"+listener.Protocol, "/")
	}
	return words(ports)
}
