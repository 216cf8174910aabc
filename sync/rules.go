package sync

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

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
		policies = append(policies, &recorded)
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
func (r *Reconciler) judge(request Request, head state.Head, input plan.Input) (*plan.Plan, error) {
	sets, err := r.rules(head, request.Fleet.Settings.Policy, request.Rules)
	if err != nil {
		return nil, err
	}
	input.Emptied = r.emptied
	unjudged := plan.Build(input)
	changes := slices.DeleteFunc(slices.Clone(unjudged.Changes), func(change *plan.Change) bool { return change.Cause != plan.Git })
	var keys []manifest.Key
	if request.Partial {
		keys = append([]manifest.Key{}, request.Keys...)
	}
	type finding struct {
		rule, message string
		severity      plan.Severity
		object        manifest.Key
	}
	seen := map[finding]bool{}
	findings := func(sets []*policy.Rules) (found []plan.Violation) {
		for _, rules := range sets {
			found = slices.Concat(found, rules.CheckObjects(request.Fleet, keys, input.Now), rules.CheckChanges(request.Fleet, changes, input.Now))
		}
		return slices.DeleteFunc(found, func(v plan.Violation) bool {
			key := finding{v.Rule, v.Message, v.Severity, *cmp.Or(v.Object, &manifest.Key{})}
			repeated := seen[key]
			// An operator's approvers are not replaced by those of a rule of the same name.
			seen[key] = v.Severity != plan.RequireApproval
			return repeated
		})
	}
	verdicts := plan.Verdicts{Findings: findings(sets.current), Approved: head.Approved, AllOrNothing: request.AllOrNothing}
	verdicts.Inherited = findings(sets.earlier)
	if !request.IsRollback {
		verdicts.Freeze = freezeOf(head, sets, input.Now)
	}
	return plan.Gate(request.Fleet, input, unjudged, verdicts), nil
}

func freezeOf(head state.Head, sets ruleSets, now time.Time) string {
	if freeze := head.Freeze; freeze.By != "" {
		return "frozen until `axsync unfreeze`: " + cmp.Or(freeze.Reason, "no reason was given")
	}
	for _, rules := range slices.Concat(sets.current, sets.earlier) {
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
	head.Awaiting, head.Policy = state.Approval{}, r.recordedPolicy
	approval := judged.Approval
	if approval != nil && approval.By == "" {
		head.Awaiting = state.Approval{ID: approval.ID, Summary: approval.Summary}
	}
	if approval != nil && approval.Used {
		head.Approved = state.Approval{}
	}
	head.Emptied, r.emptied = judged.Emptied, judged.Emptied
	// The rules in force stay those of the commit that a rollback left.
	if judged.Allowed != judged || judged.IsRollback {
		return
	}
	head.FullyApplied, head.Policy, head.CutOpenConnections = judged.Commit, "", judged.Settings.CutOpenConnections
	if !unchecked && len(judged.Unchecked) == 0 {
		head.FullyChecked = judged.Commit
	}
	if own := judged.Settings.Policy; own.Digest != "" {
		head.Policy = policyText(own)
	}
	r.recordedPolicy = head.Policy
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
	return violations, err
}
