package egress

import "slices"

// Substrate's limits on one policy.
const (
	MaxGroups        = 256
	MaxHostsPerGroup = 256
)

// Group is one rule as Substrate stores it: many hosts that are treated alike.
type Group struct {
	Hosts    []string
	Port     int
	Protocol Protocol
	Headers  []Header
}

// Groups packs the policy for Substrate, which refuses more than MaxGroups. What IsExtra is left out.
func (p Policy) Groups() []Group {
	var groups []Group
	for _, rule := range p {
		if rule.Protocol == TCP {
			continue
		}
		i := slices.IndexFunc(groups, func(g Group) bool {
			return g.Port == rule.Port && g.Protocol == rule.Protocol && len(g.Hosts) < MaxHostsPerGroup &&
				slices.EqualFunc(g.Headers, rule.Headers, Header.Equal)
		})
		if i < 0 {
			i = len(groups)
			groups = append(groups, Group{Port: rule.Port, Protocol: rule.Protocol, Headers: rule.Headers})
		}
		groups[i].Hosts = append(groups[i].Hosts, rule.Host)
	}
	return groups
}
