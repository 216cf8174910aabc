package report

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// Why says whether a task may reach a host, and by which lines.
type Why struct {
	Task    manifest.Key `json:"task"`
	Host    string       `json:"host"`
	Port    int          `json:"port"`
	Allowed bool         `json:"allowed"`
	// Rules are the manifests' winning rules, one for TLS and one for cleartext at most.
	Rules []WhyRule `json:"rules"`
	// Reason explains a no.
	Reason string `json:"reason,omitempty"`
	// Removal is the line of remove that took the host away, if one did.
	Removal *manifest.Origin `json:"removal,omitempty"`
	// Live says how the live policy differs from the manifests.
	Live string `json:"live,omitempty"`
}

// WhyRule is a rule with the lines that make it.
type WhyRule struct {
	egress.Rule
	Origins []manifest.Origin `json:"origins"`
}

// NewWhy answers from the manifests.
func NewWhy(fleet *manifest.Fleet, task *manifest.Task, host string, port int) Why {
	why := Why{Task: task.Key, Host: host, Port: port, Rules: []WhyRule{}}
	for _, rule := range task.Egress.Reaching(host, port) {
		why.Allowed, why.Rules = true, append(why.Rules, WhyRule{rule, fleet.Origins(task, rule)})
	}
	if why.Allowed {
		return why
	}
	why.Reason = "it has no Gateway, and its own manifests do not name that host and port"
	gateway := fleet.GatewayOf(task)
	if gateway == nil {
		return why
	}
	lack := "has no rule for that host"
	if removal, isRemoved := gateway.Removal(host, port); isRemoved {
		lack, why.Removal = "has that host removed", &removal
	} else if task.Egress.Names(host) {
		lack = "allows that host only on other ports"
	}
	why.Reason = fmt.Sprintf("%s (%s) %s", gateway.Key, placeOf(gateway.Position), lack)
	return why
}

// CompareWith makes the live policy decide.
func (w *Why) CompareWith(live egress.Policy, quarantined bool, orders *state.Orders) {
	rules := live.Reaching(w.Host, w.Port)
	allowed := len(rules) > 0
	blocked := slices.IndexFunc(orders.Blocks, func(block state.Block) bool {
		return slices.ContainsFunc(w.Rules, func(rule WhyRule) bool { return len(egress.Policy{rule.Rule}.Without(block.Endpoint)) == 0 })
	})
	switch {
	case allowed && w.Allowed && rules[0].Protocol != w.Rules[0].Protocol:
		w.Live = fmt.Sprintf("The live rule is %s, unlike that of the manifests: the change is not applied yet, or the policy has drifted.", rules[0].Protocol)
	case allowed == w.Allowed:
	case orders.Rollback.Commit != "" && !quarantined && blocked < 0:
		w.Live = "The manifests say otherwise, but the fleet is " + orders.Rollback.String()
	case allowed:
		w.Live = "The live policy allows it although the manifests do not: a revocation is not applied yet, or the policy has drifted."
	case quarantined:
		w.Live = "The manifests allow it, but the task is in quarantine."
	case blocked >= 0:
		w.Live = "The manifests allow it, but " + orders.Blocks[blocked].String()
	default:
		w.Live = "The manifests allow it, but the live policy does not: the grant is not applied yet, or the policy has drifted."
	}
	w.Allowed = allowed
}

// Why writes the answer, and then the reasons.
func (t *Terminal) Why(why Why) {
	answer := t.red.Render("No:") + " %s may not reach %s"
	if why.Allowed {
		answer = t.green.Render("Yes:") + " %s may reach %s"
	}
	t.line(answer, why.Task.FullName(), Plain(net.JoinHostPort(why.Host, strconv.Itoa(why.Port))))
	if why.Live != "" {
		t.line("  %s", Plain(why.Live))
	}
	if why.Reason != "" {
		t.line("  %s", why.Reason)
	}
	if why.Removal != nil {
		t.origin(*why.Removal)
	}
	for _, rule := range why.Rules {
		t.line("  by the rule %s (%s)", rule.Target(), rule.Protocol)
		for _, origin := range rule.Origins {
			t.origin(origin)
		}
		for _, header := range rule.Headers {
			t.line("    the gateway sets %s from %s", Plain(header.Name), Plain(header.Source()))
		}
	}
}

func (t *Terminal) origin(origin manifest.Origin) {
	implied := ""
	if origin.Implied {
		implied = ", implied"
	}
	t.line("    %s  %s%s", placeOf(origin.Position), origin.Key, implied)
	from := origin.Key
	for _, step := range origin.Through {
		t.line("      %s  %s extends %s", placeOf(step.Position), step.Key, from.FullName())
		from = step.Key
	}
}
