package ateapi

import (
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/axsync/axsync/egress"
)

// extrasField is where the embedded runtime keeps and shows the rules that are egress.Rule.IsExtra,
// as JSON. Substrate declares no such field. Only the Extras service writes it.
const extrasField protowire.Number = 10001

// Egress reads the policy with its extras. One that limits a rule holds while the rule stands.
func (x *EgressPolicy) Egress() egress.Policy {
	policy := PolicyOf(x.GetRules())
	encoded, _ := x.splitUnknown()
	if encoded == nil {
		return policy
	}
	var extras egress.Policy
	if json.Unmarshal(encoded, &extras) != nil {
		// With its limits unknown, no rule can be trusted.
		return egress.Policy{unknownRule}
	}
	for _, extra := range extras {
		i := slices.IndexFunc(policy, func(rule egress.Rule) bool {
			return rule.Host == extra.Host && rule.Port == extra.Port && rule.Protocol == extra.Protocol
		})
		if i >= 0 {
			policy[i].Requests, policy[i].Meter = extra.Requests, extra.Meter
		} else if extra.Protocol == egress.TCP {
			policy = append(policy, extra)
		}
	}
	return egress.NewPolicy(policy)
}

// SetExtras replaces the extras by those among the rules.
func (x *EgressPolicy) SetExtras(rules egress.Policy) {
	unknown := x.OtherUnknown()
	if rules.HasExtras() {
		extras := slices.DeleteFunc(slices.Clone(rules), func(rule egress.Rule) bool { return !rule.IsExtra() })
		encoded, _ := json.Marshal(extras) // plain values
		unknown = protowire.AppendBytes(protowire.AppendTag(unknown, extrasField, protowire.BytesType), encoded)
	}
	x.ProtoReflect().SetUnknown(unknown)
}

// OtherUnknown returns the fields of a newer server, without the extras.
func (x *EgressPolicy) OtherUnknown() []byte {
	_, others := x.splitUnknown()
	return others
}

func (x *EgressPolicy) splitUnknown() (extras, others []byte) {
	if x == nil {
		return nil, nil
	}
	for rest := x.ProtoReflect().GetUnknown(); len(rest) > 0; {
		number, kind, length := protowire.ConsumeField(rest)
		if length < 0 {
			break
		}
		if number == extrasField && kind == protowire.BytesType {
			extras, _ = protowire.ConsumeBytes(rest[protowire.SizeTag(number):])
		} else {
			others = append(others, rest[:length]...)
		}
		rest = rest[length:]
	}
	return extras, others
}
