package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// The names of a freeze, and of the wait for an earlier environment, among violations.
const (
	FreezeRule    = "freeze"
	PromotionRule = "promotion"
)

// Verdicts is what the rules have to say about a plan.
type Verdicts struct {
	Findings []Violation
	// Inherited are the findings of rules that the commit no longer has. They count only
	// against a change.
	Inherited []Violation
	// Rules is how the policy changes, from the first of PolicyDigests to the second.
	Rules         []RuleChange
	PolicyDigests [2]string
	// Freeze is why nothing may change, and Promotion why nothing of the commit may yet. Both may be empty.
	Freeze, Promotion string
	Approvals         state.Approvals
	// PruneApprovers are those whose review lifts the prune guard.
	PruneApprovers []string
	// AllOrNothing defers every change when one is deferred.
	AllOrNothing bool
}

// Gate returns the plan of input with the verdicts in it, and what of it is allowed.
func Gate(fleet *manifest.Fleet, input Input, unjudged *Plan, verdicts Verdicts) *Plan {
	g := gate{Plan: new(*unjudged), deferred: map[manifest.Key]bool{}, given: map[string]string{}}
	for _, approval := range verdicts.Approvals {
		g.given[approval.ID] = approval.By
	}
	if g.askToPrune(verdicts.PruneApprovers) {
		approvals := g.Approvals
		input.AllowPrune = true
		g.Plan = Build(input)
		g.Approvals = approvals
	}
	g.Allowed, g.Desired, g.Rules = g.Plan, fleet, verdicts.Rules
	g.deferWhere(func(step *Step) bool { return step.Halted })
	if len(verdicts.Findings)+len(verdicts.Inherited) > 0 {
		g.links = linksOf(fleet, g.Steps)
		g.weigh(verdicts)
	}
	g.askToLoosen(verdicts)
	if verdicts.Freeze != "" && g.deferSteps(g.Steps) {
		g.deferRules(FreezeRule, verdicts.Freeze)
	}
	if verdicts.Promotion != "" && g.deferWhere(func(step *Step) bool { return step.Change != nil && step.Change.Cause == Git && !step.Admitted }) {
		g.deferRules(PromotionRule, verdicts.Promotion)
	}
	if verdicts.AllOrNothing && slices.ContainsFunc(g.Violations, func(v Violation) bool { return v.Severity != Warn && v.Rule != PruneRule }) {
		g.RulesDeferred = g.deferSteps(g.Steps) || g.RulesDeferred
	}
	for _, approval := range g.Approvals {
		waits := slices.ContainsFunc(approval.Steps, func(step *Step) bool { return g.deferred[step.Key] })
		approval.Used = approval.By != "" && !waits && (len(approval.Steps) > 0 || !g.RulesDeferred)
	}
	g.Violations = OncePerLine(g.Violations)
	if len(g.deferred) > 0 {
		g.Deferred = slices.SortedFunc(maps.Keys(g.deferred), manifest.Key.Compare)
		input.Deferred, input.Frozen = g.deferred, verdicts.Freeze != "" || verdicts.AllOrNothing
		g.Allowed = Build(input)
	}
	return g.Plan
}

type gate struct {
	*Plan
	links
	deferred map[manifest.Key]bool
	// given says who gave each approval.
	given map[string]string
}

func (g *gate) weigh(verdicts Verdicts) {
	var questions []question
	findings, owned := slices.Concat(verdicts.Findings, verdicts.Inherited), map[manifest.Key]bool{}
	for _, finding := range findings {
		if finding.asksOwners() {
			owned[*finding.Object] = true
		}
	}
	for i, finding := range findings {
		steps := g.Steps
		if finding.Object != nil {
			steps = g.touched[*finding.Object]
		}
		inherited := i >= len(verdicts.Findings)
		if inherited {
			finding.Message += " (a rule of the last applied commit; change rules in a commit of their own)"
		}
		switch {
		case inherited && (finding.Severity == Warn || len(steps) == 0):
		case finding.Severity == RequireApproval:
			questions = append(questions, question{finding, slices.DeleteFunc(slices.Clone(steps), func(step *Step) bool {
				return step.Admitted || !g.isRestrictable(step) || finding.asksOwners() && !g.concernsOwners(step, finding.Object.Atespace, owned)
			}), inherited})
		case finding.Severity == Deny:
			// A change that only takes reach away goes through, even for an object that breaks a rule.
			restrictable := g.deferSteps(steps)
			if restrictable || len(steps) == 0 {
				g.Violations = append(g.Violations, finding)
			}
			// A rule that cannot be evaluated must not come into force, or its mending would be denied.
			g.RulesDeferred = g.RulesDeferred || inherited && restrictable || !inherited && finding.Object == nil
		default:
			g.Violations = append(g.Violations, finding)
		}
	}
	g.ask(questions)
}

func (v Violation) asksOwners() bool {
	return v.Rule == manifest.RuleOwners && v.Severity == RequireApproval
}

// concernsOwners is false for the end of a retirement, and for hosts that come from a base
// Gateway of another atespace, whose own owners are asked.
func (g *gate) concernsOwners(step *Step, atespace string, owned map[manifest.Key]bool) bool {
	if step.Kind == manifest.KindTask && step.Change.Action == Delete && !step.Removal {
		return false
	}
	bases := g.bases[step]
	return len(bases) == 0 || slices.ContainsFunc(bases, func(base *Step) bool { return base.Atespace == atespace || !owned[base.Key] })
}

// OncePerLine makes one finding of those that a rule has at the same line.
func OncePerLine(violations []Violation) []Violation {
	type line struct {
		rule, message, approval, approvers string
		severity                           Severity
		manifest.Position
	}
	joined, places := []Violation{}, map[line]int{}
	for _, v := range violations {
		at := line{v.Rule, v.Message, v.Approval, strings.Join(v.Approvers, " "), v.Severity, v.Position}
		if v.asksOwners() {
			// No line is at fault, so the change is named once.
			at.Position = manifest.Position{Line: 1}
		}
		switch i, isKnown := places[at]; {
		case v.Object == nil || at.Line == 0:
			joined = append(joined, v)
		case isKnown:
			joined[i].Also = append(joined[i].Also, *v.Object)
		default:
			places[at], joined = len(joined), append(joined, v)
		}
	}
	return joined
}

// deferRules says why changes are deferred as a whole, and with them a change of the policy.
func (g *gate) deferRules(rule, reason string) {
	g.Violations, g.RulesDeferred = append(g.Violations, Violation{Rule: rule, Severity: Deny, Message: reason}), true
}

func (g *gate) deferWhere(isChosen func(*Step) bool) (anyDeferred bool) {
	return g.deferSteps(slices.DeleteFunc(slices.Clone(g.Steps), func(step *Step) bool { return !isChosen(step) }))
}

// deferSteps reports whether any of the steps can be deferred.
func (g *gate) deferSteps(steps []*Step) (anyDeferred bool) {
	for _, step := range steps {
		if g.isRestrictable(step) {
			g.deferred[step.Key], anyDeferred = true, true
		}
	}
	return anyDeferred
}

// isRestrictable is false for a pure revocation and for the upkeep of a quarantine. It is
// false too for a removal that the prune guard stops, which must not even lose its egress.
func (g *gate) isRestrictable(step *Step) bool {
	switch {
	case step.Change == nil || step.Removal && g.Violation(PruneRule) != nil:
		return false
	case step.Move != nil && step.Move.To == lifecycle.Quarantined && step.Change.Action != Create:
		return false
	}
	return !step.onlyRevokes()
}

func (s *Step) onlyRevokes() bool {
	change := s.Change
	if change.Action != Update || !change.Egress.Revokes() || change.Egress.Grants() || len(change.Fields) > 0 {
		return false
	}
	return s.Move == nil || !s.Has(lifecycle.OpMove) && !s.IsUnproven() && s.Move.Holds.Has(hold.Waiting) == s.Actor.Holds.Has(hold.Waiting)
}

func (s *Step) lifts(reason hold.Reason) bool {
	return s.Actor.Holds.Has(reason) && !s.Move.Holds.Has(reason)
}

// IsTransient reports whether the violation ends by a flag, a command or time, and needs no other manifests.
func (v Violation) IsTransient() bool {
	return v.Rule == PruneRule || v.Rule == FreezeRule || v.Rule == HaltRule || v.Rule == PromotionRule
}

// IsDenial reports whether only other manifests can end the violation.
func (v Violation) IsDenial() bool { return v.Severity == Deny && !v.IsTransient() }

// Violation returns the first one of a rule, or nil.
func (p *Plan) Violation(rule string) *Violation {
	if i := slices.IndexFunc(p.Violations, func(v Violation) bool { return v.Rule == rule }); i >= 0 {
		return &p.Violations[i]
	}
	return nil
}

// Refusal returns the first violation that defers a change, or nil.
func (p *Plan) Refusal() *Violation {
	if i := slices.IndexFunc(p.Violations, func(v Violation) bool { return v.Severity != Warn }); i >= 0 {
		return &p.Violations[i]
	}
	return nil
}

// Denial returns the first violation that only other manifests can mend, or nil.
func (p *Plan) Denial() *Violation {
	if i := slices.IndexFunc(p.Violations, Violation.IsDenial); i >= 0 {
		return &p.Violations[i]
	}
	return nil
}
