package policy

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

const (
	withinFunction   = "within"
	quantityFunction = "quantity"
	mayFunction      = "may"
)

func functions() []cel.EnvOption {
	return []cel.EnvOption{
		cel.Function(withinFunction,
			cel.MemberOverload("string_within_string", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType, cel.BinaryBinding(within))),
		cel.Function(mayFunction,
			cel.MemberOverload("task_may_string", []*cel.Type{taskSchema.celType, cel.StringType}, cel.BoolType, cel.BinaryBinding(may))),
		cel.Function(quantityFunction,
			cel.Overload("quantity_string", []*cel.Type{cel.StringType}, cel.DoubleType, cel.UnaryBinding(quantity))),
	}
}

// within reports whether a host pattern covers all of a target such as "a.com:443". A right after the target is passed over.
func within(target, pattern ref.Val) ref.Val {
	parsed, err := manifest.ParseHostPattern(string(pattern.(types.String)))
	if err != nil {
		return types.NewErr("within needs a host pattern: %v", err)
	}
	hostAndPort, _ := egress.SplitEntry(string(target.(types.String)))
	host, portText, _ := strings.Cut(hostAndPort, ":")
	port := egress.AnyPort
	if portText != "" && portText != "*" {
		if port, err = strconv.Atoi(portText); err != nil {
			return types.NewErr("within works on a host and port, such as an entry of egress")
		}
	}
	return types.Bool(parsed.Covers(host, port))
}

// may reports whether a task can do any of an entry such as "a.com:443 push acme/app main", by a
// request rule or for lack of any.
func may(subject, entry ref.Val) ref.Val {
	endpoint, permit, err := askedBy(entry)
	if err != nil {
		return types.WrapErr(err)
	}
	rules := subject.(*record).source.(task).Egress.Reaching(endpoint.Host, endpoint.Port)
	return types.Bool(slices.ContainsFunc(rules, func(rule egress.Rule) bool { return rule.Requests.AllowsAnyOf(permit) }))
}

// askedBy reads the argument of may.
func askedBy(entry ref.Val) (egress.Endpoint, egress.Permit, error) {
	target, right := egress.SplitEntry(string(entry.(types.String)))
	endpoint, endpointErr := egress.ParseEndpoint(target)
	permit, permitErr := egress.ParsePermit(right)
	if endpointErr != nil || permitErr != nil || egress.IsWildcard(endpoint.Target()) {
		return endpoint, permit, errors.New(`may needs one host and port, and a request rule, as in "github.com:443 push acme/app main"`)
	}
	return endpoint, permit, nil
}

// quantity gives cores or bytes, like the limits that it is compared with.
func quantity(text ref.Val) ref.Val {
	amount, ok := manifest.ParseQuantity(string(text.(types.String)))
	if !ok {
		return types.NewErr("quantity needs text such as 500m or 4Gi")
	}
	if whole, exact := amount.AsInt64(); exact {
		return types.Double(whole)
	}
	number, _ := strconv.ParseFloat(amount.AsDec().String(), 64) // Out of range, it is infinite.
	return types.Double(number)
}
