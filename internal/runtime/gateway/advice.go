package gateway

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/axsync/axsync/egress"
)

const (
	httpPort  = 80
	httpsPort = 443
)

const trustAdvice = "for a private CA, run `axsync local down` and start the runtime with SSL_CERT_FILE set"

// What only a tcp rule lets through.
var (
	plainTCP    = unsupported("plain TCP, such as SSH, needs a tcp rule")
	namelessTLS = unsupported("TLS without a server name (SNI) needs a tcp rule")
)

// Advice says how to end a denial, given the task's present policy.
type Advice struct {
	// AllowedNow says that the policy has since changed to allow it.
	AllowedNow bool `json:"allowedNow,omitempty"`
	// Allow is set when one more line in the Gateway would do.
	Allow *Lines `json:"allow,omitempty"`
	// Requests is set when one more item of the setting requests would do.
	Requests string `json:"requests,omitempty"`
	// Fix is set when something else would.
	Fix string `json:"fix,omitempty"`
}

// Lines allow one host and port, in each of a Gateway's two forms.
type Lines struct {
	// Target is the host and port. A Gateway takes one line for each.
	Target string `json:"target"`
	// Allowlist is an item of spec.egress.allowlist.hosts, if that form can say it.
	Allowlist string `json:"allowlist,omitempty"`
	// Rule is an item of spec.egress.
	Rule string `json:"rule"`
}

func advise(d Denial, policy egress.Policy) Advice {
	if d.Message == plainTCP.Error() || d.Message == namelessTLS.Error() {
		return adviseTCP(d.target(), policy)
	}
	switch d.Reason {
	case NotInPolicy, WrongPort, WrongProtocol:
		return adviseRule(d.target(), policy)
	case RequestRules:
		return adviseRequest(d.target(), d.Lacks, policy)
	case PrivateAddress:
		if _, err := netip.ParseAddr(d.Host); err != nil && egress.CheckHost(d.Host) != nil {
			return Advice{Fix: "if you trust it there, give the runtime --allow-private with its address"}
		}
		return Advice{Fix: "if you trust it there, give the runtime --allow-private " + d.Host}
	case UntrustedServer:
		return Advice{Fix: trustAdvice}
	default:
		return Advice{Fix: d.Fix}
	}
}

func adviseTCP(t target, policy egress.Policy) Advice {
	switch {
	case t.hasTCPRule(policy):
		return Advice{AllowedNow: true}
	case !egress.CanName(t.host):
		return Advice{Fix: "a tcp rule takes a name, so have the task connect by one"}
	}
	return Advice{Fix: fmt.Sprintf("if you expect that, add tcp: [%q] to its Gateway's entry under `gateways` in axsync.yaml", t.address())}
}

func adviseRule(t target, policy egress.Policy) Advice {
	_, allowed := t.match(policy)
	if _, isName := canonicalName(t.host); allowed || t.port == 0 && isName && policy.Names(t.host) {
		return Advice{AllowedNow: true}
	}
	if !egress.CanName(t.host) {
		return Advice{Fix: "no rule can name this host"}
	}
	note := ""
	if t.port == 0 {
		t.port, t.tls, note = httpsPort, true, " # if it speaks TLS on 443: only its DNS query was seen; a database or SSH needs the tcp setting"
	}
	kind := "http"
	if t.tls {
		kind = "tlsPassthrough"
	}
	if other, ok := policy.Match(t.host, t.port, !t.tls); ok && other.Host == t.host && other.Port == t.port {
		return Advice{Fix: fmt.Sprintf("its one rule is for %s, so check the scheme in the task's URL", other.Protocol)}
	}
	lines := &Lines{Target: t.address(), Rule: fmt.Sprintf("- %s: {hostnames: [%q], ports: {numbers: [%d]}}%s", kind, t.host, t.port, note)}
	if t.tls != (t.port == httpPort) {
		lines.Allowlist = fmt.Sprintf("- {host: %q, port: %d}%s", t.host, t.port, note)
	}
	return Advice{Allow: lines}
}

// someBranch stands for the branch of a push that was refused before Git named one.
const someBranch = "BRANCH"

// writable returns the permit as a rule can say it, or nil.
func writable(permit egress.Permit) *egress.Permit {
	var err error
	if permit.Kind() == egress.Push && permit.Place() == "" {
		permit, err = egress.PushPermit(permit.Subject(), someBranch)
	}
	if err != nil || permit.CheckStorable() != nil {
		return nil
	}
	return &permit
}

func adviseRequest(t target, lacks *egress.Permit, policy egress.Policy) Advice {
	rule, isReached := t.match(policy)
	switch {
	case !isReached:
		return adviseRule(t, policy)
	case rule.Requests == nil:
		return Advice{AllowedNow: true}
	case lacks == nil:
		return Advice{Fix: "no request rule can allow a request that a server could misread, so have the task ask in another way; `axsync requests --refused` has the paths"}
	case allowsNow(rule.Requests, *lacks):
		return Advice{AllowedNow: true}
	case slices.ContainsFunc(rule.Requests.Permits, lacks.Undermines):
		return Advice{Fix: fmt.Sprintf("%s would allow every MCP tool, so write a narrower rule", lacks)}
	}
	return Advice{Requests: requestsItem(t.host, *lacks)}
}

func allowsNow(rules *egress.Requests, lacks egress.Permit) bool {
	if lacks.Kind() == egress.Push && lacks.Place() == someBranch {
		anyRef, err := egress.PushPermit(lacks.Subject(), "refs/**")
		return err == nil && rules.AllowsAnyOf(anyRef)
	}
	return rules.Covers(lacks)
}

func requestsItem(host string, permit egress.Permit) string {
	var fields, note string
	switch permit.Kind() {
	case egress.Plain:
		fields = fmt.Sprintf("allow: [%q]", permit)
	case egress.Fetch:
		fields = fmt.Sprintf("git: [{repo: %q}]", permit.Subject())
	case egress.Push:
		fields = fmt.Sprintf("git: [{repo: %q, push: [%q]}]", permit.Subject(), permit.Place())
	case egress.Tool:
		fields = fmt.Sprintf("tools: [%q], paths: [%q]", permit.Subject(), permit.Place())
	}
	if permit.Place() == someBranch {
		note = " # name the branch: the push was refused before Git did"
	} else if strings.Contains(permit.String(), "*") {
		note = " # * stands for what may be a secret"
	}
	return fmt.Sprintf("- {host: %q, %s}%s", host, fields, note)
}
