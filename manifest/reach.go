package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/axsync/axsync/egress"
)

// reach is what a task may connect to.
type reach struct {
	policy egress.Policy
	// built is false when the policy is the Gateway's own.
	built    bool
	problem  string
	warnings []Diagnostic
}

// reachBuilder derives a task's policy from its Gateway's, or from nothing.
type reachBuilder struct {
	reach
	gateway *Gateway
	// exact holds the rules that are added to the Gateway's, or replace one of them.
	exact map[target]egress.Rule
	// cleartext says how each target that a manifest names is spoken to.
	cleartext map[target]bool
}

func reachOf(p parts) reach {
	b := reachBuilder{gateway: p.gateway, exact: map[target]egress.Rule{}, cleartext: map[target]bool{}}
	if p.gateway != nil {
		b.policy = p.gateway.Egress
	}
	for _, workspace := range p.workspaces {
		for _, need := range workspace.needs {
			if !b.admit(need.Rule) {
				b.lacks(workspace.Key, need)
			}
		}
		if p.gateway != nil && len(p.gateway.requests) > 0 {
			b.warnings = append(b.warnings, refusedNeeds(workspace, p.gateway)...)
		}
	}
	for _, token := range p.tokens {
		// A token opens no host.
		if named, isNamed := b.exact[targetOf(token)]; b.gateway != nil && b.gatewayCarries(token) || isNamed && named.Protocol.IsTLS() {
			b.admit(token)
		}
	}
	if p.model != nil && p.model.api != nil && !b.admit(p.model.api.Rule) && p.modelNeeded {
		b.lacks(p.model.Key, *p.model.api)
	}
	b.built = len(b.exact) > 0 || p.meter != egress.Meter{}
	if b.built {
		b.build(p)
	}
	return b.reach
}

func (b *reachBuilder) build(p parts) {
	b.policy = egress.NewPolicy(slices.Concat(slices.Collect(maps.Values(b.exact)), b.policy))
	var unruled, unmetered string
	if b.gateway != nil {
		b.policy, unruled = restrict(b.policy, b.gateway.requests)
	}
	if p.meter != (egress.Meter{}) {
		b.policy, unmetered = meterModelHosts(b.policy, p.model, p.meter)
	}
	if host := cmp.Or(unruled, unmetered); host != "" {
		b.problem = bothWays(host)
	}
	if !fitsSubstrate(b.policy) {
		b.problem = tooManyRules
	}
}

func (b *reachBuilder) gatewayCarries(rule egress.Rule) bool {
	_, found := b.gateway.Egress.Match(rule.Host, rule.Port, true)
	return found
}

// admit makes the policy carry a connection that a manifest names, and reports false if
// the Gateway does not allow it. It never adds a host or a port to a Gateway's.
func (b *reachBuilder) admit(need egress.Rule) bool {
	at, tls := targetOf(need), need.Protocol.IsTLS()
	if b.gateway == nil {
		b.claim(need)
		b.exact[at] = need
		return true
	}
	allowed, found := b.gateway.Egress.Match(need.Host, need.Port, tls)
	other, otherFound := b.gateway.Egress.Match(need.Host, need.Port, !tls)
	guessed := found && b.gateway.guessed.has(targetOf(allowed)) || !found && otherFound && b.gateway.guessed.has(targetOf(other))
	switch {
	case !found && !guessed:
		return false
	case !found:
		b.exact[at] = need
	case need.Headers != nil && allowed.Protocol == egress.TCP:
		b.problem = max(b.problem, fmt.Sprintf("needs a key added at %s, which the tcp setting of %s passes on unread", need.Target(), b.gateway.Key))
	case need.Headers != nil && allowed.Headers == nil:
		if otherFound && targetOf(other) == at {
			b.clash(need)
		}
		b.exact[at] = need
	}
	if guessed {
		b.claim(need)
	}
	return true
}

// claim notes how a target is spoken to. Substrate cannot allow both ways in exact rules.
func (b *reachBuilder) claim(need egress.Rule) {
	at, cleartext := targetOf(need), !need.Protocol.IsTLS()
	if earlier, claimed := b.cleartext[at]; claimed && earlier != cleartext {
		b.clash(need)
	}
	b.cleartext[at] = cleartext
}

// clash keeps the same problem in whatever order the needs are listed.
func (b *reachBuilder) clash(need egress.Rule) {
	b.problem = max(b.problem, "needs "+need.Target()+" both in cleartext and with TLS, and Substrate allows one rule for a host and port")
}

func (b *reachBuilder) lacks(user Key, need sourcedRule) {
	b.warnings = append(b.warnings, warningAt(need.at,
		fmt.Sprintf("%s needs %s, which %s does not allow", user, need.Target(), b.gateway.Key), "add the host to the Gateway"))
}
