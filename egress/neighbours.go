package egress

import (
	"cmp"
	"slices"
)

// At returns the rules for exactly this host pattern.
func (p Policy) At(pattern string) Policy {
	first, _ := slices.BinarySearchFunc(p, pattern, func(rule Rule, host string) int { return cmp.Compare(rule.Host, host) })
	end := first
	for end < len(p) && p[end].Host == pattern {
		end++
	}
	return p[first:end]
}

// above returns, in order, the rules whose pattern covers a host.
func (p Policy) above(host string) (rules []Rule) {
	patterns := PatternsCovering(host)
	slices.Sort(patterns)
	for _, pattern := range slices.Compact(patterns) {
		rules = append(rules, p.At(pattern)...)
	}
	return rules
}

// neighbours finds the rules of a policy that a host pattern can overlap, so that comparing
// two policies need not try each pair of rules.
type neighbours struct {
	policy Policy
	// below has, for each "*." pattern, the rules of the names that it covers. It is made when first needed.
	below map[string][]Rule
}

// of returns the rules in order.
func (n *neighbours) of(host string) []Rule {
	switch {
	case host == AnyHost:
		return n.policy
	case !IsWildcard(host):
		return n.policy.above(host)
	case n.below == nil:
		n.below = map[string][]Rule{}
		for _, rule := range n.policy {
			if parent := PatternsCovering(rule.Host)[1]; !IsWildcard(rule.Host) {
				n.below[parent] = append(n.below[parent], rule)
			}
		}
	}
	// "*" sorts before every character of a name.
	return append(n.policy.above(host), n.below[host]...)
}
