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
	slices.SortFunc(permits, func(a, b Permit) int { return strings.Compare(a.text, b.text) })
	return &Requests{slices.CompactFunc(permits, Permit.Equal)}
}

// Allows reports whether some permit does.
func (r *Requests) Allows(request Request) bool {
	return r == nil || slices.ContainsFunc(r.Permits, func(p Permit) bool { return p.Allows(request) })
}

// Covers reports whether one permit allows all that p does.
func (r *Requests) Covers(p Permit) bool {
	return r == nil || slices.ContainsFunc(r.Permits, func(wider Permit) bool { return wider.covers(p) })
}

// HasToolsAt reports whether a rule for tools holds at the path of a plain request.
func (r *Requests) HasToolsAt(request Request) bool {
	return r != nil && request.Kind == Plain &&
		slices.ContainsFunc(r.Permits, func(p Permit) bool { return p.kind == Tool && p.Allows(request.AsMCP()) })
}

// Sharing lists what the rules allow of a permit. For nil rules that is all of it.
func (r *Requests) Sharing(permit Permit) []Permit {
	return r.meet(&Requests{[]Permit{permit}}).Permits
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
		for _, q := range other.Permits {
			if both, meets := p.meet(q); meets {
				permits = append(permits, both)
			}
		}
	}
	return NewRequests(permits)
}
