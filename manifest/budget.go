package manifest

import (
	"maps"
	"math"
	"slices"

	"github.com/axsync/axsync/egress"
)

// meterChoices are the settings that the gateway applies to a task's model calls.
type meterChoices struct {
	tokensPerRun, tokensPerDay given[int]
	trajectory                 given[bool]
}

// tokens reads a budget. 0 takes back an earlier one.
func (v value) tokens() int { return v.integer(0, math.MaxInt64>>10) }

func (m meterChoices) meter() egress.Meter {
	return egress.Meter{TokensPerRun: int64(m.tokensPerRun.value), TokensPerDay: int64(m.tokensPerDay.value), Trajectory: m.trajectory.value}
}

// meterModelHosts puts the meter on the Model's host, and on each provider's that the policy reaches.
// It names a host that keeps a way round it.
func meterModelHosts(policy egress.Policy, model *Model, meter egress.Meter) (metered egress.Policy, leaky string) {
	hosts := slices.Sorted(maps.Keys(providers))
	for i, name := range hosts {
		hosts[i] = ProviderHost(name)
	}
	if model != nil && model.api != nil {
		hosts = append(hosts, model.api.Host)
	}
	for _, host := range hosts {
		var isWhole bool
		if policy, isWhole = policy.Restrict(host, func(rule *egress.Rule) { rule.Meter = meter }); !isWhole {
			leaky = host
		}
	}
	return policy, leaky
}

// checkMeter refuses a budget or a trajectory that nothing would enforce.
func (c *choices) checkMeter() {
	if c.Egress.Meter() != (egress.Meter{}) {
		return
	}
	refuse := func(setting string, isOn bool, from origin) {
		if isOn && !from.isDefault {
			c.cannotWork(setting, from, "reaches neither a Model's host nor a provider's", "give it a Model that its Gateway allows, or narrow the match")
		}
	}
	refuse("budget.tokensPerRun", c.tokensPerRun.value > 0, c.tokensPerRun.origin)
	refuse("budget.tokensPerDay", c.tokensPerDay.value > 0, c.tokensPerDay.origin)
	refuse("trajectory", c.trajectory.value, c.trajectory.origin)
}
