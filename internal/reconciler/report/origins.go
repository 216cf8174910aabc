package report

import (
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// maxOrigins bounds the lines that are named for one host, and the tasks that are asked for them.
const maxOrigins = 3

// trace finds the lines that grant or remove each host. The fleet may be nil.
func trace(groups []reachGroup, fleet *manifest.Fleet) []reachGroup {
	if fleet == nil {
		return groups
	}
	for _, group := range groups {
		atespace, name, _ := strings.Cut(group.gateway, "/")
		gateway := fleet.Gateways.Get(manifest.Key{Kind: manifest.KindGateway, Atespace: atespace, Name: name})
		for i, line := range group.lines {
			group.lines[i].origins = line.originsIn(fleet, gateway)
			group.lines[i].kept = line.keptIn(gateway)
		}
	}
	return groups
}

// originsIn finds none for a host whose line was deleted. The gateway may be nil.
func (l reachLine) originsIn(fleet *manifest.Fleet, gateway *manifest.Gateway) []manifest.Origin {
	entry := l.read()
	if gateway != nil {
		if line, isFound := gateway.RightLine(entry); isFound {
			return []manifest.Origin{line}
		}
	}
	if entry.Right.Kind != egress.Reach && entry.Right.Kind != egress.AnyBytes {
		return nil
	}
	host, port := entry.Endpoint.Host, entry.Endpoint.Port
	var origins []manifest.Origin
	switch {
	case !l.granted && gateway != nil:
		if removal, isRemoved := gateway.Removal(host, port); isRemoved && gateway.Egress.Reaching(host, port) == nil {
			origins = append(origins, removal)
		}
	case !l.granted:
	case l.tasks == nil && gateway != nil:
		for _, rule := range gateway.Egress.Reaching(host, port) {
			origins = append(origins, gateway.Origins(rule)...)
		}
	default:
		for _, change := range l.tasks[:min(len(l.tasks), maxOrigins)] {
			if task := fleet.Tasks.Get(change.Key); task != nil {
				for _, rule := range task.Egress.Reaching(host, port) {
					origins = append(origins, fleet.Origins(task, rule)...)
				}
			}
		}
	}
	// A Model's line gives the credential, and no Gateway's host.
	return slices.DeleteFunc(origins, func(origin manifest.Origin) bool {
		return origin.Kind == manifest.KindModel && !origin.Implied && l.credential == ""
	})
}

// originText gives "from shared/base.yaml:9 through axsync.yaml:4", or "" if no line is known.
func (l reachLine) originText() string {
	var routes []string
	for _, origin := range l.origins {
		route := placeOf(origin.Position)
		for _, step := range origin.Through {
			route += " through " + placeOf(step.Position)
		}
		if !slices.Contains(routes, route) && len(routes) < maxOrigins {
			routes = append(routes, route)
		}
	}
	switch {
	case routes == nil:
		return ""
	case l.granted:
		return "from " + strings.Join(routes, ", ")
	case l.read().Right.Kind == egress.OtherRequests:
		return "by the rules at " + routes[0]
	}
	return "removed at " + routes[0]
}
