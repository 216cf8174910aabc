package apirules

import (
	"encoding/json"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/extras"
)

// AdmitPolicy returns the policy that a request of the Extras service asks for, as it is stored.
func AdmitPolicy(r *extras.SetPolicyRequest) (*ateapi.EgressPolicy, error) {
	var rules egress.Policy
	decoder := json.NewDecoder(strings.NewReader(r.Rules))
	decoder.DisallowUnknownFields() // a newer client's limit must not be dropped
	if err := decoder.Decode(&rules); err != nil {
		return nil, status.Error(codes.InvalidArgument, "rules: "+err.Error())
	}
	for _, rule := range rules {
		if !isEnforceable(rule) {
			return nil, status.Errorf(codes.InvalidArgument, "rules: the rule for %q cannot be enforced", rule.Target())
		}
	}
	rules = egress.NewPolicy(rules)
	actor := &ateapi.ObjectRef{Atespace: r.Atespace, Name: r.Actor}
	policy := &ateapi.EgressPolicy{
		Metadata: &ateapi.ResourceMetadata{Atespace: r.Atespace, Name: ateapi.PolicyName, Uid: r.Replaces.GetUid(), Version: r.Replaces.GetVersion()},
		Rules:    ateapi.PolicyRules(rules),
	}
	var plain proto.Message = &ateapi.UpdateActorEgressPolicyRequest{Actor: actor, EgressPolicy: policy}
	if r.Replaces.GetUid() == "" {
		plain = &ateapi.CreateActorEgressPolicyRequest{Actor: actor, EgressPolicy: policy}
	}
	if err := Admit(plain); err != nil {
		return nil, err
	}
	policy.SetExtras(rules)
	return policy, nil
}

func isEnforceable(rule egress.Rule) bool {
	isNamed := egress.CheckHost(rule.Host) == nil && !egress.IsWildcard(rule.Host)
	switch rule.Protocol {
	case egress.TCP:
		return isNamed && rule.Port >= 1 && rule.Port <= 65535 && rule.IsTreatedAs(egress.Rule{Protocol: egress.TCP})
	case egress.HTTP, egress.HTTPS:
		return !rule.IsExtra() || isNamed && rule.Meter.TokensPerRun >= 0 && rule.Meter.TokensPerDay >= 0
	}
	return !rule.IsExtra()
}
