package sync

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/policy"
	"github.com/axsync/axsync/state"
)

// ruleSets are the rules that have a say in a plan.
type ruleSets struct {
	// current are the operator's and the revision's own.
	current []*policy.Rules
	// earlier are those of the last applied commit or of a pull request's base, where they differ.
	earlier []*policy.Rules
	// inForce is the policy of the base, or else the recorded one. It may be nil.
	inForce *manifest.Policy
}

func (r *Reconciler) rules(head state.Head, own *manifest.Policy, others []manifest.Settings) (sets ruleSets, err error) {
	if head.Stamp != "" {
		r.recordedPolicy, r.emptied = head.Policy, head.Emptied
	}
	policies := []*manifest.Policy{own}
	if r.recordedPolicy != "" {
		var recorded manifest.Policy
		if err := json.Unmarshal([]byte(r.recordedPolicy), &recorded); err != nil {
			return sets, fmt.Errorf("reading the recorded policy: %w", err)
		}
		policies, sets.inForce, r.digestInForce = append(policies, &recorded), &recorded, recorded.Digest
	}
	for _, settings := range others {
		policies = append(policies, settings.Policy)
	}

	compiled := map[string]*policy.Rules{}
	for i, text := range policies {
		if text == nil || compiled[text.Digest] != nil {
			continue
		}
		// The revision's own are compiled afresh when they have moved, for their positions.
		rules := r.compiled[text.Digest]
		if rules == nil || i == 0 && text != r.ownPolicy {
			var diagnostics []manifest.Diagnostic
			if rules, diagnostics = policy.Compile(text); len(diagnostics) > 0 {
				return sets, invalid(diagnostics)
			}
		}
		compiled[text.Digest] = rules
		if i == 0 {
			sets.current = append(sets.current, rules)
		} else {
			sets.earlier = append(sets.earlier, rules)
		}
	}
	r.compiled, r.ownPolicy = compiled, own
	if r.Operator != nil {
		sets.current = append(sets.current, r.Operator)
	}
	return sets, nil
}

// judge builds the plan and lets the rules speak. They judge what Git changes; undoing
// drift only restores what they have already allowed.
func (r *Reconciler) judge(ctx context.Context, request Request, head state.Head, input plan.Input) (*plan.Plan, error) {
	sets, err := r.rules(head, request.Fleet.Settings.Policy, request.Rules)
	if err != nil {
		return nil, err
	}
	if request.IsProposal {
		sets.inForce = request.Rules[len(request.Rules)-1].Policy
	}
	input.Emptied = r.emptied
	unjudged := plan.Build(input)
	verdicts := r.findings(request, head, input, unjudged, sets)
	verdicts.Approvals, verdicts.AllOrNothing = head.Approvals, request.AllOrNothing
	own := cmp.Or(request.UnrunPolicy, request.Fleet.Settings.Policy, &manifest.Policy{})
	verdicts.PruneApprovers = cmp.Or(sets.inForce, own).Approvers
	if request.IsRollback {
		return plan.Gate(request.Fleet, input, unjudged, verdicts), nil
	}
	verdicts.Freeze = freezeOf(head, sets, input.Now)
	// A part of the fleet brings no policy into force.
	if request.IsProposal || !request.Narrowed && head.Stamp+r.recordedPolicy != "" {
		verdicts.Rules, verdicts.PolicyDigests = policy.Compare(sets.inForce, own), [2]string{cmp.Or(sets.inForce, own).Digest, own.Digest}
	}
	r.promotions = sets.promotions()
	isTaken := r.promotions == nil || request.Commit != "" && head.FullyApplied == request.Commit && (r.History.files == nil || r.History.isCommitted())
	if !request.IsProposal && !isTaken {
		if verdicts.Promotion, err = r.awaited(ctx, request.Commit, r.promotions); err != nil {
			return nil, err
		}
	}
	return plan.Gate(request.Fleet, input, unjudged, verdicts), nil
}

func (s ruleSets) all() []*policy.Rules { return slices.Concat(s.current, s.earlier) }

func (s ruleSets) promotions() (promotions []manifest.Promotion) {
	for _, rules := range s.all() {
		if after := rules.Policy().After; after.Environment != "" {
			promotions = append(promotions, after)
		}
	}
	return promotions
}

// findings lets each set of rules speak, and keeps once what several say.
func (r *Reconciler) findings(request Request, head state.Head, input plan.Input, unjudged *plan.Plan, sets ruleSets) plan.Verdicts {
	changes := slices.DeleteFunc(slices.Clone(unjudged.Changes), func(change *plan.Change) bool { return change.Cause != plan.Git })
	var keys []manifest.Key
	if request.Partial {
		keys = append([]manifest.Key{}, request.Keys...)
	}
	authors := map[manifest.Key][]string{}
	switch {
	case !slices.ContainsFunc(sets.all(), (*policy.Rules).ReadsAuthors):
	case !request.IsProposal:
		authors = r.History.authorsOf(head.FullyChecked, unjudged)
	default:
		for _, change := range changes {
			authors[change.Key] = request.Authors
		}
	}
	// Whoever starts a fleet could as well have named no owners.
	isFirst := input.Elsewhere == 0 && !request.IsProposal && sets.inForce == nil &&
		!slices.ContainsFunc(input.Tasks, func(task *diff.Task) bool { return task.Actor != nil })
	type finding struct {
		rule, message, approvers string
		severity                 plan.Severity
		object                   manifest.Key
	}
	seen := map[finding]bool{}
	findings := func(sets []*policy.Rules) (found []plan.Violation) {
		for _, rules := range sets {
			found = slices.Concat(found, rules.CheckObjects(request.Fleet, keys, input.Now), rules.CheckChanges(request.Fleet, changes, authors, input.Now))
			if !request.IsRollback && (!isFirst || rules == r.Operator) {
				found = append(found, rules.AskOwners(changes)...)
			}
		}
		return slices.DeleteFunc(found, func(v plan.Violation) bool {
			key := finding{v.Rule, v.Message, strings.Join(v.Approvers, " "), v.Severity, *cmp.Or(v.Object, &manifest.Key{})}
			repeated := seen[key]
			seen[key] = true
			return repeated
		})
	}
	return plan.Verdicts{Findings: findings(sets.current), Inherited: findings(sets.earlier)}
}

func freezeOf(head state.Head, sets ruleSets, now time.Time) string {
	if freeze := head.Freeze; freeze.By != "" {
		return "frozen until `axsync unfreeze`: " + cmp.Or(freeze.Reason, "no reason was given")
	}
	for _, rules := range sets.all() {
		if reason, until, frozen := rules.Frozen(now); frozen {
			if until.IsZero() {
				return "frozen: " + reason
			}
			return "frozen until " + until.Format(time.RFC3339) + ": " + reason
		}
	}
	return ""
}

// finish brings the head up to date with a plan that was applied as far as it was allowed.
// Unchecked says that a task outside the plan has a change that no rule has seen.
func (r *Reconciler) finish(head *state.Head, judged *plan.Plan, unchecked bool) {
	head.Policy, head.Emptied, r.emptied = r.recordedPolicy, judged.Emptied, judged.Emptied
	// The rules in force stay those of the commit that a rollback left.
	if judged.RulesDeferred || judged.IsRollback {
		return
	}
	head.Policy = ""
	if own := judged.Settings.Policy; own.Digest != "" {
		head.Policy = policyText(own)
	}
	r.recordedPolicy = head.Policy
	if judged.Allowed != judged {
		return
	}
	head.FullyApplied, head.CutOpenConnections = judged.Commit, judged.Settings.CutOpenConnections
	if !unchecked && len(judged.Unchecked) == 0 && judged.Violation(plan.PruneRule) == nil {
		head.FullyChecked = judged.Commit
	}
}

// Unfreeze ends a freeze by hand, and also the windows of the recorded policy. Those bind
// until a commit has been applied whole, so a commit alone could not lift one in an emergency.
func Unfreeze(head *state.Head) {
	head.Freeze = state.Freeze{}
	var recorded manifest.Policy
	if json.Unmarshal([]byte(head.Policy), &recorded) == nil && len(recorded.Freezes) > 0 {
		recorded.Freezes, recorded.Digest = nil, recorded.Digest+"-unfrozen"
		head.Policy = policyText(&recorded)
	}
}

func policyText(p *manifest.Policy) string {
	text, _ := json.Marshal(p) // A policy is plain data, so this cannot fail.
	return string(text)
}

// Check judges a fleet's objects with no target and no plan.
func Check(request Request) ([]plan.Violation, error) {
	r := Reconciler{Target: Target{Operator: request.Operator}}
	sets, err := r.rules(state.Head{}, request.Fleet.Settings.Policy, nil)
	violations := []plan.Violation{}
	for _, rules := range sets.current {
		violations = append(violations, rules.CheckObjects(request.Fleet, request.Keys, time.Now())...)
	}
	return plan.OncePerLine(violations), err
}
