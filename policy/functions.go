package policy

import (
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
)

func functions() []cel.EnvOption {
	return []cel.EnvOption{
		cel.Function(withinFunction,
			cel.MemberOverload("string_within_string", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType, cel.BinaryBinding(within))),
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
