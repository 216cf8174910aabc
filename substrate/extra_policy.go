package substrate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/extras"
)

// writeExtraPolicy is writePolicy for rules that the Control API cannot carry. The reply has metadata alone.
func (w *Writer) writeExtraPolicy(ctx context.Context, key manifest.Key, current Policy, rules egress.Policy) (*ateapi.EgressPolicy, error) {
	encoded, err := json.Marshal(rules)
	if err != nil {
		return nil, err
	}
	written, err := extras.NewPoliciesClient(w.connection).SetPolicy(ctx, &extras.SetPolicyRequest{
		Atespace: key.Atespace, Actor: key.Name, Replaces: &extras.PolicyVersion{Uid: current.UID, Version: current.Version}, Rules: string(encoded),
	}, w.permit)
	return &ateapi.EgressPolicy{Metadata: &ateapi.ResourceMetadata{Uid: written.GetUid(), Version: written.GetVersion()}}, err
}

// narrowWithoutExtras takes away what a target can of rules that it cannot enforce whole, so that
// a setting which it lacks holds up no other revocation. It always returns an error.
func (w *Writer) narrowWithoutExtras(ctx context.Context, actor *Actor, current Policy, rules egress.Policy) (Policy, error) {
	written, err := w.SetPolicy(ctx, actor, current, func(live egress.Policy) egress.Policy {
		plain := slices.DeleteFunc(slices.Clone(rules), func(rule egress.Rule) bool { return rule.Protocol == egress.TCP })
		for i, rule := range plain {
			if rule.IsExtra() && rule.Protocol == egress.HTTPS && len(rule.Headers) == 0 {
				plain[i].Protocol = egress.Passthrough // so that the host stays as it is
			}
			plain[i].Requests, plain[i].Meter = nil, egress.Meter{}
		}
		return egress.Within(live, plain)
	})
	return written, errors.Join(fmt.Errorf("the target cannot enforce the setting %s", rules.ExtraSettings()[0]), err)
}
