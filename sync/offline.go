package sync

import (
	"context"
	"slices"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// PlanOffline plans a request as if base had been applied and all its tasks ran. It needs
// no target and asks no registry. The base's rules judge it too, and Request.Operator's.
func PlanOffline(identity plan.Identity, base *manifest.Fleet, request Request) *plan.Plan {
	keys := request.Keys
	if !request.Partial {
		keys = slices.Concat(base.Keys(), base.Layers.Keys(), request.Fleet.Keys())
		slices.SortFunc(keys, manifest.Key.Compare)
		keys = slices.Compact(keys)
	}
	input := plan.Input{
		Identity: identity, Commit: request.Commit, Now: time.Now(), Narrowed: request.Narrowed, Settings: request.Fleet.Settings,
		Elsewhere: request.Fleet.Tasks.Len(), Pins: map[string]plan.Pin{}, AllowPrune: request.AllowPrune, Orders: &state.Orders{},
	}
	owner := string(identity.Owner())
	mark := substrate.OwnerMark(owner)
	for _, key := range keys {
		if key.Kind != manifest.KindTask {
			var record *state.Record
			if summary, position := diff.Summarize(base, key); summary != nil {
				record = &state.Record{Key: key, File: position.File, Shared: summary}
			}
			input.Shared = append(input.Shared, compareShared(request.Fleet, key, record))
			continue
		}
		sides := diff.Sides{Key: key}
		if task := base.Tasks.Get(key); task != nil {
			sides = diff.Applied(owner, task)
		}
		sides.Desired = request.Fleet.Tasks.Get(key)
		if sides.Desired != nil {
			sides.Allowed = sides.Desired.Egress
			input.Elsewhere--
			input.Pins[sides.Desired.Launch.Image] = plan.Pin{Image: sides.Desired.Launch.Image}
		}
		proveAbsent(request.Fleet, input.Orders, mark, &sides)
		input.Tasks = append(input.Tasks, diff.Compare(mark, sides))
	}
	request.Rules, request.IsProposal = append(slices.Clip(request.Rules), base.Settings), true
	reconciler := Reconciler{Target: Target{Operator: request.Operator}}
	p, err := reconciler.judge(context.Background(), request, state.Head{}, input)
	if err != nil {
		// Rules that cannot be evaluated refuse.
		p = plan.Build(input)
		p.Violations = append(p.Violations, plan.Violation{Rule: "policy", Severity: plan.Deny, Message: err.Error()})
	}
	p.Notes = append(p.Notes, "Planned offline, as if the base were applied and all its tasks ran. Drift is not seen.")
	return p
}
