package gateway

import (
	"fmt"
	"net/netip"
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
	case strings.Contains(t.host, "*") || egress.CheckHost(t.host) != nil:
		return Advice{Fix: "a tcp rule takes a name, so have the task connect by one"}
	}
	return Advice{Fix: fmt.Sprintf("if you expect that, add tcp: [%q] to its Gateway's entry under `gateways` in axsync.yaml", t.address())}
}

func adviseRule(t target, policy egress.Policy) Advice {
	_, allowed := t.match(policy)
	if _, isName := canonicalName(t.host); allowed || t.port == 0 && isName && policy.Names(t.host) {
		return Advice{AllowedNow: true}
	}
	if strings.Contains(t.host, "*") || egress.CheckHost(t.host) != nil || strings.HasSuffix("."+t.host, ".localhost") {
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
