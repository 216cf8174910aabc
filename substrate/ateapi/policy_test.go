package ateapi

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	_ "github.com/axsync/axsync/internal/testbed/seeded"

	"github.com/axsync/axsync/egress"
)

func drawRule(t *rapid.T) egress.Rule {
	rule := egress.Rule{
		Host:     rapid.StringMatching(`\*|(\*\.)?[a-c]{1,2}\.example`).Draw(t, "host"),
		Port:     rapid.SampledFrom([]int{egress.AnyPort, 80, 443, 65535}).Draw(t, "port"),
		Protocol: rapid.SampledFrom([]egress.Protocol{egress.HTTP, egress.HTTPS, egress.Passthrough}).Draw(t, "protocol"),
	}
	if rule.Protocol != egress.Passthrough {
		rule.Headers = rapid.SliceOfNDistinct(rapid.SampledFrom([]egress.Header{
			{Name: "authorization", Prefix: "Bearer ", CredentialURI: "ate-secret://k8s.io/default/ns/a/key"},
			{Name: "authorization", CredentialURI: "ate-secret://k8s.io/default/ns/b/key"},
			{Name: "x-identity", JWT: &egress.JWT{Audiences: []string{"b", "a"}, Seconds: 300}},
		}), 0, 2, func(h egress.Header) string { return h.Name }).Draw(t, "headers")
	}
	return rule
}

func TestAPolicySurvivesTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := egress.NewPolicy(rapid.SliceOf(rapid.Custom(drawRule)).Draw(t, "rules"))
		wire, err := proto.Marshal(&EgressPolicy{Rules: PolicyRules(want)})
		if err != nil {
			t.Fatal(err)
		}
		var stored EgressPolicy
		if err := proto.Unmarshal(wire, &stored); err != nil {
			t.Fatal(err)
		}
		if got := PolicyOf(stored.Rules); !got.Equal(want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestPolicyOfReadsWhatOthersWrote(t *testing.T) {
	got := PolicyOf([]*EgressRule{
		{Http: &HttpRule{Hostnames: []string{"a.example"}}},
		{Https: &HttpsRule{Hostnames: []string{"b.example"}, Effects: &HttpRuleEffects{
			ReplaceHeaders: []*CredentialHeader{{Header: "X-Key", CredentialUri: "ate-secret://p/a/b"}},
		}}},
		{TlsPassthrough: &TlsPassthroughRule{Hostnames: []string{"c.example"}, Ports: &Ports{Numbers: []int32{2, 1}}}},
		{},
	})
	want := egress.Policy{
		{Host: "a.example", Port: 80, Protocol: egress.HTTP},
		{Host: "b.example", Port: 443, Protocol: egress.HTTPS, Headers: []egress.Header{{Name: "x-key", CredentialURI: "ate-secret://p/a/b"}}},
		{Host: "c.example", Port: 1, Protocol: egress.Passthrough},
		{Host: "c.example", Port: 2, Protocol: egress.Passthrough},
		{Host: "unknown-rule", Protocol: egress.Passthrough},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
