package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/source"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

type usageOptions struct {
	since, prices string
	by            []string
}

func (a *app) usageCommand() *cobra.Command {
	var options usageOptions
	command := &cobra.Command{
		Use:   "usage [TASK]",
		Short: "Sum the tokens of model calls, by day, task and model",
		Long: "Sum the tokens that the gateway has counted, of deleted tasks too, and their cost where axsync.yaml has prices.\n" +
			"Days are in UTC. It needs the embedded runtime.",
		Example: "  axsync usage --local\n  axsync usage triage --local --by run\n  axsync usage --local --since 30d --by model -o json",
		Args:    cobra.MaximumNArgs(2),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			return a.usage(ctx, target, args, options)
		}),
	}
	command.Flags().StringVar(&options.since, "since", "7d", "start with the day of this `time`: "+sinceUsage)
	command.Flags().StringSliceVar(&options.by, "by", []string{"day", "task", "model"}, "the `columns` to sum by, of day, task, run and model")
	command.Flags().StringVar(&options.prices, "prices", ".", "take prices from the axsync.yaml in or above this `directory`")
	return a.withTarget(command)
}

func (a *app) usage(ctx context.Context, target sync.Target, args []string, options usageOptions) error {
	if len(options.by) == 0 || slices.ContainsFunc(options.by, func(name string) bool { return !slices.Contains(report.UsageGroups, name) }) {
		return errors.New("--by takes day, task, run and model, with commas between them")
	}
	if slices.Contains(options.by, "run") {
		options.by = append(options.by, "task") // a run's number means nothing alone
	}
	prices, err := pricesAround(options.prices)
	if err != nil {
		return err
	}
	scope, err := a.ledgerScope(ctx, target, args, options.since)
	if err != nil {
		return err
	}
	// A date means that day in UTC, wherever the user is.
	if day, err := time.Parse(time.DateOnly, options.since); err == nil {
		scope.Since = day
	}
	spendings, err := target.Substrate.Usage(ctx, scope)
	if err != nil {
		return err
	}
	usage := report.NewUsage(spendings, options.by, prices)
	return a.printLines(usage, usage.Lines())
}

func pricesAround(path string) (manifest.Prices, error) {
	root, _, err := manifest.FindRoot(path)
	if err != nil {
		return nil, fmt.Errorf("--prices: %w", err)
	}
	revision, closer, err := source.OpenDir(root)
	if err != nil {
		return nil, err
	}
	defer closer.Close()
	prices, problems := manifest.ReadPrices(revision.FS)
	if len(problems) > 0 {
		return nil, fmt.Errorf("reading prices in %s: %s", root, problems[0])
	}
	return prices, nil
}

func (a *app) trajectoryCommand() *cobra.Command {
	var run uint
	command := &cobra.Command{
		Use:     "trajectory TASK",
		Short:   "Print a run's model calls whole, as JSON lines",
		Long:    "Print the requests and replies of a run's model calls, as a line of JSON each and without keys.\nThey are kept for a task with `trajectory: true`, on the embedded runtime.",
		Example: "  axsync trajectory triage --local\n  axsync trajectory triage --local --run 7",
		Args:    cobra.RangeArgs(1, 2),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			task, err := a.ledgerTask(ctx, target, args)
			if err != nil {
				return err
			}
			out := report.Untrusted(a.stdout)
			return errors.Join(target.Substrate.CopyTrajectory(ctx, out, task, int(min(run, math.MaxInt32))), out.Close())
		}),
	}
	runFlag(command, &run, "the `number` of the run; by default the latest that has a trajectory")
	return a.withTarget(command)
}
