package egress

import (
	"slices"
	"strconv"
	"strings"
)

// Right is something that a task may do at a target, finer than reaching it. The zero Right is reaching it.
type Right struct {
	Kind RightKind
	// Permit is set for ByPermit.
	Permit Permit
	// Tokens and Period, which is "run" or "day", are set for a budget.
	Tokens int64
	Period string
}

// RightKind says what a Right is about.
type RightKind int

// The kinds.
const (
	Reach RightKind = iota
	ByPermit
	// AnyRequest is gained when a host's rules are dropped, and OtherRequests is lost when it gets its first.
	AnyRequest
	OtherRequests
	AnyBytes
	Unrecorded
	// SpendUpTo is gained when a budget is raised, SpendAny when it is dropped, and SpendMore is lost when it is lowered.
	SpendUpTo
	SpendAny
	SpendMore
)

// IsBudget reports whether the right is to spend tokens.
func (r Right) IsBudget() bool { return r.Period != "" }

// Equal reports whether both have one text.
func (r Right) Equal(other Right) bool { return r.String() == other.String() }

// String is in stored plans, histories and digests, so it must not change between releases.
func (r Right) String() string {
	return r.Text(func(tokens int64) string { return strconv.FormatInt(tokens, 10) })
}

// Text is String with another way to write a number.
func (r Right) Text(number func(int64) string) string {
	switch r.Kind {
	case AnyRequest:
		return "any request"
	case OtherRequests:
		return "other requests"
	case AnyBytes:
		return "tcp"
	case Unrecorded:
		return "unrecorded calls"
	case SpendUpTo:
		return "spend up to " + number(r.Tokens) + perPeriod + r.Period
	case SpendAny:
		return "spend any number of" + perPeriod + r.Period
	case SpendMore:
		return "spend more than " + number(r.Tokens) + perPeriod + r.Period
	default:
		return r.Permit.text
	}
}

const perPeriod = " tokens a "

// ParseRight reads what String writes. Any other text, such as a later release's, is kept as a permit that allows nothing.
func ParseRight(text string) Right {
	var right Right
	if amount, period, isBudget := strings.Cut(text, perPeriod); isBudget {
		right.Tokens, _ = strconv.ParseInt(amount[strings.LastIndexByte(amount, ' ')+1:], 10, 64) // "any number of" gives 0.
		right.Period = period
	}
	for _, right.Kind = range [...]RightKind{Reach, AnyRequest, OtherRequests, AnyBytes, Unrecorded, SpendUpTo, SpendAny, SpendMore} {
		if right.String() == text {
			return right
		}
	}
	permit, err := ParsePermit(text)
	if err != nil {
		permit = Permit{text: text}
	}
	return permit.Right()
}

// Right is that which the permit gives.
func (p Permit) Right() Right { return Right{Kind: ByPermit, Permit: p} }

// includes reports whether other is part of what r gives or takes.
func (r Right) includes(other Right) bool {
	switch {
	case r.Kind == Reach:
		return other.Kind != AnyBytes
	case r.IsBudget():
		return r.Period == other.Period
	case other.Kind != ByPermit:
		return false
	}
	return r.Kind == AnyRequest || r.Kind == OtherRequests || r.Kind == ByPermit && r.Permit.covers(other.Permit)
}

// Rights says all that the rule allows beyond or short of plain reach, as a grant of it would.
func (r Rule) Rights() (rights []Right) {
	if r.Protocol == TCP {
		rights = append(rights, Right{Kind: AnyBytes})
	}
	if r.Requests != nil {
		for _, permit := range r.Requests.Permits {
			rights = append(rights, permit.Right())
		}
	}
	budgets := r.Meter.budgets()
	return append(rights, slices.DeleteFunc(budgets[:], func(budget Right) bool { return budget.Kind == SpendAny })...)
}

// budgets are what the meter lets a task spend in a run, and in a day.
func (m Meter) budgets() [2]Right {
	budget := func(tokens int64, period string) Right {
		if tokens == 0 {
			return Right{Kind: SpendAny, Period: period}
		}
		return Right{Kind: SpendUpTo, Tokens: tokens, Period: period}
	}
	return [2]Right{budget(m.TokensPerRun, "run"), budget(m.TokensPerDay, "day")}
}

// rightsBeyond lists what r allows and rival does not, at a target that both reach. It is
// worded as a loss where rival comes after r.
func (r Rule) rightsBeyond(rival Rule, asLoss bool) (rights []Right) {
	word := func(gain, loss Right) {
		if asLoss {
			gain = loss
		}
		rights = append(rights, gain)
	}
	if r.Protocol == TCP && rival.Protocol != TCP {
		rights = append(rights, Right{Kind: AnyBytes})
	}
	if r.Requests != nil {
		for _, permit := range r.Requests.beyond(rival.Requests) {
			rights = append(rights, permit.Right())
		}
	} else if rival.Requests != nil {
		word(Right{Kind: AnyRequest}, Right{Kind: OtherRequests})
	}
	for i, own := range r.Meter.budgets() {
		if limit := rival.Meter.budgets()[i].Tokens; lower(own.Tokens, limit) != own.Tokens {
			word(own, Right{Kind: SpendMore, Tokens: limit, Period: own.Period})
		}
	}
	if rival.Meter.Trajectory && !r.Meter.Trajectory {
		rights = append(rights, Right{Kind: Unrecorded})
	}
	return rights
}
