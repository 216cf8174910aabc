package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func (a *app) approveCommand() *cobra.Command {
	var yes bool
	command := &cobra.Command{
		Use:   "approve [ID]",
		Short: "Approve the exact change that a rule defers",
		Long: "Approve the change with this ID, which the plan and the commit status give. With no ID,\n" +
			"show the change that waits, and ask. The loop, or the next apply, then carries it out.",
		Example: "  axsync approve --local\n  axsync approve 5fhk2mzq7cwxa3nd --local",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			return a.approve(ctx, target, args, yes)
		}),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return a.withTarget(command)
}

func (a *app) approve(ctx context.Context, target sync.Target, args []string, yes bool) error {
	fleet, err := a.oneFleet(ctx, target)
	if err != nil {
		return err
	}
	head, err := target.State.Head(ctx, fleet.Owner())
	if err != nil {
		return err
	}
	approval := head.Awaiting
	switch {
	case len(args) == 1 && len(args[0]) != launch.DigestLength:
		return fmt.Errorf("%q is no change's ID; the plan gives one of %d characters", args[0], launch.DigestLength)
	case len(args) == 1 && args[0] != approval.ID:
		a.say("No change with that ID waits now. The approval counts if exactly that change comes.")
		approval = state.Approval{ID: args[0]}
	case approval.ID == "":
		return errors.New("no change waits for an approval; to approve one that only a plan has shown, give its ID")
	case len(args) == 0 && !yes:
		a.say("Change %s waits: %s", approval.ID, approval.Summary)
		if err := a.confirm(ctx, "Approve it?"); err != nil {
			return err
		}
	}
	return a.amend(ctx, fleet, "approve", approval.Text(), func(head *state.Head, by string) {
		approval.By = by
		head.Approved = approval
	})
}
