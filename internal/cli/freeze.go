package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

func (a *app) freezeCommand() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use:     "freeze",
		Short:   "Defer every change but revocations and quarantines",
		Example: "  axsync freeze --local --reason 'release day'",
		Args:    cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, target sync.Target, _ []string) error {
			fleet, err := a.oneFleet(ctx, target)
			if err != nil {
				return err
			}
			return a.amend(ctx, fleet, "freeze", "frozen: "+cmp.Or(reason, "no reason given"), func(head *state.Head, by string) {
				head.Freeze = state.Freeze{By: by, Reason: reason}
			})
		}),
	}
	command.Flags().StringVar(&reason, "reason", "", "a `text` for statuses and the history")
	return a.withTarget(command)
}

func (a *app) unfreezeCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:     "unfreeze",
		Short:   "End a freeze that `axsync freeze` began",
		Example: "  axsync unfreeze --local",
		Args:    cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, target sync.Target, _ []string) error {
			fleet, err := a.oneFleet(ctx, target)
			if err != nil {
				return err
			}
			return a.amend(ctx, fleet, "unfreeze", "unfrozen", func(head *state.Head, _ string) { sync.Unfreeze(head) })
		}),
	})
}
