package egress

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	_ "github.com/axsync/axsync/internal/testbed/seeded"
)

var key = Header{Name: "x-api-key", CredentialURI: "ate-secret://k8s.io/default/team/keys/api"}

// policyOf reads targets: port 80 is cleartext, "+read" is TLS that the gateway reads, and "+key" adds a credential.
func policyOf(targets ...string) Policy {
	var rules []Rule
	for _, target := range targets {
		target, keyed := strings.CutSuffix(target, "+key")
		target, read := strings.CutSuffix(target, "+read")
		host, port, _ := strings.Cut(target, ":")
		rule := Rule{Host: host, Protocol: Passthrough}
		rule.Port, _ = strconv.Atoi(port)
		if port == "80" {
			rule.Protocol = HTTP
		}
		if read {
			rule.Protocol = HTTPS
		}
		if keyed {
			rule.Protocol, rule.Headers = HTTPS, []Header{key}
		}
		rules = append(rules, rule)
	}
	return NewPolicy(rules)
}

func TestMatch(t *testing.T) {
	policy := policyOf("a.x.com:*", "*.x.com:443", "b.x.com:80", "*:8443")
	for _, c := range []struct {
		host string
		port int
		tls  bool
		want string
	}{
		{"a.x.com", 443, true, "a.x.com:*"},
		{"b.x.com", 443, true, "*.x.com:443"},
		{"b.x.com", 80, false, "b.x.com:80"},
		{"b.x.com", 80, true, ""},
		{"b.x.com", 443, false, ""},
		{"x.com", 443, true, ""},
		{"c.b.x.com", 443, true, ""},
		{".x.com", 443, true, ""},
		{"other.org", 8443, true, "*:8443"},
	} {
		got := ""
		if rule, allowed := policy.Match(c.host, c.port, c.tls); allowed {
			got = rule.Target()
		}
		if got != c.want {
			t.Errorf("Match(%s, %d, tls=%v) = %q, want %q", c.host, c.port, c.tls, got, c.want)
		}
	}
}

func TestCompare(t *testing.T) {
	none := []string{}
	sent := func(target string) []Credential {
		return []Credential{{Target: target, Header: key.Name, Source: key.CredentialURI}}
	}
	for name, c := range map[string]struct {
		before, after Policy
		want          Change
	}{
		"a wildcard in place of a host revokes nothing": {
			policyOf("a.x.com:443"), policyOf("*.x.com:443"), Change{Added: []string{"*.x.com:443"}, Removed: none},
		},
		"a host that a wildcard still covers is not lost": {
			policyOf("a.x.com:443", "*.x.com:443"), policyOf("*.x.com:443"), Change{Added: none, Removed: none},
		},
		"another port is other reach": {
			policyOf("a.x.com:443"), policyOf("a.x.com:80"), Change{Added: []string{"a.x.com:80"}, Removed: []string{"a.x.com:443"}},
		},
		"a credential on a reachable host is a grant": {
			policyOf("a.x.com:443"), policyOf("a.x.com:443+key"), Change{Added: none, Removed: none, CredentialsAdded: sent("a.x.com:443")},
		},
		"a weaker protocol is a grant": {
			policyOf("a.x.com:443+read"), policyOf("a.x.com:443"), Change{Added: []string{"a.x.com:443"}, Removed: none, Weakened: []string{"a.x.com:443"}},
		},
		"dropping a narrow rule exposes the wide one's weaker protocol": {
			policyOf("a.x.com:443+read", "*:443"), policyOf("*:443"), Change{Added: []string{"a.x.com:443"}, Removed: none, Weakened: []string{"a.x.com:443"}},
		},
		"a stronger protocol takes no host": {
			policyOf("a.x.com:443"), policyOf("a.x.com:443+read"), Change{Added: none, Removed: none, Strengthened: []string{"a.x.com:443"}},
		},
		"dropping a narrow rule exposes the wide one's credential": {
			policyOf("a.x.com:*+key", "a.x.com:8443"), policyOf("a.x.com:*+key"),
			Change{Added: none, Removed: none, CredentialsAdded: sent("a.x.com:8443")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if difference := cmp.Diff(c.want, Compare(c.before, c.after)); difference != "" {
				t.Error(difference)
			}
		})
	}
}

var policies = rapid.Custom(func(t *rapid.T) Policy {
	target := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"a.x.com", "b.x.com", "*.x.com", "x.com", "*"}).Draw(t, "host") +
			rapid.SampledFrom([]string{":80", ":443", ":443+read", ":443+key", ":8443", ":*", ":*+read", ":*+key"}).Draw(t, "port")
	})
	return policyOf(rapid.SliceOfN(target, 0, 5).Draw(t, "targets")...)
})

func TestCompareAndIntersectAgreeWithEveryConnection(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := policies.Draw(t, "before"), policies.Draw(t, "after")
		if got, want := Compare(before, after).Grants(), gains(before, after); got != want {
			t.Fatalf("Grants() = %v, but trying every connection gives %v", got, want)
		}
		if both := Intersect(before, after); gains(before, both) || gains(after, both) {
			t.Fatalf("%v allows more than one of its sources", both)
		}
	})
}

func gains(before, after Policy) bool {
	for _, host := range []string{"a.x.com", "b.x.com", "c.x.com", "x.com", "other.org"} {
		for _, port := range []int{80, 443, 8443, 1} {
			for _, tls := range []bool{false, true} {
				old, was := before.Match(host, port, tls)
				next, is := after.Match(host, port, tls)
				if is && !was || len(next.Headers) > len(old.Headers) || next.Protocol == Passthrough && old.Protocol == HTTPS {
					return true
				}
			}
		}
	}
	return false
}

func TestCheckHost(t *testing.T) {
	for _, host := range []string{"*", "*.x.com", "localhost", "a-1.example.com", "1password.com"} {
		if err := CheckHost(host); err != nil {
			t.Errorf("%s: %v", host, err)
		}
	}
	for _, host := range []string{"10.0.0.0/8", "10.1.2.3", "::1", "[::1]"} {
		if err := CheckHost(host); !errors.Is(err, ErrAddress) {
			t.Errorf("%s: %v, want ErrAddress", host, err)
		}
	}
	for _, host := range []string{"", "X.com", "x.com.", "a.*.com", "*x.com", "x.com:443", "https://x.com", "x.123"} {
		if CheckHost(host) == nil {
			t.Errorf("%q was accepted", host)
		}
	}
}

func TestGroupsKeepSubstratesLimit(t *testing.T) {
	var targets []string
	for i := range 300 {
		targets = append(targets, "h"+strconv.Itoa(i)+".x.com:443")
	}
	var sizes []int
	for _, group := range policyOf(targets...).Groups() {
		sizes = append(sizes, len(group.Hosts))
	}
	if !slices.Equal(sizes, []int{256, 44}) {
		t.Errorf("group sizes = %v", sizes)
	}
}

func TestDigestIsStableAcrossReleases(t *testing.T) {
	if got := policyOf("b.x.com:80", "a.x.com:443+key").Digest(); got != "3085b34fada00e566ee7" {
		t.Errorf("Digest() = %s", got)
	}
}

func TestIntersectKeepsAWildcardsCredentialThatBothHave(t *testing.T) {
	after := policyOf("*.x.com:443+key")
	if got := Intersect(policyOf("*.x.com:443+key", "other.org:443"), after); !got.Equal(after) {
		t.Errorf("Intersect = %v", got)
	}
}
