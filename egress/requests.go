package egress

import (
	"slices"
	"strings"
)

// Requests are all that a host may be asked. A nil *Requests allows any request.
type Requests struct {
	Permits []Permit `json:"permits"`
}

// NewRequests sorts permits, which it takes over.
func NewRequests(permits []Permit) *Requests {
	slices.SortFunc(permits, comparePermits)
	return &Requests{slices.CompactFunc(permits, Permit.Equal)}
}

func comparePermits(a, b Permit) int { return strings.Compare(a.text, b.text) }

// Allows reports whether some permit does.
func (r *Requests) Allows(request Request) bool {
	return r == nil || slices.ContainsFunc(r.Permits, func(p Permit) bool { return p.Allows(request) })
}

// Covers reports whether one permit allows all that p does.
func (r *Requests) Covers(p Permit) bool {
	if r == nil {
		return true
	}
	// An edit leaves most permits as they are, so comparing two sets need not try each pair.
	_, isListed := slices.BinarySearchFunc(r.Permits, p, comparePermits)
	return isListed || slices.ContainsFunc(r.Permits, func(wider Permit) bool { return wider.covers(p) })
}

// AllowsAnyOf reports whether the rules allow some request that a permit does. A tool with no path
// is also looked for at each path where the rules have tools.
func (r *Requests) AllowsAnyOf(permit Permit) bool {
	return r == nil || slices.ContainsFunc(r.Permits, func(p Permit) bool {
		asked := permit
		if asked.isForUsualPaths() && p.kind == Tool {
			asked.place = p.place
		}
		_, meets := p.meet(asked)
		return meets
	})
}

// HasToolsAt reports whether a rule for tools holds at the path of a plain request.
func (r *Requests) HasToolsAt(request Request) bool {
	return r != nil && request.Kind == Plain &&
		slices.ContainsFunc(r.Permits, func(p Permit) bool { return p.kind == Tool && p.Allows(request.AsMCP()) })
}

// Sharing lists what the rules allow of a permit. For nil rules that is all of it.
func (r *Requests) Sharing(permit Permit) []Permit {
	if r.Covers(permit) {
		return []Permit{permit}
	}
	var shared []Permit
	for _, p := range r.Permits {
		if both, meets := p.meet(permit); meets && both.CheckStorable() == nil {
			shared = append(shared, both)
		}
	}
	return NewRequests(shared).Permits
}

// Equal reports whether both have the same permits.
func (r *Requests) Equal(other *Requests) bool {
	return r == other || r != nil && other != nil && slices.EqualFunc(r.Permits, other.Permits, Permit.Equal)
}

// beyond lists the permits of r that allow something that other does not. r is not nil.
func (r *Requests) beyond(other *Requests) []Permit {
	if other == nil || r.Equal(other) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Permits), other.Covers)
}

func (r *Requests) isWithin(other *Requests) bool {
	return other == nil || r != nil && len(r.beyond(other)) == 0
}

// meet allows nothing beyond either. It is r itself where other allows all of that.
func (r *Requests) meet(other *Requests) *Requests {
	switch {
	case r.isWithin(other):
		return r
	case other.isWithin(r):
		return other
	}
	permits := []Permit{}
	for _, p := range r.Permits {
		permits = append(permits, other.Sharing(p)...)
	}
	return NewRequests(permits)
}
