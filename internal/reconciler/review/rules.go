package review

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/policy"
)

const (
	// rulesTimeout bounds the trial of a pull request's own rules. A plan cannot be
	// interrupted, and a thousand rules that are each within their cost would take days.
	rulesTimeout = 10 * time.Second
	// trialBatch is how many objects one rule sees between two looks at the clock.
	trialBatch = 16
)

var errSlowRules = fmt.Errorf("its rules take more than %s to check", rulesTimeout)

// RulesChange reports whether two revisions differ in their policy.
func RulesChange(before, after manifest.Settings) bool {
	return policyOf(before).Digest != policyOf(after).Digest
}

func policyOf(settings manifest.Settings) *manifest.Policy {
	return cmp.Or(settings.Policy, &manifest.Policy{})
}

// SettingsChanges names the settings in axsync.yaml that differ, and decide what later changes do to tasks.
func SettingsChanges(before, after manifest.Settings) (names []string) {
	if before.PruneKeep != after.PruneKeep {
		names = append(names, fmt.Sprintf("prune.keep: %s → %s", before.PruneKeep, after.PruneKeep))
	}
	if before.CutOpenConnections != after.CutOpenConnections {
		names = append(names, fmt.Sprintf("egress.cutOpenConnections: %t → %t", before.CutOpenConnections, after.CutOpenConnections))
	}
	if before.Rollout != after.Rollout {
		names = append(names, "rollout")
	}
	return names
}

// compileNew compiles, one by one, the rules that the base lacks.
func compileNew(ctx context.Context, base, own *manifest.Policy) (compiled []*policy.Rules, problems []manifest.Diagnostic, err error) {
	for _, rule := range own.Rules {
		if slices.ContainsFunc(base.Rules, func(known manifest.Rule) bool {
			return known.Name == rule.Name && known.For == rule.For && known.Expression == rule.Expression
		}) {
			continue
		}
		if ctx.Err() != nil {
			return nil, nil, errSlowRules
		}
		rules, found := policy.Compile(&manifest.Policy{NoDefaultWarnings: true, Rules: []manifest.Rule{rule}})
		compiled, problems = append(compiled, rules), append(problems, found...)
	}
	return compiled, problems, nil
}

// try runs rules only to learn that they end in time.
func try(ctx context.Context, compiled []*policy.Rules, fleet *manifest.Fleet, changes []*plan.Change) error {
	keys := fleet.Keys()
	for _, rules := range compiled {
		for batch := range slices.Chunk(keys, trialBatch) {
			rules.CheckObjects(fleet, batch, time.Now())
			if ctx.Err() != nil {
				return errSlowRules
			}
		}
		for batch := range slices.Chunk(changes, trialBatch) {
			rules.CheckChanges(fleet, batch, nil, time.Now())
			if ctx.Err() != nil {
				return errSlowRules
			}
		}
	}
	return nil
}
