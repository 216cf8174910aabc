package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/plan"
)

type planOptions struct {
	planFlags
	out, base        string
	detailedExitCode bool
	withUse          bool
}

func (f *planFlags) register(command *cobra.Command) {
	command.Flags().BoolVar(&f.refreshImages, "refresh-images", false, "resolve every image tag and registry query again")
	command.Flags().BoolVar(&f.retry, "retry", false, "try a halted rollout again, although its tasks have not changed")
	command.Flags().BoolVar(&f.allowPrune, "allow-prune", false, "allow removing every task, or more than ten at once")
}

func (a *app) planCommand() *cobra.Command {
	options := planOptions{withUse: true}
	command := &cobra.Command{
		Use:     "plan [PATH]",
		Short:   "Show what an apply would change, egress first",
		Example: "  axsync plan --local\n  axsync plan --local --out change.json\n  axsync plan --base origin/main",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.plan(command.Context(), pathOf(args), options)
		},
	}
	command.Flags().StringVar(&options.out, "out", "", "save the plan in a `file`, for apply")
	command.Flags().StringVar(&options.base, "base", "", "plan offline, against this Git `ref` in place of a target")
	command.Flags().BoolVar(&options.detailedExitCode, "detailed-exitcode", false, "exit with 2 if there are changes")
	options.register(command)
	command.MarkFlagsMutuallyExclusive("base", "out")
	command.MarkFlagsMutuallyExclusive("base", "refresh-images")
	return a.withTarget(command)
}

func (a *app) plan(ctx context.Context, path string, options planOptions) error {
	makePlan := a.planLive
	if options.base != "" {
		makePlan = a.planAgainstBase
	}
	p, err := makePlan(ctx, path, options)
	if err != nil {
		return err
	}
	a.seen.plan = p
	if err := a.print(p, func(terminal *report.Terminal) { terminal.Plan(p) }); err != nil {
		return err
	}
	if violation := denied(p.Violations); violation != nil {
		return refuse("rule %s refuses this plan: %s", violation.Rule, violation.Message)
	}
	return exitOf(p, options.detailedExitCode)
}

func (a *app) planLive(ctx context.Context, path string, options planOptions) (*plan.Plan, error) {
	isHeapLean.Store(true)
	checkout, err := a.openCheckout(ctx, path, a.loadFleet, options.planFlags)
	if err != nil {
		return nil, err
	}
	defer checkout.close()
	if len(checkout.Request.Rules) > 0 {
		checkout.Request.IsProposal, checkout.Request.Authors = true, a.fleet.authors
	}
	p, err := checkout.MakePlan(ctx)
	if err == nil && options.out != "" {
		err = a.savePlan(p, checkout.fleet, options)
	}
	if err != nil || !options.withUse {
		return p, err
	}
	return checkout.WithUse(ctx, p), nil
}

// denied returns a violation that only other manifests can mend. A guard, a freeze and an
// approval are no fault of the plan's.
func denied(violations []plan.Violation) *plan.Violation {
	for _, violation := range violations {
		if violation.IsDenial() {
			return &violation
		}
	}
	return nil
}

func exitOf(p *plan.Plan, detailed bool) error {
	switch {
	case len(p.Problems) > 0:
		first := p.Problems[0]
		return fmt.Errorf("%s cannot be applied; %s: %s", display.Count(len(p.Problems), "task"), first.Key, first.Message)
	case detailed && len(p.Changes) > 0:
		return &exit{code: exitDifferences}
	}
	return nil
}

func (a *app) driftCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:     "drift [PATH]",
		Short:   "Show what differs from Git, and which side moved",
		Long:    "Show what differs from Git, and whether Git or the world moved.\nIt writes nothing, and exits with 2 if anything differs.",
		Example: "  axsync drift --local",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			p, err := a.planLive(command.Context(), pathOf(args), planOptions{})
			if err != nil {
				return err
			}
			// A checkpoint or a verb that is under way has moved neither Git nor the world.
			p = p.Select(func(step *plan.Step) bool {
				return step.Change == nil || step.Change.Cause == plan.Git || len(step.Change.Drift) > 0
			})
			a.seen.plan = p
			return errors.Join(a.print(p, func(terminal *report.Terminal) { terminal.Drift(p) }), exitOf(p, true))
		},
	})
}
