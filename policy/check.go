package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// check collects the violations of one call.
type check struct {
	*Rules
	fleet      *manifest.Fleet
	now        time.Time
	violations []plan.Violation
	deadline   time.Time
}

func (r *Rules) newCheck(fleet *manifest.Fleet, now time.Time) *check {
	return &check{Rules: r, fleet: fleet, now: now, deadline: time.Now().Add(r.TimeLimit)}
}

// exemption reports whether the object is exempt from a rule. If not, the note names an
// exemption that has run out, as an ending for the message.
func (c *check) exemption(rule string, object manifest.Object) (exempt bool, note string) {
	for _, e := range c.exemptions[rule] {
		if !e.Match.Matches(object) {
			continue
		}
		if e.Expires.IsZero() || c.now.Before(e.Expires) {
			return true, ""
		}
		note = fmt.Sprintf(" (the exemption %s expired at %s)", e.Name, e.Expires.Format("2006-01-02 15:04 MST"))
	}
	return false, note
}

func (c *check) violation(rule *manifest.Rule, key manifest.Key, at manifest.Position, message string) plan.Violation {
	v := plan.Violation{Rule: rule.Name, Severity: plan.Severity(rule.Level), Message: message, Object: &key, Position: at}
	if v.Severity == plan.RequireApproval {
		if v.Approvers = rule.Approvers; v.Approvers == nil {
			v.Approvers = c.policy.Approvers
		}
	}
	return v
}

// report notes that an object breaks a built-in rule.
func (c *check) report(rule string, object manifest.Object, at manifest.Position, message string) {
	level := c.policy.Level(rule)
	if exempt, note := c.exemption(rule, object); !exempt && level != manifest.LevelOff {
		c.violations = append(c.violations, c.violation(&manifest.Rule{Name: rule, Level: level}, object.Key, at, message+note))
	}
}

// sorted orders the violations by place.
func (c *check) sorted() []plan.Violation {
	finding := func(a, b plan.Violation) int {
		return cmp.Or(manifest.ComparePositions(a.Position, b.Position), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Message, b.Message))
	}
	slices.SortFunc(c.violations, func(a, b plan.Violation) int {
		if order := finding(a, b); order != 0 {
			return order
		}
		return keyOf(a).Compare(keyOf(b))
	})
	return slices.CompactFunc(c.violations, func(a, b plan.Violation) bool {
		return finding(a, b) == 0 && keyOf(a) == keyOf(b)
	})
}

func keyOf(v plan.Violation) manifest.Key {
	if v.Object == nil {
		return manifest.Key{}
	}
	return *v.Object
}
