package traffic

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
)

const (
	// Paths are cut shorter until a host has few enough rules to review.
	fewPermits = 30
	maxPermits = 200
	fullDepth  = 8
)

var (
	// isID matches a number, a UUID or a hash, which differs in the next request.
	isID = regexp.MustCompile(`^(\d+|[0-9a-fA-F-]{7,})$`).MatchString
	// numbered finds where a branch's or tag's number starts.
	numbered = regexp.MustCompile(`^([^\d%]+)\d[^/]*$`)
)

// rulesFor returns rules within today's that allow the requests, which are keyed by their text. It
// returns nil if it finds none.
func rulesFor(requests map[string]egress.Request, today *egress.Requests) *egress.Requests {
	var permits []egress.Permit
	for depth := fullDepth; depth >= 0 && (permits == nil || len(permits) > fewPermits); depth-- {
		permits = permitsFor(requests, today, depth, false)
		if len(permits) <= maxPermits && undermines(permits) {
			permits = permitsFor(requests, today, depth, true)
		}
		if permits == nil {
			return nil
		}
	}
	if len(permits) > maxPermits || undermines(permits) {
		return nil
	}
	return egress.NewRequests(permits)
}

func undermines(permits []egress.Permit) bool {
	return slices.ContainsFunc(permits, func(tool egress.Permit) bool {
		return tool.Kind() == egress.Tool && slices.ContainsFunc(permits, func(p egress.Permit) bool { return p.Undermines(tool) })
	})
}

// permitsFor checks each permit by what it allows, so no text of a task's can widen it unnoticed.
// It gives up past maxPermits. With toolsAsPosts, a tool's call is allowed as the POST that carries it.
func permitsFor(requests map[string]egress.Request, today *egress.Requests, depth int, toolsAsPosts bool) []egress.Permit {
	chosen := map[string]egress.Permit{}
	var rest []egress.Request
	for _, request := range requests {
		patterns := patternsFor(request.Permit(), depth, toolsAsPosts)
		if known, isKnown := chosen[patterns[0]]; isKnown && known.Allows(request) {
			continue
		}
		permit, isFound := firstFitting(patterns, request, today)
		if isFound {
			chosen[permit.String()] = permit
		} else {
			rest = append(rest, request)
		}
		if len(chosen) > maxPermits {
			return slices.Collect(maps.Values(chosen))
		}
	}
	// The start of a push, and an MCP message that calls no tool, mostly pass by another's permit.
	found := &egress.Requests{Permits: slices.Collect(maps.Values(chosen))}
	for _, request := range slices.DeleteFunc(rest, found.Allows) {
		if today == nil {
			return nil
		}
		permit := today.Permits[slices.IndexFunc(today.Permits, func(p egress.Permit) bool { return p.Allows(request) })]
		chosen[permit.String()] = permit
	}
	// An item of git always allows a fetch.
	for _, permit := range slices.Collect(maps.Values(chosen)) {
		if permit.Kind() == egress.Push {
			fetch, err := egress.FetchPermit(permit.Subject())
			if err != nil {
				return nil
			}
			chosen[fetch.String()] = fetch
		}
	}
	return withoutCovered(slices.Collect(maps.Values(chosen)))
}

// withoutCovered drops the plain permits that another makes needless.
func withoutCovered(permits []egress.Permit) []egress.Permit {
	for i := len(permits) - 1; i >= 0; i-- {
		others := slices.Concat(permits[:i], permits[i+1:])
		if permits[i].Kind() == egress.Plain && (&egress.Requests{Permits: others}).Covers(permits[i]) {
			permits = others
		}
	}
	return permits
}

func firstFitting(patterns []string, request egress.Request, today *egress.Requests) (egress.Permit, bool) {
	for _, pattern := range patterns {
		permit, err := egress.ParsePermit(pattern)
		if err == nil && permit.Allows(request) && today.Covers(permit) {
			return permit, true
		}
	}
	return egress.Permit{}, false
}

// patternsFor lists the texts of permits that are as wide as a request's own or wider, the best first.
func patternsFor(own egress.Permit, depth int, toolsAsPosts bool) []string {
	kind, subject, place := own.Kind(), own.Subject(), own.Place()
	switch {
	case kind == egress.Tool && toolsAsPosts:
		return []string{"POST " + place}
	case kind == egress.Tool && subject == "": // which no permit can say
		return []string{""}
	case kind == egress.Push && place != "":
		return []string{"push " + subject + " " + branchPattern(place), own.String()}
	case kind != egress.Plain:
		return []string{own.String()}
	}
	segments := strings.Split(place[1:], "/")
	if depth < fullDepth && len(segments) > depth {
		segments = append(segments[:depth], "**")
	}
	withIDs := subject + " /" + strings.Join(segments, "/")
	for i, segment := range segments {
		if isID(segment) && strings.ContainsAny(segment, "0123456789") {
			segments[i] = "*"
		}
	}
	return []string{subject + " /" + strings.Join(segments, "/"), withIDs}
}

// branchPattern gives agent/* for agent/fix, fix-* for fix-12 and refs/tags/v* for a version. It leaves main alone.
func branchPattern(branch string) string {
	if i := strings.LastIndex(branch, "/"); i >= 0 && !strings.HasPrefix(branch, "refs/") {
		return branch[:i] + "/*"
	}
	if strings.HasSuffix(numbered.ReplaceAllString(branch, "$1"), "/") {
		return branch
	}
	return numbered.ReplaceAllString(branch, "$1*")
}
