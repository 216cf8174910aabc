package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

var errNoRouter = errors.New("tasks are reached through the router; give --router")

func (a *app) runsCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:     "runs TASK",
		Short:   "List a task's runs, newest first",
		Long:    fmt.Sprintf("List a task's last %d runs, newest first, and say when the next is due. It wakes nothing.", launch.KeptRuns),
		Example: "  axsync runs nightly --local",
		Args:    cobra.RangeArgs(1, 2),
		RunE:    a.connected(a.runs),
	})
}

type listedRuns struct {
	list[launch.RunSummary]
	Schedule string    `json:"schedule,omitempty"`
	Next     time.Time `json:"next,omitzero"`
}

func (a *app) runs(ctx context.Context, target sync.Target, args []string) error {
	fleet, key, err := a.chooseOne(ctx, target, args)
	if err != nil {
		return err
	}
	runs, err := fleet.Runs(ctx, key)
	if err != nil {
		return err
	}
	// No runner tells of a run that is suspended, or that another has replaced.
	counted, err := target.Substrate.UsageByRun(ctx, key, runs.Actor.UID)
	if err != nil {
		return err
	}
	for i, run := range runs.List {
		runs.List[i].Usage = cmp.Or(counted[run.Number], run.Usage)
	}
	alarm := lifecycle.AlarmOf(&runs.Recorded, runs.Actor.Holds, time.Now())
	listed := listedRuns{list: listOf(runs.List), Next: alarm.At}
	slices.Reverse(listed.Items)
	rows := [][]string{{"RUN", "CAUSE", "STARTED", "DURATION", "EXIT", "REASON", "TOKENS", "INPUTS"}}
	for _, run := range listed.Items {
		rows = append(rows, report.RunRow(run))
	}
	lines := columns(rows, "It has not run yet.")
	if schedule := manifest.ScheduleOf(runs.Recorded.Series.RunRules); schedule != nil {
		listed.Schedule = schedule.String()
		lines = append(lines, "", "Schedule: "+listed.Schedule)
	}
	if !alarm.At.IsZero() {
		next := "Next " + strings.ToLower(string(alarm.Event.Kind())) + ": " + alarm.At.Format(time.RFC3339)
		if follower, _ := target.State.Follower(ctx, fleet.Owner()); follower == "" {
			next += ", but no loop follows this fleet; start one with `axsync run`"
		}
		lines = append(lines, next)
	}
	return a.printLines(listed, lines)
}

func runFlag(command *cobra.Command, run *uint, usage string) {
	command.Flags().UintVar(run, "run", 0, usage)
}

func (a *app) outputCommand() *cobra.Command {
	var run uint
	command := &cobra.Command{
		Use:   "output TASK",
		Short: "Print what a run wrote to AX_OUTPUT_FILE",
		Long: fmt.Sprintf("Print what a run wrote to AX_OUTPUT_FILE, up to %d MiB. The task may be running, suspended\nor finished, and its command does not start.",
			launch.MaxOutputBytes>>20),
		Example: "  axsync output report --local\n  axsync output report --local --run 7",
		Args:    cobra.RangeArgs(1, 2),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			return a.printOutput(ctx, target, args, int(run))
		}),
	}
	runFlag(command, &run, "the `number` of an earlier run")
	return a.withTarget(command)
}

func (a *app) printOutput(ctx context.Context, target sync.Target, args []string, run int) error {
	if target.Router == nil {
		return errNoRouter
	}
	fleet, key, err := a.chooseOne(ctx, target, args)
	if err != nil {
		return err
	}
	var output []byte
	err = fleet.Read(ctx, a.lock("output", defaultLockTimeout), key, func(runner manifest.Key, access string) error {
		body, err := target.Router.Output(ctx, runner, access, run)
		if err != nil {
			return err
		}
		defer body.Close()
		output, err = io.ReadAll(io.LimitReader(body, launch.MaxOutputBytes+1))
		if len(output) > launch.MaxOutputBytes {
			return fmt.Errorf("its output is larger than %d MiB; use `axsync cp %s:%s/output FILE`", launch.MaxOutputBytes>>20, key.Name, launch.StoreName)
		}
		return err
	})
	if err != nil {
		return err
	}
	if a.output != formatText {
		return a.printLines(struct {
			Output string `json:"output"`
		}{string(output)}, strings.Split(strings.TrimSuffix(string(output), "\n"), "\n"))
	}
	out := report.Untrusted(a.stdout)
	_, err = out.Write(output)
	return errors.Join(err, out.Close())
}
