package egress

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestNeighboursAreTheRulesThatAPatternOverlaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := policies.Draw(t, "policy")
		host := rapid.SampledFrom([]string{"a.x.com", "c.x.com", "*.x.com", "x.com", "*.com", "com", "*"}).Draw(t, "host")
		want := slices.DeleteFunc(slices.Clone(policy), func(rule Rule) bool {
			return !slices.Contains(PatternsCovering(host), rule.Host) && !slices.Contains(PatternsCovering(rule.Host), host)
		})
		if got := (&neighbours{policy: policy}).of(host); !want.Equal(got) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestTenTimesTheHostsTakeAboutTenTimesTheAllocations(t *testing.T) {
	allocations := func(size int) float64 {
		var hosts, targets []string
		for i := range size {
			hosts = append(hosts, fmt.Sprintf("api.team%d.example.com", i))
			targets = append(targets, hosts[i]+":443+key", fmt.Sprintf("*.team%d.example.com:443+key", i))
		}
		before, rules := policyOf(targets...), requestsOf("GET /**")
		return testing.AllocsPerRun(1, func() {
			after, _ := before.Restrict(hosts, func(rule *Rule) { rule.Requests = rules })
			if lost := Compare(before, Take(before[1:], before, after)).Removed; len(lost) != size+1 {
				t.Errorf("%d hosts lost something, want %d", len(lost), size+1)
			}
		})
	}
	if small, large := allocations(100), allocations(1000); large > 12*small {
		t.Errorf("100 hosts take %.0f allocations, and 1,000 take %.0f", small, large)
	}
}
