package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

func (a *app) adoptCommand() *cobra.Command {
	var from string
	var yes bool
	command := &cobra.Command{
		Use:   "adopt --from FLEET[/ENV] [PATH]",
		Short: "Take over another fleet's tasks, with their files",
		Long: "Take over those tasks of another fleet that the manifests at PATH name, as they are. A running\n" +
			"one restarts with its files, and a finished one does not run again. The other fleet's blocks\n" +
			"and quarantines come along. At a terminal it asks first.",
		Example: "  axsync adopt --local --env prod --from acme",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.adopt(command.Context(), pathOf(args), from, yes)
		},
	}
	command.Flags().StringVar(&from, "from", "", "the `fleet` that owns the tasks now, with /ENV if it has one")
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return a.withTarget(command)
}

func (a *app) adopt(ctx context.Context, path, from string, yes bool) error {
	fleet, env, hasEnv := strings.Cut(from, "/")
	if !egress.IsLabel(fleet) || hasEnv && !egress.IsLabel(env) {
		return fmt.Errorf("--from %q must name the fleet that owns the tasks now, as FLEET or FLEET/ENV", from)
	}
	checkout, err := a.openCheckout(ctx, path, a.loadFleet, planFlags{})
	if err != nil {
		return err
	}
	defer checkout.close()
	if err := checkout.connection.checkWritable(); err != nil {
		return err
	}
	input, isFile := a.stdin.(*os.File)
	dialog := a.openDialog(ctx, checkout.Once, a.lock("adopt", defaultLockTimeout), yes || !isFile || !report.IsTerminal(input))
	if err := dialog.end(checkout.Adopt(ctx, plan.Identity{Fleet: fleet, Env: env})); err != nil || checkout.Result == nil {
		return err
	}
	left, err := a.reconcilerOf(checkout.Target, state.Owner(from)).Tasks(ctx)
	if err == nil && len(left) == 0 {
		a.say("Fleet %s has no tasks left. `axsync destroy --fleet %s` removes its history and its orders.", from, strings.Replace(from, "/", " --env ", 1))
	}
	return nil
}
