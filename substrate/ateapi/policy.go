// Package ateapi is the part of Agent Substrate's v1 Control API that axsync uses.
// After a change to ateapi.proto, run `buf generate` in this directory.
package ateapi

import (
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
)

const (
	// PolicyName is the only name that an egress policy may have.
	PolicyName = "default"
	// UnknownRuleHost stands for a rule that this release cannot read, so that it shows as drift.
	UnknownRuleHost = "unknown-rule"
)

var unknownRule = egress.Rule{Host: UnknownRuleHost, Port: egress.AnyPort, Protocol: egress.Passthrough}

// The ports of a rule that names none.
const (
	DefaultHTTPPort  = 80
	DefaultHTTPSPort = 443
)

// PolicyRules writes a policy as Substrate stores it.
func PolicyRules(policy egress.Policy) []*EgressRule {
	var rules []*EgressRule
	for _, group := range policy.Groups() {
		ports := &Ports{Numbers: []int32{int32(group.Port)}}
		if group.Port == egress.AnyPort {
			ports = &Ports{All: &AllPorts{}}
		}
		rule := &EgressRule{}
		switch group.Protocol {
		case egress.HTTP:
			rule.Http = &HttpRule{Hostnames: group.Hosts, Ports: ports, Effects: effectsOf(group.Headers)}
		case egress.HTTPS:
			rule.Https = &HttpsRule{Hostnames: group.Hosts, Ports: ports, Effects: effectsOf(group.Headers)}
		case egress.Passthrough:
			rule.TlsPassthrough = &TlsPassthroughRule{Hostnames: group.Hosts, Ports: ports}
		}
		rules = append(rules, rule)
	}
	return rules
}

func effectsOf(headers []egress.Header) *HttpRuleEffects {
	if len(headers) == 0 {
		return nil
	}
	effects := &HttpRuleEffects{}
	for _, header := range headers {
		credential := &CredentialHeader{Header: header.Name, Prefix: header.Prefix, CredentialUri: header.CredentialURI}
		if header.JWT != nil {
			credential.ActorJwt = &ActorJwtSource{Audiences: header.JWT.Audiences, ExpirationSeconds: header.JWT.Seconds}
		}
		effects.ReplaceHeaders = append(effects.ReplaceHeaders, credential)
	}
	return effects
}

// PolicyOf reads stored rules, with default ports filled in and header names in lower case.
func PolicyOf(rules []*EgressRule) egress.Policy {
	var flat []egress.Rule
	for _, rule := range rules {
		before := len(flat)
		if r := rule.GetHttp(); r != nil {
			flat = appendRules(flat, egress.HTTP, r.Hostnames, portsOf(r.Ports, DefaultHTTPPort), r.Effects)
		}
		if r := rule.GetHttps(); r != nil {
			flat = appendRules(flat, egress.HTTPS, r.Hostnames, portsOf(r.Ports, DefaultHTTPSPort), r.Effects)
		}
		if r := rule.GetTlsPassthrough(); r != nil {
			flat = appendRules(flat, egress.Passthrough, r.Hostnames, portsOf(r.Ports, egress.AnyPort), nil)
		}
		if len(flat) == before {
			flat = append(flat, unknownRule)
		}
	}
	return egress.NewPolicy(flat)
}

// portsOf is empty for a way of naming ports that this release does not know.
func portsOf(ports *Ports, unset int32) []int32 {
	switch {
	case ports == nil:
		return []int32{unset}
	case ports.All != nil:
		return []int32{egress.AnyPort}
	default:
		return ports.Numbers
	}
}

func appendRules(flat []egress.Rule, protocol egress.Protocol, hosts []string, ports []int32, effects *HttpRuleEffects) []egress.Rule {
	headers := headersOf(effects)
	flat = slices.Grow(flat, len(hosts)*len(ports))
	for _, host := range hosts {
		for _, port := range ports {
			flat = append(flat, egress.Rule{Host: host, Port: int(port), Protocol: protocol, Headers: headers})
		}
	}
	return flat
}

func headersOf(effects *HttpRuleEffects) []egress.Header {
	var headers []egress.Header
	for _, credential := range effects.GetReplaceHeaders() {
		header := egress.Header{
			Name:          strings.ToLower(credential.GetHeader()),
			Prefix:        credential.GetPrefix(),
			CredentialURI: credential.GetCredentialUri(),
		}
		if jwt := credential.GetActorJwt(); jwt != nil {
			header.JWT = &egress.JWT{Audiences: jwt.Audiences, Seconds: jwt.ExpirationSeconds}
		}
		headers = append(headers, header)
	}
	return headers
}
