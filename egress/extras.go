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

// Restrict gives named hosts rules of their own, which the gateway reads and which edit has changed,
// on every port by which p reaches them. It names a host that stays leaky: one that both cleartext
// and TLS reach on one port, since a host and port have one rule.
func (p Policy) Restrict(hosts []string, edit func(*Rule)) (restricted Policy, leaky string) {
	var own []Rule
	for _, host := range hosts {
		for _, rule := range p.above(host) {
			winner, _ := p.Match(host, rule.Port, rule.Protocol.IsTLS())
			winner.Host, winner.Port = host, rule.Port
			if winner.Protocol.IsTLS() {
				winner.Protocol = HTTPS
			}
			edit(&winner)
			own = append(own, winner)
		}
	}
	if own == nil {
		return p, ""
	}
	// Each rule that p has for one of the hosts is also in own, and the first stays.
	restricted = NewPolicy(slices.Concat(own, p))
	for _, rule := range own {
		if winner, _ := restricted.covering(rule); !winner.IsTreatedAs(rule) {
			leaky = rule.Host
		}
	}
	return restricted, leaky
}
