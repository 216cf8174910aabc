package substrate

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
)

// Policy is an actor's stored egress policy. The zero Policy is an absent one, which
// denies everything.
type Policy struct {
	Rules   egress.Policy
	UID     string
	Version int64
	// Written is when it last changed.
	Written time.Time
	// unknown holds a newer server's fields, which an update must send back.
	unknown []byte
}

func policyOf(policy *ateapi.EgressPolicy) Policy {
	return Policy{
		Rules:   policy.Egress(),
		UID:     policy.GetMetadata().GetUid(),
		Version: policy.GetMetadata().GetVersion(),
		Written: policy.GetMetadata().GetUpdateTime().AsTime(),
		unknown: policy.OtherUnknown(),
	}
}

// Policy reads what an actor may reach.
func (c *Client) Policy(ctx context.Context, key manifest.Key) (Policy, error) {
	policy, err := c.api.GetActorEgressPolicy(ctx, &ateapi.GetActorEgressPolicyRequest{Actor: refOf(key), Name: ateapi.PolicyName})
	if err != nil {
		return Policy{}, ignore(err, codes.NotFound)
	}
	return policyOf(policy), nil
}

// SetPolicy replaces current, the policy last read, by what edit makes of it. If another
// writer comes first, edit is asked again.
func (w *Writer) SetPolicy(ctx context.Context, actor *Actor, current Policy, edit func(egress.Policy) egress.Policy) (Policy, error) {
	return w.setPolicy(ctx, actor, current, edit, false)
}

// CloseEgress writes an empty policy even over an empty one, so that the guard of any write
// that is under way goes stale.
func (w *Writer) CloseEgress(ctx context.Context, actor *Actor, current Policy) (Policy, error) {
	return w.setPolicy(ctx, actor, current, func(egress.Policy) egress.Policy { return nil }, true)
}

func (w *Writer) setPolicy(ctx context.Context, actor *Actor, current Policy, edit func(egress.Policy) egress.Policy, always bool) (Policy, error) {
	for try := 1; ; try++ {
		rules := edit(current.Rules)
		if current.UID != "" && current.Rules.Equal(rules) && !always {
			return current, nil
		}
		written, err := w.writePolicy(ctx, actor.Key, current, rules)
		if err == nil {
			return Policy{rules, written.GetMetadata().GetUid(), written.GetMetadata().GetVersion(), time.Now(), current.unknown}, nil
		}
		if lacksExtras(err) && rules.HasExtras() {
			return w.narrowWithoutExtras(ctx, actor, current, rules)
		}
		moved := HasCode(err, codes.Aborted) || HasCode(err, codes.AlreadyExists) || HasCode(err, codes.NotFound)
		if !moved || try == maxTries {
			return current, err
		}
		// The policy is read before the actor, so it cannot be that of a later namesake.
		if current, err = w.Policy(ctx, actor.Key); err != nil {
			return current, err
		}
		stored, err := w.reread(ctx, actor)
		if err != nil {
			return current, err
		}
		if actorOf(stored).Holds.IsQuarantined() && len(rules) > 0 && egress.Compare(current.Rules, rules).Grants() {
			return current, ErrQuarantined
		}
	}
}

func (w *Writer) writePolicy(ctx context.Context, key manifest.Key, current Policy, rules egress.Policy) (*ateapi.EgressPolicy, error) {
	if rules.HasExtras() || len(rules) > 0 && current.Rules.HasExtras() {
		return w.writeExtraPolicy(ctx, key, current, rules)
	}
	policy := &ateapi.EgressPolicy{
		Metadata: &ateapi.ResourceMetadata{Atespace: key.Atespace, Name: ateapi.PolicyName, Uid: current.UID, Version: current.Version},
		Rules:    ateapi.PolicyRules(rules),
	}
	if current.UID == "" {
		return w.sendPolicy(ctx, ateapi.Control_CreateActorEgressPolicy_FullMethodName, &ateapi.CreateActorEgressPolicyRequest{Actor: refOf(key), EgressPolicy: policy})
	}
	policy.ProtoReflect().SetUnknown(current.unknown)
	return w.sendPolicy(ctx, ateapi.Control_UpdateActorEgressPolicy_FullMethodName, &ateapi.UpdateActorEgressPolicyRequest{Actor: refOf(key), EgressPolicy: policy})
}

// sendPolicy returns the stored policy without its rules. An atespace has the wire form of that.
func (w *Writer) sendPolicy(ctx context.Context, method string, request any) (*ateapi.EgressPolicy, error) {
	var stored ateapi.Atespace
	err := w.connection.Invoke(ctx, method, request, &stored, w.permit)
	return &ateapi.EgressPolicy{Metadata: stored.Metadata}, err
}
