package egress

import (
	"strconv"
	"strings"
)

// Entry is a right at a target. A Change, which plans store and rules read, lists entries by their text.
type Entry struct {
	Endpoint Endpoint
	Right    Right
}

// String gives the target, and a space and the right unless that is plain reach.
func (e Entry) String() string {
	if e.Right.Kind == Reach {
		return e.Endpoint.Target()
	}
	return e.Endpoint.Target() + " " + e.Right.String()
}

// ParseEntry reads what String writes.
func ParseEntry(text string) Entry {
	target, right := SplitEntry(text)
	return Entry{EndpointOf(target), ParseRight(right)}
}

// SplitEntry parts the text of an entry into that of its target and that of its right, which may be empty.
func SplitEntry(entry string) (target, right string) {
	target, right, _ = strings.Cut(entry, " ")
	return target, right
}

// EndpointOf reads only the target of an entry, or what Target writes.
func EndpointOf(entry string) Endpoint {
	target, _ := SplitEntry(entry)
	host, digits, _ := strings.Cut(target, ":")
	port, _ := strconv.Atoi(digits) // "*" gives AnyPort.
	return Endpoint{host, port}
}

// Includes reports whether another entry's right is part of what e gives or takes.
func (e Entry) Includes(other Entry) bool {
	return e.Endpoint.Covers(other.Endpoint) && e.Right.includes(other.Right)
}

// Entry is a right at the rule's target.
func (r Rule) Entry(right Right) Entry { return Entry{Endpoint{r.Host, r.Port}, right} }

// Rights lists as entries the Rights of every rule. It is never nil.
func (p Policy) Rights() []string {
	entries := []string{}
	for _, rule := range p {
		for _, right := range rule.Rights() {
			entries = append(entries, rule.Entry(right).String())
		}
	}
	return entries
}

// rightsBeyond lists as entries the rights that p has and other lacks. A target that other does
// not reach has all of its rights listed if it is gained, and none if it is lost.
func rightsBeyond(p, other Policy, asLoss bool) (entries []string) {
	for _, cell := range extraCells(p, other) {
		own, isReached := p.covering(cell)
		rival, isShared := other.covering(cell)
		var rights []Right
		switch {
		case isReached && isShared:
			rights = own.rightsBeyond(rival, asLoss)
		case isReached && !asLoss:
			rights = own.Rights()
		}
		for _, right := range rights {
			entries = append(entries, cell.Entry(right).String())
		}
	}
	return distinct(entries)
}

// extraCells are where a rule of either policy that IsExtra meets any rule.
func extraCells(p, other Policy) []Rule {
	return append(cells(p, other, Rule.IsExtra), cells(other, p, Rule.IsExtra)...)
}
