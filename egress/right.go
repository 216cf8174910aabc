package egress

import (
	"fmt"
	"strconv"
	"strings"
)

// A right is something that a task may do at a target, finer than reaching it. An entry of a
// Change names it after the target and a space. It is the text of a Permit, one of these, or about a budget.
const (
	// AnyRequest is gained when a host's rules are dropped, and OtherRequests is lost when it gets its first.
	AnyRequest    = "any request"
	OtherRequests = "other requests"
	AnyBytes      = "tcp"
	Unrecorded    = "unrecorded calls"
	// Spend starts each right about a budget.
	Spend = "spend "
)

// SplitEntry parts an entry of a Change into its target and its right, which may be empty.
func SplitEntry(entry string) (target, right string) {
	target, right, _ = strings.Cut(entry, " ")
	return target, right
}

// EndpointOf reads the target of an entry, or what Target writes.
func EndpointOf(entry string) Endpoint {
	target, _ := SplitEntry(entry)
	host, digits, _ := strings.Cut(target, ":")
	port, _ := strconv.Atoi(digits) // "*" gives AnyPort.
	return Endpoint{host, port}
}

// Includes reports whether an entry's right is part of what a wider entry gives or takes.
func Includes(wider, entry string) bool {
	if !EndpointOf(wider).Covers(EndpointOf(entry)) {
		return false
	}
	_, widerRight := SplitEntry(wider)
	_, right := SplitEntry(entry)
	permit, notPermit := ParsePermit(right)
	switch {
	case widerRight == "":
		return right != AnyBytes
	case strings.HasPrefix(widerRight, Spend):
		_, period, _ := strings.Cut(widerRight, " tokens ")
		return strings.HasPrefix(right, Spend) && strings.HasSuffix(right, period)
	case widerRight == AnyRequest || widerRight == OtherRequests:
		return notPermit == nil
	}
	widerPermit, err := ParsePermit(widerRight)
	return err == nil && notPermit == nil && widerPermit.covers(permit)
}

// Rights lists as entries the Rights of every rule. It is never nil.
func (p Policy) Rights() []string {
	entries := []string{}
	for _, rule := range p {
		for _, right := range rule.Rights() {
			entries = append(entries, rule.Target()+" "+right)
		}
	}
	return entries
}

// Rights says all that the rule allows beyond or short of plain reach, as a grant of it would.
func (r Rule) Rights() (rights []string) {
	if r.Protocol == TCP {
		rights = append(rights, AnyBytes)
	}
	if r.Requests != nil {
		for _, permit := range r.Requests.Permits {
			rights = append(rights, permit.text)
		}
	}
	for _, b := range r.Meter.budgets() {
		if b.tokens > 0 {
			rights = append(rights, b.granted())
		}
	}
	return rights
}

type budget struct {
	tokens int64
	period string
}

func (m Meter) budgets() [2]budget {
	return [2]budget{{m.TokensPerRun, "run"}, {m.TokensPerDay, "day"}}
}

func (b budget) granted() string {
	if b.tokens == 0 {
		return Spend + "any number of tokens a " + b.period
	}
	return fmt.Sprintf("%sup to %d tokens a %s", Spend, b.tokens, b.period)
}

// rightsBeyond lists what r allows and rival does not, at a target that both reach. It is
// worded as a loss where rival comes after r.
func (r Rule) rightsBeyond(rival Rule, asLoss bool) (rights []string) {
	word := func(gain, loss string) {
		if asLoss {
			gain = loss
		}
		rights = append(rights, gain)
	}
	if r.Protocol == TCP && rival.Protocol != TCP {
		rights = append(rights, AnyBytes)
	}
	if r.Requests != nil {
		for _, permit := range r.Requests.beyond(rival.Requests) {
			rights = append(rights, permit.text)
		}
	} else if rival.Requests != nil {
		word(AnyRequest, OtherRequests)
	}
	for i, own := range r.Meter.budgets() {
		if limit := rival.Meter.budgets()[i].tokens; lower(own.tokens, limit) != own.tokens {
			word(own.granted(), fmt.Sprintf("%smore than %d tokens a %s", Spend, limit, own.period))
		}
	}
	if rival.Meter.Trajectory && !r.Meter.Trajectory {
		rights = append(rights, Unrecorded)
	}
	return rights
}

// rightsBeyond lists as entries the rights that p has and other lacks. A target that other does
// not reach has all of its rights listed if it is gained, and none if it is lost.
func rightsBeyond(p, other Policy, asLoss bool) (entries []string) {
	seen := map[string]bool{}
	for _, cell := range extraCells(p, other) {
		own, isReached := p.covering(cell)
		rival, isShared := other.covering(cell)
		var rights []string
		switch {
		case isReached && isShared:
			rights = own.rightsBeyond(rival, asLoss)
		case isReached && !asLoss:
			rights = own.Rights()
		}
		for _, right := range rights {
			if entry := cell.Target() + " " + right; !seen[entry] {
				seen[entry], entries = true, append(entries, entry)
			}
		}
	}
	return entries
}

// extraCells are where a rule of either policy that IsExtra meets any rule.
func extraCells(p, other Policy) []Rule {
	return append(cells(p, other, Rule.IsExtra), cells(other, p, Rule.IsExtra)...)
}
