package egress

import "slices"

// The settings that make rules which Substrate v1 cannot enforce.
const (
	RequestsSetting   = "requests"
	TCPSetting        = "tcp"
	BudgetSetting     = "budget"
	TrajectorySetting = "trajectory"
)

// IsExtra reports whether the rule says more than Substrate v1 can.
func (r Rule) IsExtra() bool { return r.Protocol == TCP || r.isRestricted() }

func (r Rule) isRestricted() bool { return r.Requests != nil || r.Meter != Meter{} }

// HasExtras reports whether any rule IsExtra.
func (p Policy) HasExtras() bool { return slices.ContainsFunc(p, Rule.IsExtra) }

// ExtraSettings names the settings behind the rules that are extra.
func (p Policy) ExtraSettings() (names []string) {
	add := func(name string, isUsed bool) {
		if isUsed && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, rule := range p {
		add(RequestsSetting, rule.Requests != nil)
		add(TCPSetting, rule.Protocol == TCP)
		add(BudgetSetting, rule.Meter.HasBudget())
		add(TrajectorySetting, rule.Meter.Trajectory)
	}
	return names
}

// Restrict gives a named host rules of its own, which the gateway reads and which edit has changed,
// on every port by which p reaches it. It is not whole where both cleartext and TLS reach one
// port, since a host and port have one rule.
func (p Policy) Restrict(host string, edit func(*Rule)) (restricted Policy, isWhole bool) {
	var own []Rule
	patterns := PatternsCovering(host)
	for _, rule := range p {
		if !slices.Contains(patterns, rule.Host) {
			continue
		}
		winner, _ := p.Match(host, rule.Port, rule.Protocol.IsTLS())
		winner.Host, winner.Port = host, rule.Port
		if winner.Protocol.IsTLS() {
			winner.Protocol = HTTPS
		}
		edit(&winner)
		own = append(own, winner)
	}
	if own == nil {
		return p, true
	}
	others := slices.DeleteFunc(slices.Clone(p), func(rule Rule) bool { return rule.Host == host })
	restricted = NewPolicy(slices.Concat(own, others))
	return restricted, !slices.ContainsFunc(own, func(rule Rule) bool {
		winner, _ := restricted.covering(rule)
		return !winner.IsTreatedAs(rule)
	})
}
