package control

import (
	"context"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/apirules"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/extras"
)

// policiesServer writes policies that say more than Substrate v1 can.
type policiesServer struct {
	extras.UnimplementedPoliciesServer
	server *Server
}

func (p policiesServer) SetPolicy(_ context.Context, r *extras.SetPolicyRequest) (*extras.PolicyVersion, error) {
	policy, err := apirules.AdmitPolicy(r)
	if err != nil {
		return nil, err
	}
	actor := &ateapi.ObjectRef{Atespace: r.Atespace, Name: r.Actor}
	if r.Replaces.GetUid() == "" {
		policy, err = p.server.createPolicy(actor, policy)
	} else {
		policy, err = p.server.updatePolicy(actor, policy, func(*ateapi.EgressPolicy) {})
	}
	return &extras.PolicyVersion{Uid: policy.GetMetadata().GetUid(), Version: policy.GetMetadata().GetVersion()}, err
}

// keepLimits makes a write through the Control API, which cannot name extras, drop no request
// rule or budget of a host that stays. Rules for plain TCP go, as all do that it does not list.
func keepLimits(policy, old *ateapi.EgressPolicy) {
	var limited egress.Policy
	for _, rule := range old.Egress() {
		if rule.IsExtra() && rule.Protocol != egress.TCP {
			limited = append(limited, rule)
		}
	}
	if limited != nil {
		policy.SetExtras(limited)
		policy.SetExtras(policy.Egress())
	}
}
