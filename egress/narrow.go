package egress

import "slices"

// Narrows reports whether a task can do less under after than under before, and nothing
// more: it has no new host, port, right or credential, and no weaker protocol.
func Narrows(before, after Policy) bool {
	change := Compare(before, after)
	return change.Revokes() && !change.Grants()
}

// Within returns p itself if allowed covers all of it, and else what both allow.
func Within(p, allowed Policy) Policy {
	if !Compare(p, allowed).Revokes() {
		return p
	}
	return Intersect(p, allowed)
}

// Take removes from p what after has lost of before, and keeps the rest of p. A wildcard
// cannot have a hole, so of one that covers a loss only what after allows stays.
func Take(p, before, after Policy) Policy {
	if before.Equal(after) {
		return p
	}
	if p.Equal(before) {
		return Within(p, after)
	}
	earlier := neighbours{policy: before}
	untouched := slices.DeleteFunc(slices.Clone(p), func(rule Rule) bool { return losesPartOf(rule, &earlier, after) })
	if len(untouched) == len(p) {
		return p
	}
	return Intersect(p, NewPolicy(append(untouched, after...)))
}

// losesPartOf reports whether rule gives something that before allowed and after does not.
// The protocol of a Gateway's rule may be a guess, so only host and port decide what overlaps.
func losesPartOf(rule Rule, before *neighbours, after Policy) bool {
	for _, earlier := range before.of(rule.Host) {
		asEarlier := rule
		asEarlier.Protocol = earlier.Protocol
		cell, overlaps := overlapOf(asEarlier, earlier)
		if !overlaps {
			continue
		}
		had, _ := before.policy.covering(cell)
		has, stays := after.covering(cell)
		if !stays || isWeaker(had.Protocol, has.Protocol) && rule.Protocol == had.Protocol {
			return true
		}
		if len(had.rightsBeyond(has, true)) > 0 && len(rule.rightsBeyond(has, true)) > 0 {
			return true
		}
		for _, header := range rule.Headers {
			if slices.ContainsFunc(had.Headers, header.Equal) && !slices.ContainsFunc(has.Headers, header.Equal) {
				return true
			}
		}
	}
	return false
}

// isWeaker reports whether a allows what b does not: any bytes, where b admits only HTTP
// requests that the gateway can read.
func isWeaker(a, b Protocol) bool { return a == Passthrough && b == HTTPS }
