// Package egress says what a task may reach. The plan, the Substrate client and
// the embedded runtime's gateway all use this one model, so they cannot disagree.
package egress

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
)

// Protocol is how Substrate's gateway treats a connection.
type Protocol string

const (
	// HTTP is cleartext.
	HTTP Protocol = "http"
	// HTTPS is TLS that the gateway decrypts, so that it can add credentials.
	HTTPS Protocol = "https"
	// Passthrough is TLS that the gateway forwards unread.
	Passthrough Protocol = "tls"
	// TCP is any bytes, forwarded unread. Its rule names one host and one port.
	TCP Protocol = "tcp"
)

// IsTLS reports whether the protocol's rules compete for TLS connections.
func (p Protocol) IsTLS() bool { return p != HTTP }

func (p Protocol) carries(tls bool) bool { return p == TCP || p.IsTLS() == tls }

const (
	// AnyHost is the pattern that covers every name.
	AnyHost = "*"
	// AnyPort in a Rule covers every port.
	AnyPort = 0
)

// Rule allows one host pattern on one port.
type Rule struct {
	// Host is a lowercase name, "*." and a name, or AnyHost.
	Host     string   `json:"host"`
	Port     int      `json:"port"`
	Protocol Protocol `json:"protocol"`
	Headers  []Header `json:"headers,omitempty"`
	// Requests and Meter need a named host, and a protocol that the gateway reads.
	Requests *Requests `json:"requests,omitempty"`
	Meter    Meter     `json:"meter,omitzero"`
}

// Header is a request header whose value the gateway replaces outside the sandbox.
// It names a credential and never holds one.
type Header struct {
	// Name is lowercase.
	Name   string `json:"name"`
	Prefix string `json:"prefix,omitempty"`
	// Exactly one of CredentialURI and JWT is set.
	CredentialURI string `json:"credentialUri,omitempty"`
	JWT           *JWT   `json:"jwt,omitempty"`
}

// KubernetesSecrets starts the CredentialURI of a Secret. NAMESPACE/NAME/KEY follows.
const KubernetesSecrets = "ate-secret://k8s.io/default/"

// JWT asks for a token that proves the actor's identity.
type JWT struct {
	Audiences []string `json:"audiences"`
	Seconds   int64    `json:"seconds"`
}

// Policy is a list of rules in the order that NewPolicy gives. The empty policy denies
// everything. Tasks share policies, so nobody edits one in place.
type Policy []Rule

// NewPolicy sorts rules, which it takes over. Substrate allows one rule for a host and
// port, so of several the first stays.
func NewPolicy(rules []Rule) Policy {
	slices.SortStableFunc(rules, compareTargets)
	rules = slices.CompactFunc(rules, func(a, b Rule) bool { return compareTargets(a, b) == 0 })
	for i, rule := range rules {
		if !slices.IsSortedFunc(rule.Headers, compareHeaders) {
			rules[i].Headers = slices.SortedFunc(slices.Values(rule.Headers), compareHeaders)
		}
	}
	return rules
}

func compareTargets(a, b Rule) int {
	return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port))
}

func compareHeaders(a, b Header) int { return cmp.Compare(a.Name, b.Name) }

// Target is the rule as people write it: "api.github.com:443", or "example.com:*".
func (r Rule) Target() string {
	if r.Port == AnyPort {
		return r.Host + ":*"
	}
	return r.Host + ":" + strconv.Itoa(r.Port)
}

// Targets lists each rule's Target. It is never nil.
func (p Policy) Targets() []string {
	targets := make([]string, len(p))
	for i, rule := range p {
		targets[i] = rule.Target()
	}
	return targets
}

// Equal reports whether both policies have the same rules.
func (p Policy) Equal(other Policy) bool {
	return slices.EqualFunc(p, other, func(a, b Rule) bool { return a.Host == b.Host && a.Port == b.Port && a.IsTreatedAs(b) })
}

// IsTreatedAs reports whether two rules differ in their targets at most.
func (r Rule) IsTreatedAs(other Rule) bool {
	return r.Protocol == other.Protocol && slices.EqualFunc(r.Headers, other.Headers, Header.Equal) &&
		r.Requests.Equal(other.Requests) && r.Meter == other.Meter
}

// Equal reports whether both headers send the same value.
func (h Header) Equal(other Header) bool {
	if h.JWT == other.JWT {
		return h == other
	}
	return string(h.appendTo(nil)) == string(other.appendTo(nil))
}

// Digest identifies the policy in stored records, so it must not change between releases.
func (p Policy) Digest() string {
	text := make([]byte, 0, 512)
	for _, rule := range p {
		text = append(text, rule.Protocol...)
		text = append(append(text, ' '), rule.Host...)
		text = strconv.AppendInt(append(text, ' '), int64(rule.Port), 10)
		for _, header := range rule.Headers {
			text = header.appendTo(text)
		}
		if rule.isRestricted() {
			text = fmt.Appendf(text, " %q %t %t", rule.Rights(), rule.Requests != nil, rule.Meter.Trajectory)
		}
		text = append(text, '\n')
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:10])
}

func (h Header) appendTo(text []byte) []byte {
	for _, part := range []string{h.Name, h.Prefix, h.CredentialURI} {
		text = strconv.AppendQuote(text, part)
	}
	if h.JWT != nil {
		text = strconv.AppendInt(text, h.JWT.Seconds, 10)
		for _, audience := range slices.Sorted(slices.Values(h.JWT.Audiences)) {
			text = strconv.AppendQuote(text, audience)
		}
	}
	return append(text, ';')
}
