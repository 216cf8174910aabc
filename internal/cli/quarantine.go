package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

const (
	// withoutState marks a command that goes on when the state store cannot be opened.
	withoutState          = "axsync-without-state"
	quarantineLockTimeout = 10 * time.Second
)

func (a *app) quarantineCommand() *cobra.Command {
	var reason string
	command := &cobra.Command{
		Use:   "quarantine TASK | --gateway NAME",
		Short: "Close a task's egress and hold it down, whatever Git says",
		Long: "Close a task's egress and suspend it, with its files. It needs no valid commit,\n" +
			"waits for no apply, and outranks Git until `axsync release`.",
		Example: "  axsync quarantine triage --local --reason 'odd traffic'\n  axsync quarantine --gateway agents --local",
	}
	command.Flags().StringVar(&reason, "reason", "", "a `text` for the task's status")
	command.Annotations = map[string]string{withoutState: "true"}
	return a.groupCommand(command, func(ctx context.Context, tasks chosen) error {
		done, err := tasks.Quarantine(ctx, a.lock("quarantine", quarantineLockTimeout), tasks.keys, reason)
		if errors.Is(err, sync.ErrNotRecorded) {
			a.say("Warning: %s.", err)
			err = nil
		}
		return a.printDone("quarantined", done, err)
	})
}

func (a *app) releaseCommand() *cobra.Command {
	return a.groupCommand(&cobra.Command{
		Use:     "release TASK | --gateway NAME",
		Short:   "End a quarantine",
		Example: "  axsync release triage --local",
	}, func(ctx context.Context, tasks chosen) error {
		done, err := a.do(ctx, tasks, plan.Release())
		left := 0
		for _, step := range done {
			if step.Goal != nil && step.Record.Task.Unfinished {
				left++
			}
		}
		if left > 0 {
			a.say("The loop, or the next apply, brings back %s as Git wants it.", display.Count(left, "task"))
		}
		return a.printDone("released", done, err)
	})
}

// groupCommand completes a command that acts on a task, or on all tasks of a Gateway.
func (a *app) groupCommand(command *cobra.Command, run func(context.Context, chosen) error) *cobra.Command {
	var gateway string
	command.Flags().StringVar(&gateway, "gateway", "", "act on every task of the Gateway with this `name`")
	command.Args = cobra.MaximumNArgs(2)
	command.RunE = a.connected(func(ctx context.Context, target sync.Target, args []string) error {
		if (gateway == "") == (len(args) == 0) {
			return errors.New("name one task, or one Gateway with --gateway")
		}
		if gateway != "" {
			args = []string{"gateway", gateway}
		}
		tasks, err := a.chooseTasks(ctx, target, args, true)
		if err != nil {
			return err
		}
		return run(ctx, tasks)
	})
	return a.withTarget(command)
}
