package egress

import "slices"

// Intersect returns a policy that allows nothing beyond either one. It holds while a task's
// old code has lost what was revoked and must not get what is granted.
func Intersect(before, after Policy) Policy {
	both := intersect(before, after)
	isTooWide := func() bool {
		return slices.ContainsFunc(both, Rule.isWildcard) && (Compare(before, both).Grants() || Compare(after, both).Grants())
	}
	// A wildcard could reach a host that a narrower rule shielded: first its headers go, and then it does.
	if isTooWide() {
		for i, rule := range both {
			if rule.isWildcard() {
				both[i].Headers = nil
			}
		}
		if isTooWide() {
			return slices.DeleteFunc(both, Rule.isWildcard)
		}
	}
	return both
}

func (r Rule) isWildcard() bool { return r.Port == AnyPort || IsWildcard(r.Host) }

func intersect(before, after Policy) Policy {
	// Where two rules cross, what both allow is the target of neither.
	crossings := cells(before, after, func(rule Rule) bool { return rule.isWildcard() || rule.Protocol == TCP })
	var rules []Rule
	for _, rule := range slices.Concat(after, before, crossings) {
		old, wasAllowed := before.covering(rule)
		next, staysAllowed := after.covering(rule)
		if !wasAllowed || !staysAllowed {
			continue
		}
		rule.Protocol = next.Protocol
		if isWeaker(next.Protocol, old.Protocol) || next.Protocol == TCP {
			rule.Protocol = old.Protocol
		}
		rule.Headers = slices.DeleteFunc(slices.Clone(next.Headers), func(header Header) bool {
			return !slices.ContainsFunc(old.Headers, header.Equal)
		})
		rule.Requests, rule.Meter = next.Requests.meet(old.Requests), next.Meter.meet(old.Meter)
		rules = append(rules, rule)
	}
	return NewPolicy(rules)
}
