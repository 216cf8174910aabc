package egress

import (
	"net/http"
	"slices"
)

// mcpSegment ends the usual paths of an MCP server.
const mcpSegment = "mcp"

func (p Permit) isForUsualPaths() bool { return p.kind == Tool && p.place.isEmpty() }

// isUsualPath reports whether a path is "/", or ends in "/mcp" or "/mcp/".
func isUsualPath(path []string) bool {
	if last := len(path) - 1; last >= 0 && path[last] == "" {
		path = path[:last]
	}
	return len(path) == 0 || path[len(path)-1] == mcpSegment
}

// usualPathsIn returns a glob of usual paths within one that is not empty, if it has any.
func usualPathsIn(g glob) (glob, bool) {
	parts, last, mcp := slices.Clone(g.parts), len(g.parts)-1, part{prefix: mcpSegment}
	if g.deep && (last < 0 || parts[last] != mcp) {
		return glob{parts: append(parts, mcp)}, true
	}
	if parts[last] == (part{}) {
		last--
	}
	if last < 0 {
		return g, true
	}
	parts[last] = mcp
	return glob{parts: parts}, g.parts[last].covers(mcp)
}

var post = []string{http.MethodPost}

// Allows reports whether p matches a request. MCP travels in a POST, so a plain rule for that allows any tool.
func (p Permit) Allows(r Request) bool {
	switch {
	case p.kind == Plain && r.Kind == Tool:
		return p.subject.matches(post) && p.place.matches(r.place)
	case p.kind != r.Kind || r.subject != nil && !p.subject.matches(r.subject):
		return false
	case p.isForUsualPaths():
		return isUsualPath(r.place)
	}
	return r.place == nil || p.place.matches(r.place)
}

// covers reports whether p allows every request that other does.
func (p Permit) covers(other Permit) bool {
	place := other.place
	if other.isForUsualPaths() {
		place = glob{deep: true}
	}
	switch {
	case p.kind == Plain && other.kind == Tool:
		return p.subject.matches(post) && p.place.covers(place)
	case p.kind != other.kind || !p.subject.covers(other.subject):
		return false
	case p.isForUsualPaths():
		samples := make([]string, len(place.parts))
		for i, part := range place.parts {
			samples[i] = part.sample()
		}
		return other.isForUsualPaths() || !place.deep && isUsualPath(samples)
	}
	return p.place.covers(place)
}

// meet returns a permit within both, if any request is. It may leave out some of those.
func (p Permit) meet(other Permit) (Permit, bool) {
	switch {
	case p.covers(other):
		return other, true
	case other.covers(p):
		return p, true
	case p.kind == Plain && other.kind == Tool:
		p, other = other, p
	}
	subject, subjectsMeet := p.subject, p.kind == Tool && other.kind == Plain && other.subject.matches(post)
	if p.kind == other.kind {
		subject, subjectsMeet = p.subject.meet(other.subject)
	}
	if !subjectsMeet {
		return Permit{}, false
	}
	place, placesMeet := p.meetPlace(other)
	if !placesMeet {
		return Permit{}, false
	}
	return newPermit(p.kind, subject, place), true
}

func (p Permit) meetPlace(other Permit) (glob, bool) {
	switch {
	case p.isForUsualPaths() == other.isForUsualPaths():
		return p.place.meet(other.place)
	case p.isForUsualPaths():
		return usualPathsIn(other.place)
	}
	return usualPathsIn(p.place)
}

// Undermines reports whether p is a plain rule by which any tool can be called at a path of the tool's rule.
func (p Permit) Undermines(tool Permit) bool {
	if p.kind != Plain || tool.kind != Tool || !p.subject.matches(post) {
		return false
	}
	_, meets := p.meetPlace(tool)
	return meets
}
