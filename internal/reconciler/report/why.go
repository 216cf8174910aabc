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
	Task manifest.Key `json:"task"`
	Host string       `json:"host"`
	Port int          `json:"port"`
	// Request is what was asked of the host, if more than reaching it was.
	Request string `json:"request,omitempty"`
	Allowed bool   `json:"allowed"`
	// Rules are the manifests' winning rules, one for TLS and one for cleartext at most.
	Rules []WhyRule `json:"rules"`
	// Reason explains a no.
	Reason string `json:"reason,omitempty"`
	// Removal is the line of remove that took the host away, if one did.
	Removal *manifest.Origin `json:"removal,omitempty"`
	// Live says how the live policy differs from the manifests.
	Live string `json:"live,omitempty"`

	question Question
}

// Question is what why is asked.
type Question struct {
	egress.Endpoint
	// Request is nil for a host alone. TLS is the scheme of its URL.
	Request *egress.Request
	TLS     bool
	// Unclear says why a server could take the URL for another, if it could.
	Unclear error
}

// allowing returns the rules of a policy that say yes.
func (q Question) allowing(policy egress.Policy) []egress.Rule {
	if q.Request == nil {
		return policy.Reaching(q.Host, q.Port)
	}
	if rule, isReached := policy.Match(q.Host, q.Port, q.TLS); isReached && (rule.Requests == nil || q.Unclear == nil && rule.Requests.Allows(*q.Request)) {
		return []egress.Rule{rule}
	}
	return nil
}

// WhyRule is a rule with the lines that make it.
type WhyRule struct {
	egress.Rule
	Origins []manifest.Origin `json:"origins"`
	// Permits are the rule's request rules, or those of them that allow the request.
	Permits []WhyPermit `json:"permits,omitempty"`
}

// WhyPermit is a request rule with its line.
type WhyPermit struct {
	Permit egress.Permit `json:"text"`
	manifest.Position
}

func permitsOf(rule egress.Rule, gateway *manifest.Gateway, request *egress.Request) (permits []WhyPermit) {
	if rule.Requests == nil {
		return nil
	}
	for _, permit := range rule.Requests.Permits {
		if request == nil || permit.Allows(*request) {
			line, _ := gateway.RightLine(rule.Entry(permit.Right()))
			permits = append(permits, WhyPermit{permit, line.Position})
		}
	}
	return permits
}

// NewWhy answers from the manifests.
func NewWhy(fleet *manifest.Fleet, task *manifest.Task, question Question) Why {
	host, port, gateway := question.Host, question.Port, fleet.GatewayOf(task)
	why := Why{Task: task.Key, Host: host, Port: port, Rules: []WhyRule{}, question: question}
	if question.Unclear != nil {
		why.Request = "that request"
	} else if question.Request != nil {
		why.Request = question.Request.String()
	}
	for _, rule := range question.allowing(task.Egress) {
		why.Allowed, why.Rules = true, append(why.Rules, WhyRule{rule, fleet.Origins(task, rule), permitsOf(rule, gateway, question.Request)})
	}
	if why.Allowed {
		return why
	}
	if rule, isReached := task.Egress.Match(host, port, question.TLS); isReached && rule.Requests != nil {
		line, _ := gateway.RightLine(rule.Entry(egress.Right{Kind: egress.OtherRequests}))
		why.Reason = fmt.Sprintf("the request rules for %s (%s) do not list it", host, placeOf(line.Position))
		if question.Unclear != nil {
			why.Reason = fmt.Sprintf("%s has request rules (%s), and %v", host, placeOf(line.Position), question.Unclear)
		}
		return why
	}
	if others := task.Egress.Reaching(host, port); others != nil {
		why.Reason = fmt.Sprintf("its rule for that host and port is %s, so check the URL's scheme", others[0].Protocol)
		return why
	}
	why.Reason = "it has no Gateway, and its own manifests do not name that host and port"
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
	rules := w.question.allowing(live)
	allowed := len(rules) > 0
	blocked := slices.IndexFunc(orders.Blocks, func(block state.Block) bool {
		return slices.ContainsFunc(w.Rules, func(rule WhyRule) bool { return len(egress.Policy{rule.Rule}.Without(block.Endpoint)) == 0 })
	})
	switch {
	case allowed && w.Allowed && rules[0].Protocol != w.Rules[0].Protocol:
		w.Live = fmt.Sprintf("The live rule is %s, unlike that of the manifests: the change is not applied yet, or the policy has drifted.", rules[0].Protocol)
	case allowed && w.Allowed && w.Request == "" && !slices.EqualFunc(rules[0].Rights(), w.Rules[0].Rights(), egress.Right.Equal):
		w.Live = "The live request rules or budget differ from those below: the change is not applied yet, or the policy has drifted."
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
	answer, what := t.red.Render("No:")+" %s may not %s", "reach "
	if why.Allowed {
		answer = t.green.Render("Yes:") + " %s may %s"
	}
	if why.question.Unclear != nil {
		what = "send that request on "
	} else if why.question.Request != nil {
		what = permitted(why.question.Request.Permit()) + " on "
	}
	t.line(answer, why.Task.FullName(), Plain(what+net.JoinHostPort(why.Host, strconv.Itoa(why.Port))))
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
		for _, permit := range rule.Permits {
			t.line("    %s  may %s", placeOf(permit.Position), Plain(permitted(permit.Permit)))
		}
		if rule.Requests != nil && why.Request == "" {
			t.line("    and may send it nothing else")
		}
		for _, right := range Rights(egress.Rule{Meter: rule.Meter}) {
			t.line("    %s", right)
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
