package egress

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Endpoint is a host pattern and a port, whatever is spoken there.
type Endpoint struct {
	Host string `json:"host"`
	Port int    `json:"port"`
}

// ParseEndpoint reads HOST or HOST:PORT. No port, or "*", is every port.
func ParseEndpoint(text string) (Endpoint, error) {
	host, digits, hasPort := strings.Cut(text, ":")
	endpoint := Endpoint{Host: strings.TrimSuffix(strings.ToLower(host), ".")}
	if err := CheckHost(endpoint.Host); err != nil {
		return endpoint, fmt.Errorf("%q: %w", text, err)
	}
	if !hasPort || digits == "*" {
		return endpoint, nil
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || port == 0 {
		return endpoint, fmt.Errorf("%q is not HOST or HOST:PORT, with a port from 1 to 65535", text)
	}
	endpoint.Port = int(port)
	return endpoint, nil
}

// Target is as for a Rule.
func (e Endpoint) Target() string { return Rule{Host: e.Host, Port: e.Port}.Target() }

// Covers reports whether all of another endpoint lies within e.
func (e Endpoint) Covers(other Endpoint) bool {
	return slices.Contains(PatternsCovering(other.Host), e.Host) && (e.Port == AnyPort || e.Port == other.Port)
}

func (e Endpoint) overlap(rule Rule) (Rule, bool) {
	return overlapOf(Rule{Host: e.Host, Port: e.Port, Protocol: rule.Protocol}, rule)
}

// Without returns a policy that reaches no part of the endpoint. A rule cannot have a hole,
// so one that covers more than the endpoint goes whole.
func (p Policy) Without(endpoint Endpoint) Policy {
	overlaps := func(rule Rule) bool {
		_, overlaps := endpoint.overlap(rule)
		return overlaps
	}
	if !slices.ContainsFunc(p, overlaps) {
		return p
	}
	return Intersect(p, slices.DeleteFunc(slices.Clone(p), overlaps))
}

// Wider lists the rules that Without drops although they cover more than the endpoint.
func (p Policy) Wider(endpoint Endpoint) (wider Policy) {
	for _, rule := range p {
		if shared, overlaps := endpoint.overlap(rule); overlaps && compareTargets(shared, rule) != 0 {
			wider = append(wider, rule)
		}
	}
	return wider
}
