package egress

// Meter bounds and records a task's model calls. Each of a task's rules for a model host has the same.
type Meter struct {
	// TokensPerRun and TokensPerDay are 0 for no limit.
	TokensPerRun int64 `json:"tokensPerRun,omitempty"`
	TokensPerDay int64 `json:"tokensPerDay,omitempty"`
	// Trajectory keeps the calls whole.
	Trajectory bool `json:"trajectory,omitempty"`
}

// HasBudget reports whether there is a limit.
func (m Meter) HasBudget() bool { return m.TokensPerRun > 0 || m.TokensPerDay > 0 }

// Meter is the strictest of the policy's rules.
func (p Policy) Meter() (strictest Meter) {
	for _, rule := range p {
		strictest = strictest.meet(rule.Meter)
	}
	return strictest
}

// meet is the stricter of both in each respect.
func (m Meter) meet(other Meter) Meter {
	return Meter{lower(m.TokensPerRun, other.TokensPerRun), lower(m.TokensPerDay, other.TokensPerDay), m.Trajectory || other.Trajectory}
}

func lower(a, b int64) int64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
