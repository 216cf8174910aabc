package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/sync"
)

type rollbackOptions struct {
	reason               string
	end, yes, allowPrune bool
}

func (a *app) rollbackCommand() *cobra.Command {
	var options rollbackOptions
	command := &cobra.Command{
		Use:   "rollback COMMIT [PATH] | --end",
		Short: "Enforce an earlier commit, until told to end that",
		Long: "Show what it takes to go back to an earlier commit of the checkout at PATH, and ask. That\n" +
			"commit is then enforced, during a freeze too, until `axsync rollback --end`. Rules judge\n" +
			"what it grants, and commits that arrive meanwhile still take reach away.",
		Example: "  axsync rollback HEAD~1 --local --reason 'the new image loops'\n  axsync rollback --end --local",
		Args:    cobra.MaximumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			switch {
			case options.end == (len(args) > 0):
				return errors.New("name the commit to go back to, or give --end")
			case options.end:
				return a.connected(a.endRollback)(command, args)
			}
			return a.rollback(command.Context(), args[0], pathOf(args[1:]), options)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&options.end, "end", false, "follow the branch again")
	flags.StringVar(&options.reason, "reason", "", "a `text` for statuses and the history")
	flags.BoolVarP(&options.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&options.allowPrune, "allow-prune", false, "allow removing every task, or more than ten at once")
	return a.withTarget(command)
}

func (a *app) rollback(ctx context.Context, commit, path string, options rollbackOptions) error {
	// The files on disk may be the very ones that are broken.
	checkout, err := a.openCheckout(ctx, path, a.readFleet, planFlags{allowPrune: options.allowPrune})
	if err != nil {
		return err
	}
	defer checkout.close()
	if checkout.fleet.IsNarrowed() {
		return errors.New("a rollback is of a whole fleet; give its root as PATH")
	}
	if err := checkout.connection.checkWritable(); err != nil {
		return err
	}
	dialog := a.openDialog(ctx, checkout.Once, a.lock("rollback", defaultLockTimeout), options.yes)
	err = dialog.end(a.unlessOnlyUnrecorded(checkout.Rollback(ctx, commit, options.reason)))
	if err == nil && checkout.Result == nil {
		a.say("The loop now enforces %s: %s.", display.ShortCommit(checkout.Plan.Commit), checkout.Follower)
	}
	return err
}

func (a *app) endRollback(ctx context.Context, target sync.Target, _ []string) error {
	fleet, err := a.oneFleet(ctx, target)
	if err != nil {
		return err
	}
	if err := a.unlessOnlyUnrecorded(fleet.EndRollback(ctx, a.lock("rollback", defaultLockTimeout))); err != nil {
		return err
	}
	return a.printSummary(fleet, "the rollback has ended; the loop, or the next apply, follows Git again")
}
