package egress

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
)

// Match returns the rule that decides a connection, by Substrate's precedence: the exact
// name, then "*." and its parent, then "*"; for each, the listed port and then any port.
// Host is lowercase. Given a pattern or AnyPort, Match finds a rule that covers all of it.
func (p Policy) Match(host string, port int, tls bool) (Rule, bool) {
	for _, pattern := range PatternsCovering(host) {
		for _, candidate := range [...]int{port, AnyPort} {
			i, found := slices.BinarySearchFunc(p, Rule{Host: pattern, Port: candidate}, compareTargets)
			if found && p[i].Protocol.carries(tls) {
				return p[i], true
			}
		}
	}
	return Rule{}, false
}

// Reaching returns the rules that let a task reach a host and port: the winner for TLS, and
// the one for cleartext. An address can be named only in a cleartext request.
func (p Policy) Reaching(host string, port int) []Rule {
	var rules []Rule
	_, notAddress := netip.ParseAddr(host)
	for _, tls := range []bool{true, false} {
		if rule, allowed := p.Match(host, port, tls); allowed && (!tls || notAddress != nil) {
			rules = append(rules, rule)
		}
	}
	return slices.CompactFunc(rules, func(a, b Rule) bool { return a.Protocol == b.Protocol })
}

// Names reports whether any rule covers host, which decides whether DNS answers for it.
func (p Policy) Names(host string) bool {
	patterns := PatternsCovering(host)
	return slices.ContainsFunc(p, func(rule Rule) bool { return slices.Contains(patterns, rule.Host) })
}

// PatternsCovering lists the patterns that cover a host, the narrowest first.
func PatternsCovering(host string) []string {
	if label, parent, found := strings.Cut(host, "."); found && label != "" {
		return []string{host, "*." + parent, AnyHost}
	}
	return []string{host, AnyHost}
}

// ErrAddress is CheckHost's answer to an IP address or a CIDR range.
var ErrAddress = errors.New("an address is not allowed: Substrate v1 has no IP or CIDR rules")

// CheckHost says why Substrate would refuse a host pattern.
func CheckHost(pattern string) error {
	if pattern == AnyHost {
		return nil
	}
	name := strings.TrimPrefix(pattern, "*.")
	lastLabel := name[strings.LastIndexByte(name, '.')+1:]
	if strings.ContainsAny(name, ":/") || strings.Trim(lastLabel, "0123456789") == "" {
		address, _, _ := strings.Cut(name, "/")
		if _, err := netip.ParseAddr(strings.Trim(address, "[]")); err == nil {
			return ErrAddress
		}
		return errors.New("a host is a name alone, with no scheme, port or path, and its last label is not a number")
	}
	if len(name) > 253 {
		return errors.New("a host name has at most 253 characters")
	}
	for label := range strings.SplitSeq(name, ".") {
		if !IsLabel(label) {
			return errors.New(`a host is a lowercase DNS name, "*." and a name, or "*"`)
		}
	}
	return nil
}

// IsLocalhost reports whether a host is the sandbox itself.
func IsLocalhost(host string) bool {
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// CanName reports whether a rule can be for this one host.
func CanName(host string) bool {
	return CheckHost(host) == nil && !IsWildcard(host) && !IsLocalhost(host)
}

// IsLabel reports whether text is a DNS-1123 label, the rule for every name in Substrate.
func IsLabel(text string) bool {
	if text == "" || len(text) > 63 || text[0] == '-' || text[len(text)-1] == '-' {
		return false
	}
	return !strings.ContainsFunc(text, func(r rune) bool {
		return r != '-' && (r < 'a' || r > 'z') && (r < '0' || r > '9')
	})
}
