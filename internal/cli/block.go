package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

func (a *app) blockCommand() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use:   "block HOST[:PORT]",
		Short: "Take a host from every task now, whatever Git says",
		Long: "Take a host from every task of the fleet, on every port unless one is given. It needs no\n" +
			"commit and no state store, waits for no apply, and outranks Git until `axsync unblock`.\n" +
			"A rule cannot have a hole, so a wildcard that covers the host goes whole.",
		Example:     "  axsync block pypi.org --local --reason 'poisoned package'",
		Args:        cobra.ExactArgs(1),
		Annotations: map[string]string{withoutState: "true"},
		RunE: a.onEndpoint(func(ctx context.Context, fleet *sync.Reconciler, endpoint egress.Endpoint) error {
			blocked, err := fleet.Block(ctx, a.lock("block", defaultLockTimeout), endpoint, reason)
			if err = a.unlessOnlyUnrecorded(err); err != nil && len(blocked.Tasks) == 0 {
				return err
			}
			return errors.Join(err, a.printBlocked(fleet, endpoint, blocked))
		}),
	}
	command.Flags().StringVar(&reason, "reason", "", "a `text` for plans and the history")
	return a.withTarget(command)
}

func (a *app) printBlocked(fleet *sync.Reconciler, endpoint egress.Endpoint, blocked sync.Blocked) error {
	data := struct {
		Fleet  string         `json:"fleet"`
		Target string         `json:"target"`
		Tasks  []manifest.Key `json:"tasks"`
		Wider  []string       `json:"wider,omitempty"`
	}{string(fleet.Owner()), endpoint.Target(), keysOf(blocked.Tasks), blocked.Wider}
	if fleet.EgressCaveat != "" && len(blocked.Tasks) > 0 {
		a.say("%s", fleet.EgressCaveat)
	}
	return a.print(data, func(terminal *report.Terminal) {
		terminal.Verdict(fmt.Sprintf("Blocked %s in fleet %s, and took it from %s.", data.Target, data.Fleet, display.Count(len(data.Tasks), "task")))
		if len(data.Wider) > 0 {
			terminal.Verdict("A rule cannot have a hole, so these went whole: " + strings.Join(data.Wider, ", ") + ".")
		}
	})
}

func (a *app) unblockCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:     "unblock HOST[:PORT]",
		Short:   "End a block",
		Long:    "End a block. The loop, or the next apply, gives the host back where Git has it.\nThat is a grant, so rules and freezes have their say.",
		Example: "  axsync unblock pypi.org --local",
		Args:    cobra.ExactArgs(1),
		RunE: a.onEndpoint(func(ctx context.Context, fleet *sync.Reconciler, endpoint egress.Endpoint) error {
			if err := a.unlessOnlyUnrecorded(fleet.Unblock(ctx, a.lock("unblock", defaultLockTimeout), endpoint)); err != nil {
				return err
			}
			return a.printSummary(fleet, "unblocked "+endpoint.Target()+"; the loop, or the next apply, gives it back")
		}),
	})
}

func (a *app) onEndpoint(run func(context.Context, *sync.Reconciler, egress.Endpoint) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		endpoint, err := egress.ParseEndpoint(args[0])
		if err != nil {
			return err
		}
		return a.connected(func(ctx context.Context, target sync.Target, _ []string) error {
			fleet, err := a.oneFleet(ctx, target)
			if err != nil {
				return err
			}
			return run(ctx, fleet, endpoint)
		})(command, args)
	}
}

func (a *app) ordersCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:         "orders",
		Short:       "List what outranks Git: blocks, quarantined Gateways and a rollback",
		Example:     "  axsync orders --local",
		Args:        cobra.NoArgs,
		Annotations: map[string]string{withoutState: "true"},
		RunE: a.connected(func(ctx context.Context, target sync.Target, _ []string) error {
			fleet, err := a.oneFleet(ctx, target)
			if err != nil {
				return err
			}
			orders, err := fleet.StandingOrders(ctx)
			if err != nil {
				return err
			}
			lines := orders.Lines()
			if len(lines) == 0 {
				lines = []string{"No order stands in fleet " + string(fleet.Owner()) + "."}
			}
			return a.printLines(orders.Standing, lines)
		}),
	})
}
