package manifest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/axsync/axsync/egress"
)

// derivation makes a Gateway from its manifest, its bases and the entries that match it.
type derivation struct {
	Gateway
	findings
	// rules has each host's rules by port, and own the targets that are still the manifest's.
	rules map[string]map[int]egress.Rule
	own   set[target]
}

func newDerivation(written *Gateway) *derivation {
	d := &derivation{Gateway: *written, rules: map[string]map[int]egress.Rule{}, own: set[target]{}}
	d.origins, d.guessed, d.removals = map[target][]Origin{}, set[target]{}, map[target]Origin{}
	d.requests = map[string]hostRequests{}
	for _, rule := range written.Egress {
		at := targetOf(rule)
		d.allow(rule, written.guessed.has(at), written.origins[at])
		d.own.add(at)
	}
	return d
}

// allow adds a rule. Substrate allows one for a host and port, so the first stays.
func (d *derivation) allow(rule egress.Rule, guessed bool, origins []Origin) {
	at := targetOf(rule)
	if _, listed := d.rules[at.host][at.port]; !listed {
		if d.rules[at.host] == nil {
			d.rules[at.host] = map[int]egress.Rule{}
		}
		d.rules[at.host][at.port] = rule
		if guessed {
			d.guessed.add(at)
		}
	}
	for _, origin := range origins {
		// Two bases may share a third, whose line is told once.
		if !slices.ContainsFunc(d.origins[at], func(known Origin) bool { return known.Position == origin.Position }) {
			d.origins[at] = append(d.origins[at], origin)
		}
	}
}

// inherit takes a base's hosts, ports, protocols and request rules, and never its credentials.
func (d *derivation) inherit(base *Gateway, at Position) {
	through := func(origin Origin) Origin {
		origin.Through = append(slices.Clip(origin.Through), Place{d.Key, at})
		return origin
	}
	for _, rule := range base.Egress {
		rule.Headers = nil
		origins := slices.Clone(base.origins[targetOf(rule)])
		for i := range origins {
			origins[i] = through(origins[i])
		}
		d.allow(rule, base.guessed.has(targetOf(rule)), origins)
	}
	for removed, origin := range base.removals {
		d.removals[removed] = through(origin)
	}
	for host, rules := range base.requests {
		d.requests[host] = d.requests[host].join(rules)
	}
	d.depth = max(d.depth, base.depth+1)
	d.layerFiles = append(append(d.layerFiles, base.File), base.layerFiles...)
}

// apply adds and then removes an entry's hosts, and returns the claims that this meets. Its
// request rules for a host replace those that the host has so far.
func (d *derivation) apply(entry *layerEntry[gatewayEdit]) []*claim {
	edit := entry.gives
	if entry.isInSettings() {
		d.layerFiles = append(d.layerFiles, entry.at.File)
	}
	for _, added := range edit.add {
		d.allow(added.Rule, true, []Origin{{Place: Place{d.Key, added.at}}})
	}
	for _, added := range edit.tcp {
		d.allowTCP(added)
	}
	maps.Copy(d.requests, edit.requests)
	met := []*claim{edit.matches}
	for _, r := range edit.remove {
		if d.remove(r) {
			met = append(met, r.finds)
		}
	}
	for _, r := range edit.remove {
		if wider, found := d.stillCovering(r); found {
			met = append(met, r.finds)
			d.add(errorAt(r.finds.Position,
				fmt.Sprintf("%s still reaches %s by %s at %s", d.Key, r, wider.Target(), d.origins[targetOf(wider)][0].location()),
				"Substrate cannot leave a hole in a wildcard; remove that too, and add the hosts that are needed"))
		}
	}
	return met
}

// allowTCP replaces a rule for the same host and port, unless that would end the reading of its requests.
func (d *derivation) allowTCP(added sourcedRule) {
	at := targetOf(added.Rule)
	if read, _ := d.policy(d.own.has).Match(at.host, at.port, true); read.Protocol == egress.HTTPS {
		d.add(errorAt(added.at, fmt.Sprintf("tcp would pass %s on unread, and %s has an https rule for it", added.Target(), d.Key), "keep one"))
		return
	}
	d.drop(at)
	d.allow(added.Rule, false, []Origin{{Place: Place{d.Key, added.at}}})
}

// reached returns the claims of an entry's request rules that the Gateway meets. A host that a layer removed counts.
func (d *derivation) reached(edit gatewayEdit) (met []*claim) {
	for host, one := range edit.reached {
		isListed := func(pattern string) bool { return d.rules[pattern] != nil }
		isRemoved := func(at target) bool { return at.host == host }
		if slices.ContainsFunc(egress.PatternsCovering(host), isListed) || slices.ContainsFunc(slices.Collect(maps.Keys(d.removals)), isRemoved) {
			met = append(met, one)
		}
	}
	return met
}

// restrict puts the request rules into Egress.
func (d *derivation) restrict() {
	for _, host := range slices.Sorted(maps.Keys(d.requests)) {
		if problem, isFound := d.requests[host].check(host); isFound {
			d.add(problem)
		}
	}
	for _, rule := range d.Egress {
		if rules, isListed := d.requests[rule.Host]; isListed && rule.Protocol == egress.TCP {
			d.add(errorAt(d.Line(rule), fmt.Sprintf("tcp to %s would get round the request rules at %s", rule.Target(), rules.at.location()), "keep one"))
		}
	}
	restricted, leaky := restrict(d.Egress, d.requests)
	if leaky != "" {
		d.add(errorAt(d.requests[leaky].at, fmt.Sprint(d.Key, " ", bothWays(leaky)), "narrow the wildcard that it does not need"))
	}
	// A rule that stands in for a wildcard has that one's lines.
	for _, rule := range restricted {
		if at := targetOf(rule); d.origins[at] == nil {
			wider, _ := d.Egress.Match(rule.Host, rule.Port, rule.Protocol.IsTLS())
			d.origins[at] = d.origins[targetOf(wider)]
			if d.guessed.has(targetOf(wider)) {
				d.guessed.add(at)
			}
		}
	}
	d.Egress = restricted
}

func (d *derivation) remove(r removal) (found bool) {
	for port := range d.rules[r.host] {
		if r.covers(port) {
			d.drop(target{r.host, port})
			d.removals[target{r.host, port}] = Origin{Place: Place{d.Key, r.finds.Position}}
			found = true
		}
	}
	return found
}

func (d *derivation) drop(at target) {
	delete(d.rules[at.host], at.port)
	delete(d.origins, at)
	delete(d.guessed, at)
	delete(d.own, at)
}

func (d *derivation) stillCovering(r removal) (egress.Rule, bool) {
	for _, pattern := range egress.PatternsCovering(r.host) {
		for _, port := range slices.Sorted(maps.Keys(d.rules[pattern])) {
			if port == egress.AnyPort || r.covers(port) {
				return d.rules[pattern][port], true
			}
		}
	}
	return egress.Rule{}, false
}

func (d *derivation) policy(includes func(target) bool) egress.Policy {
	var rules []egress.Rule
	for _, ports := range d.rules {
		for _, rule := range ports {
			if includes(targetOf(rule)) {
				rules = append(rules, rule)
			}
		}
	}
	return egress.NewPolicy(rules)
}

func (d *derivation) finish() *Gateway {
	// The narrowest rule wins, so a layer's could take the place of the manifest's https rule and its credential.
	own := d.policy(d.own.has)
	d.Egress = d.policy(func(at target) bool {
		wider, _ := own.Match(at.host, at.port, true)
		return d.own.has(at) || wider.Protocol != egress.HTTPS || !d.rules[at.host][at.port].Protocol.IsTLS()
	})
	if len(d.requests) > 0 {
		d.restrict()
	}
	gateway := d.Gateway
	gateway.layerFiles = distinct(gateway.layerFiles)
	gateway.seal()
	return &gateway
}
