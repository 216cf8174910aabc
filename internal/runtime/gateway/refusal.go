package gateway

import (
	"net/http"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/judge"
	"github.com/axsync/axsync/internal/runtime/meter"
)

// Reason is why something was refused. The values are stored, and shown in JSON.
type Reason string

// The reasons.
const (
	NotInPolicy        Reason = "NotInPolicy"
	WrongPort          Reason = "WrongPort"
	WrongProtocol      Reason = "WrongProtocol"
	RequestRules       Reason = "RequestRules"
	PrivateAddress     Reason = "PrivateAddress"
	SecretMissing      Reason = "SecretMissing"
	SecretNotGranted   Reason = "SecretNotGranted"
	SecretUnusable     Reason = "SecretUnusable"
	NoProvider         Reason = "NoProvider"
	UntrustedServer    Reason = "UntrustedServer"
	UnreadableReply    Reason = "UnreadableReply"
	ProxyFailed        Reason = "ProxyFailed"
	Unsupported        Reason = "Unsupported"
	BudgetSpent        Reason = "BudgetSpent"
	Uncountable        Reason = "Uncountable"
	TooManyConnections Reason = "TooManyConnections"
)

var meanings = map[Reason]struct {
	words  string
	status int
}{
	NotInPolicy:        {"not in the policy", http.StatusForbidden},
	WrongPort:          {"wrong port", http.StatusForbidden},
	WrongProtocol:      {"wrong protocol", http.StatusForbidden},
	RequestRules:       {"not in the request rules", http.StatusForbidden},
	PrivateAddress:     {"private address", http.StatusForbidden},
	SecretMissing:      {"missing secret", http.StatusForbidden},
	SecretNotGranted:   {"secret not granted", http.StatusForbidden},
	SecretUnusable:     {"unreadable secret", http.StatusBadGateway},
	NoProvider:         {"no such credential provider", http.StatusInternalServerError},
	UntrustedServer:    {"the server's certificate does not verify", http.StatusBadGateway},
	UnreadableReply:    {"unreadable reply", http.StatusBadGateway},
	ProxyFailed:        {"no way through the proxy", http.StatusBadGateway},
	Unsupported:        {"unsupported", http.StatusForbidden},
	BudgetSpent:        {"budget spent", meter.RefusalStatus},
	Uncountable:        {"cannot be counted", meter.RefusalStatus},
	TooManyConnections: {"too many connections", http.StatusServiceUnavailable},
}

func (r Reason) status() int { return meanings[r].status }

// refusal's texts hold nothing that the task chose, unless it is escaped.
type refusal struct {
	reason      Reason
	detail, fix string
	// byRules is set when request rules refuse, and answers in the client's own protocol.
	byRules *judge.Refusal
}

func refusalByRules(verdict *judge.Refusal) *refusal {
	return &refusal{reason: RequestRules, detail: verdict.Reason, byRules: verdict}
}

func unsupported(detail string) *refusal { return &refusal{reason: Unsupported, detail: detail} }

func (r *refusal) Error() string {
	if r.byRules != nil {
		return r.detail
	}
	if r.detail == "" {
		return meanings[r.reason].words
	}
	return meanings[r.reason].words + ": " + r.detail
}

// decide returns the rule for t.
func (l *Link) decide(t target) (egress.Rule, *refusal) {
	policy := l.actor.currentPolicy()
	if rule, ok := t.match(policy); ok {
		return rule, nil
	}
	reason := NotInPolicy
	if _, ok := policy.Match(t.host, t.port, !t.tls); ok {
		reason = WrongProtocol
	} else if policy.Names(t.host) {
		reason = WrongPort
	}
	return egress.Rule{}, &refusal{reason: reason}
}
