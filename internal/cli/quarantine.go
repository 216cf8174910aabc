package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// withoutState marks a command that goes on when the state store cannot be opened.
const withoutState = "axsync-without-state"

func (a *app) quarantineCommand() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use:   "quarantine TASK | --gateway NAME",
		Short: "Close a task's egress and hold it down, whatever Git says",
		Long: "Close a task's egress and suspend it, with its files. It needs no valid commit,\n" +
			"waits for no apply, and outranks Git until `axsync release`. A Gateway's quarantine\n" +
			"also takes each task that comes to use it later.",
		Example:     "  axsync quarantine triage --local --reason 'odd traffic'\n  axsync quarantine --gateway agents --local",
		Annotations: map[string]string{withoutState: "true"},
	}
	command.Flags().StringVar(&reason, "reason", "", "a `text` for the task's status")
	return a.groupCommand(command, func(ctx context.Context, tasks chosen, gateway *manifest.Key) (err error) {
		var done []*plan.Step
		if lock := a.lock("quarantine", defaultLockTimeout); gateway != nil {
			done, err = tasks.QuarantineGateway(ctx, lock, *gateway, reason)
		} else {
			done, err = tasks.Quarantine(ctx, lock, tasks.keys, reason)
		}
		if err = a.unlessOnlyUnrecorded(err); err == nil && gateway != nil {
			a.say("%s is in quarantine until `axsync release --gateway %s`.", gateway, gateway.Name)
		}
		return a.printDone("quarantined", done, err)
	})
}

func (a *app) releaseCommand() *cobra.Command {
	return a.groupCommand(&cobra.Command{
		Use:     "release TASK | --gateway NAME",
		Short:   "End a quarantine",
		Long:    "End a quarantine. A task's own and its Gateway's are apart, and it stays down while it has either.",
		Example: "  axsync release triage --local",
	}, func(ctx context.Context, tasks chosen, gateway *manifest.Key) (err error) {
		var done []*plan.Step
		if gateway != nil {
			done, err = tasks.ReleaseGateway(ctx, a.lock("release", defaultLockTimeout), *gateway)
		} else {
			done, err = a.do(ctx, tasks, lifecycle.Release{Hold: hold.Quarantined})
		}
		a.explainRelease(done)
		return a.printDone("released", done, err)
	})
}

func (a *app) explainRelease(done []*plan.Step) {
	forApply := 0
	for _, step := range done {
		switch record := step.Record.Task; {
		case record.Holds.IsQuarantined():
			reason, _ := record.Holds.First()
			a.say("%s stays down: %s.", step.Key, reason.Row().Refusal)
		case record.Intent.Kind == state.Change || step.Actor == nil:
			forApply++
		}
	}
	if forApply > 0 {
		a.say("The loop, or the next apply, brings back %s as Git wants it.", display.Count(forApply, "task"))
	}
}

// groupCommand completes a command that acts on tasks, or on a Gateway. Tasks then has no keys.
func (a *app) groupCommand(command *cobra.Command, run func(ctx context.Context, tasks chosen, gateway *manifest.Key) error) *cobra.Command {
	var name string
	command.Flags().StringVar(&name, "gateway", "", "act on every task of the Gateway with this `name`")
	command.Args = cobra.MaximumNArgs(2)
	command.RunE = a.connected(func(ctx context.Context, target sync.Target, args []string) error {
		if (name == "") == (len(args) == 0 && len(a.labels) == 0) {
			return errors.New("name one task, choose some with -l, or name one Gateway with --gateway")
		}
		if kind, _ := parseKind(pathOf(args)); kind == manifest.KindGateway && len(args) == 2 {
			name = args[1]
		}
		if name == "" {
			tasks, err := a.chooseTasks(ctx, target, args)
			if err != nil {
				return err
			}
			return run(ctx, tasks, nil)
		}
		fleet, gateway, err := a.chooseGateway(ctx, target, name)
		if err != nil {
			return err
		}
		return run(ctx, chosen{Reconciler: fleet}, &gateway)
	})
	return a.withTarget(command)
}

// chooseGateway also finds one that has left Git while it is in quarantine.
func (a *app) chooseGateway(ctx context.Context, target sync.Target, name string) (*sync.Reconciler, manifest.Key, error) {
	gateway, err := a.find(ctx, target.State, manifest.KindGateway, name)
	if err == nil {
		return a.reconcilerOf(target, gateway.owner), gateway.Key, nil
	}
	key := a.keyOf(manifest.KindGateway, name)
	if fleet, fleetErr := a.oneFleet(ctx, target); fleetErr == nil {
		if orders, _ := fleet.StandingOrders(ctx); orders != nil && orders.QuarantineOf(key.Atespace, key.Name) != nil {
			return fleet, key, nil
		}
	}
	return nil, key, err
}
