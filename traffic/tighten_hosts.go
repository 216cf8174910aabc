package traffic

import (
	"maps"
	"slices"

	"github.com/axsync/axsync/egress"
)

const (
	// maxNames is for how many hosts and ports a wildcard gives way. More are likely to change.
	maxNames = 50
	httpPort = 80
)

// narrowHosts names each host and port that was reached. It also returns the rules that it kept whole.
func (t *tightening) narrowHosts(flows map[string][]flow) (next draft, whole egress.Policy) {
	today := t.gateway.Egress
	// exact has what stands in for each of today's rules, both by target.
	exact := map[string]map[string]egress.Rule{}
	for _, f := range slices.Concat(slices.Collect(maps.Values(flows))...) {
		rule, isFound := today.Match(f.Host, f.Port, f.TLS)
		if !isFound { // a URL in the task's manifests gave the protocol
			rule, _ = today.Match(f.Host, f.Port, !f.TLS)
		}
		source := rule.Target()
		if exact[source] == nil {
			exact[source] = map[string]egress.Rule{}
		}
		rule.Host, rule.Port = f.Host, f.Port
		exact[source][rule.Target()] = rule
	}
	whole = t.keptWhole(exact)
	next.guessed = map[string]bool{}
	for _, source := range today {
		rules := slices.Collect(maps.Values(exact[source.Target()]))
		if has(whole, source) {
			rules = []egress.Rule{source}
		}
		for _, rule := range rules {
			next.policy = append(next.policy, rule)
			next.guessed[rule.Target()] = t.gateway.IsGuessed(source) && rule.Protocol.IsTLS() == (rule.Port != httpPort)
		}
	}
	next.policy = egress.NewPolicy(next.policy)
	return next, whole
}

func has(policy egress.Policy, rule egress.Rule) bool {
	return slices.ContainsFunc(policy, func(other egress.Rule) bool { return other.Host == rule.Host && other.Port == rule.Port })
}

// keptWhole finds the wildcards that names cannot replace, and the rules that go with them.
func (t *tightening) keptWhole(exact map[string]map[string]egress.Rule) (whole egress.Policy) {
	today := t.gateway.Egress
	claims := map[string]int{}
	for _, rules := range exact {
		for target := range rules {
			claims[target]++
		}
	}
	for _, rule := range today {
		names := slices.Collect(maps.Values(exact[rule.Target()]))
		// A host and port have one rule, so TLS and cleartext cannot both be named there.
		clashes := func(name egress.Rule) bool {
			return name.Target() != rule.Target() && (claims[name.Target()] > 1 || has(today, name))
		}
		switch {
		case len(names) > maxNames:
			t.note("%s stays, since it was used for %d hosts and ports.", rule.Target(), len(names))
		case slices.ContainsFunc(names, isUnnameable) || slices.ContainsFunc(names, clashes):
			t.note("%s stays, since it was used for something that no narrower rule can name.", rule.Target())
		default:
			continue
		}
		whole = append(whole, rule)
	}
	// A narrower rule may hold a host back from what the wildcard allows.
	for i := 0; i < len(whole); i++ {
		wide := whole[i]
		for _, rule := range today {
			sharesPort := rule.Port == wide.Port || rule.Port == egress.AnyPort || wide.Port == egress.AnyPort
			if sharesPort && slices.Contains(egress.PatternsCovering(rule.Host), wide.Host) && !has(whole, rule) {
				whole = append(whole, rule)
			}
		}
	}
	return whole
}

func isUnnameable(rule egress.Rule) bool { return !egress.CanName(rule.Host) }
