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
	// budgets are the claims of all that match the task.
	budgets []*claim
}

// budgetSetting declares a number of tokens, of which 0 takes back an earlier one. Neither a lost
// value nor a misspelt match may leave an agent unbounded unnoticed.
func budgetSetting(path string, assign func(*choices, given[int])) taskSetting {
	s := newSetting(path, func(v value) assignment {
		tokens := given[int]{value: v.integer(0, math.MaxInt64>>10), origin: v.origin()}
		budget := assignment{assign: func(c *choices) { assign(c, tokens) }}
		if tokens.value > 0 {
			budget.bounds = &claim{warningAt(v.position(), "this budget bounds nothing: it matches no task that reaches a Model's host or a provider's",
				"correct the match, or give the tasks a Model; for another host, set its provider's baseUrl")}
		}
		return budget
	})
	s.emptyFix = "give a number of tokens, or 0 for no bound"
	return s
}

func (list assignments) claims() (all []*claim) {
	for _, given := range list {
		if given.bounds != nil {
			all = append(all, given.bounds)
		}
	}
	return all
}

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
	return policy.Restrict(hosts, func(rule *egress.Rule) { rule.Meter = meter })
}

// checkMeter refuses a budget or a trajectory that nothing would enforce. It returns the claims that need no more words.
func (c *choices) checkMeter() []*claim {
	if c.Egress.Meter() != (egress.Meter{}) {
		return c.budgets
	}
	known := len(c.problems)
	refuse := func(setting string, isOn bool, from origin) {
		if isOn && !from.isDefault {
			c.cannotWork(setting, from, "reaches neither a Model's host nor a provider's", "give it a Model that its Gateway allows, or narrow the match; if the host was taken away, drop the setting too")
		}
	}
	refuse("budget.tokensPerRun", c.tokensPerRun.value > 0, c.tokensPerRun.origin)
	refuse("budget.tokensPerDay", c.tokensPerDay.value > 0, c.tokensPerDay.origin)
	refuse("trajectory", c.trajectory.value, c.trajectory.origin)
	if len(c.problems) > known || !c.meter().HasBudget() {
		return c.budgets
	}
	return nil
}
