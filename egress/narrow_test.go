package egress

import (
	"testing"

	"pgregory.net/rapid"
)

func TestTake(t *testing.T) {
	for name, c := range map[string]struct{ policy, before, after, want Policy }{
		"a host goes, and no grant comes with it": {
			policyOf("a.x.com:443", "b.x.com:443"), policyOf("a.x.com:443", "b.x.com:443"), policyOf("b.x.com:443", "x.com:443"), policyOf("b.x.com:443"),
		},
		"a Model's key stays, though the Gateway does not list it": {
			policyOf("a.x.com:443+key", "b.x.com:443"), policyOf("a.x.com:443", "b.x.com:443"), policyOf("a.x.com:443"), policyOf("a.x.com:443+key"),
		},
		"a Model's key goes with its host": {
			policyOf("a.x.com:443+key", "*.x.com:443"), policyOf("*.x.com:443"), policyOf("b.x.com:443"), policyOf("b.x.com:443"),
		},
		"a host from elsewhere stays": {
			policyOf("a.x.com:443", "x.com:443"), policyOf("a.x.com:443"), nil, policyOf("x.com:443"),
		},
		"a wildcard that covers the loss goes": {
			policyOf("*:443"), policyOf("a.x.com:443", "x.com:443"), policyOf("x.com:443"), policyOf("x.com:443"),
		},
		"a credential goes, and the protocol stays strong": {
			policyOf("a.x.com:443+key", "x.com:443"), policyOf("a.x.com:443+key"), policyOf("a.x.com:443"), policyOf("a.x.com:443+read", "x.com:443"),
		},
	} {
		if got := Take(c.policy, c.before, c.after); !got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTakingAndBlockingOnlyEverNarrow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy, before, after := policies.Draw(t, "policy"), policies.Draw(t, "before"), policies.Draw(t, "after")
		taken := Take(policy, before, after)
		if gains(policy, taken) {
			t.Fatalf("%v allows more than the policy did", taken)
		}
		for _, host := range []string{"a.x.com", "c.x.com", "x.com"} {
			for _, port := range []int{80, 443, 1} {
				for _, tls := range []bool{false, true} {
					_, was := before.Match(host, port, tls)
					_, is := after.Match(host, port, tls)
					if _, has := taken.Match(host, port, tls); was && !is && has {
						t.Fatalf("%v still reaches %s:%d", taken, host, port)
					}
				}
				if blocked := policy.Without(Endpoint{host, port}); gains(policy, blocked) || len(blocked.Reaching(host, port)) > 0 {
					t.Fatalf("without %s:%d it is %v", host, port, blocked)
				}
			}
		}
	})
}

func TestABlockNamesTheRulesThatGoWhole(t *testing.T) {
	policy, endpoint := policyOf("a.x.com:443", "a.x.com:80", "*.x.com:443", "x.com:443"), Endpoint{"a.x.com", AnyPort}
	if got := policy.Without(endpoint); !got.Equal(policyOf("x.com:443")) {
		t.Errorf("Without = %v", got)
	}
	if got := policy.Wider(endpoint); !got.Equal(policyOf("*.x.com:443")) {
		t.Errorf("Wider = %v", got)
	}
}
