package egress

import (
	"slices"
	"strings"
)

// Change is how reach differs between two policies. It speaks of what can be reached, not
// of text: dropping a host that a wildcard still covers removes nothing.
type Change struct {
	// Added and Removed have the text of each Entry. They are never nil.
	Added   []string `json:"added"`
	Removed []string `json:"removed"`

	// Weakened are those of Added that could be reached before, but only by requests that
	// the gateway reads. Strengthened is the reverse; those are not in Removed.
	Weakened     []string `json:"weakened,omitempty"`
	Strengthened []string `json:"strengthened,omitempty"`

	CredentialsAdded   []Credential `json:"credentialsAdded,omitempty"`
	CredentialsRemoved []Credential `json:"credentialsRemoved,omitempty"`
}

// Credential is a secret that is sent to a target.
type Credential struct {
	Target string `json:"target"`
	Header string `json:"header"`
	// Source is where the value comes from, never the value.
	Source string `json:"source"`
}

// Compare returns what after allows beyond before, and the reverse.
func Compare(before, after Policy) Change {
	change := Change{
		Added:              beyond(after, before),
		Removed:            beyond(before, after),
		Weakened:           unreadBeyond(after, before),
		CredentialsAdded:   credentialsBeyond(after, before),
		CredentialsRemoved: credentialsBeyond(before, after),
	}
	change.Added = distinct(append(change.Added, change.Weakened...))
	// Where a credential is added, reading the requests is only the means to that grant.
	gainsCredential := map[string]bool{}
	for _, added := range change.CredentialsAdded {
		gainsCredential[added.Target] = true
	}
	for _, target := range unreadBeyond(before, after) {
		if !gainsCredential[target] {
			change.Strengthened = append(change.Strengthened, target)
		}
	}
	if before.HasExtras() || after.HasExtras() {
		change.Added = append(change.Added, rightsBeyond(after, before, false)...)
		change.Removed = append(change.Removed, rightsBeyond(before, after, true)...)
	}
	return change
}

// Grants reports whether the change gives reach, a right, a weaker protocol or a credential.
func (c Change) Grants() bool { return len(c.Added)+len(c.CredentialsAdded) > 0 }

// Revokes reports whether the change takes reach, a right or a credential away.
func (c Change) Revokes() bool {
	return len(c.Removed)+len(c.Strengthened)+len(c.CredentialsRemoved) > 0
}

// IsWildcard reports whether a target covers more than one host or port.
func IsWildcard(target string) bool { return strings.Contains(target, "*") }

func (p Policy) covering(rule Rule) (Rule, bool) {
	return p.Match(rule.Host, rule.Port, rule.Protocol.IsTLS())
}

func beyond(p, other Policy) []string {
	targets := []string{}
	for _, rule := range p {
		_, covered := other.covering(rule)
		if rule.Protocol == TCP {
			covered = other.Reaching(rule.Host, rule.Port) != nil
		}
		if !covered {
			targets = append(targets, rule.Target())
		}
	}
	return targets
}

// unreadBeyond lists where p passes TLS on unread, and other reads it.
func unreadBeyond(p, other Policy) (targets []string) {
	for _, cell := range cells(other, p, func(rule Rule) bool { return rule.Protocol == HTTPS }) {
		winner, _ := p.covering(cell)
		rival, _ := other.covering(cell)
		if isWeaker(winner.Protocol, rival.Protocol) {
			targets = append(targets, cell.Target())
		}
	}
	return distinct(targets)
}

func credentialsBeyond(p, other Policy) []Credential {
	var credentials []Credential
	for _, cell := range cells(p, other, func(rule Rule) bool { return len(rule.Headers) > 0 }) {
		winner, _ := p.covering(cell)
		rival, _ := other.covering(cell)
		for _, header := range winner.Headers {
			if !slices.ContainsFunc(rival.Headers, header.Equal) {
				credentials = append(credentials, Credential{Target: cell.Target(), Header: header.Name, Source: header.Source()})
			}
		}
	}
	return distinct(credentials)
}

// distinct keeps the first of equal items.
func distinct[T comparable](items []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		isRepeat := seen[item]
		seen[item] = true
		return isRepeat
	})
}

// cells splits the chosen rules of p wherever a rule of either policy overlaps them. Only
// the winning rule's headers apply, so removing a narrow rule can expose a wide one's.
func cells(p, other Policy, chosen func(Rule) bool) []Rule {
	var found []Rule
	both := [...]neighbours{{policy: p}, {policy: other}}
	for _, rule := range p {
		if !chosen(rule) {
			continue
		}
		for i := range both {
			for _, neighbour := range both[i].of(rule.Host) {
				if cell, overlap := overlapOf(rule, neighbour); overlap {
					found = append(found, cell)
				}
			}
		}
	}
	return found
}

func overlapOf(a, b Rule) (Rule, bool) {
	if a.Protocol == TCP {
		a.Protocol = b.Protocol
	}
	if !b.Protocol.carries(a.Protocol.IsTLS()) || a.Port != b.Port && a.Port != AnyPort && b.Port != AnyPort {
		return Rule{}, false
	}
	cell := Rule{Host: a.Host, Port: max(a.Port, b.Port), Protocol: a.Protocol}
	if slices.Contains(PatternsCovering(b.Host), a.Host) {
		cell.Host = b.Host
		return cell, true
	}
	return cell, slices.Contains(PatternsCovering(a.Host), b.Host)
}

// Source names the header's secret.
func (h Header) Source() string {
	if h.JWT != nil {
		return "the task's identity token for " + strings.Join(h.JWT.Audiences, ", ")
	}
	return h.CredentialURI
}
