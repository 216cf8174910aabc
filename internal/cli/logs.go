package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

type logsOptions struct {
	follow, wake, timestamps bool
	run                      uint
	tail                     int
}

func (a *app) logsCommand() *cobra.Command {
	var options logsOptions
	command := &cobra.Command{
		Use:     "logs TASK",
		Short:   "Print a task's output",
		Example: "  axsync logs triage --local --follow",
		Args:    cobra.RangeArgs(1, 2),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			return a.logs(ctx, target, args, options)
		}),
	}
	command.Flags().BoolVarP(&options.follow, "follow", "f", false, "go on until the command ends, across suspends and restarts")
	command.Flags().IntVar(&options.tail, "tail", -1, "start this many `lines` from the end")
	command.Flags().BoolVar(&options.timestamps, "timestamps", false, "put the time, in UTC, before each line")
	runFlag(command, &options.run, "print only the run with this `number`")
	wakeFlag(command, &options.wake)
	return a.withTarget(command)
}

func (a *app) logs(ctx context.Context, target sync.Target, args []string, options logsOptions) error {
	task, err := a.reach(ctx, target, args)
	if err != nil {
		return err
	}
	if task.spec.OwnRunner {
		return fmt.Errorf("%s uses its image's runner, which keeps no log", task.Key)
	}
	log := &substrate.LogReader{Router: target.Router, Key: task.Key, Tail: options.tail, Run: int(options.run), Timestamps: options.timestamps}
	options.follow = options.follow && (log.Run == 0 || log.Run >= task.Task.Occasion.Number)
	out := report.Untrusted(a.stdout)
	defer out.Close()
	if task.actor.Holds.Has(hold.Finished) {
		return a.readStoredLog(ctx, target, task, log, out)
	}
	if err := task.mayAsk(options.wake); err != nil {
		return err
	}
	err = log.Read(ctx, out, options.follow)
	switch {
	case log.Answers() == 0 || !log.CanGoOn():
	case options.follow:
		err = a.followLog(ctx, target, task, log, out)
	case err != nil:
		err = log.Read(ctx, out, false) // the log has moved on past a slow reader
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// readStoredLog wakes a finished task's runner, for no longer than it takes to read into memory.
func (a *app) readStoredLog(ctx context.Context, target sync.Target, task reachedTask, log *substrate.LogReader, out io.Writer) error {
	var text bytes.Buffer
	event := lifecycle.Read{Do: func() error { return log.Read(ctx, &text, false) }}
	_, err := a.reconcilerOf(target, task.owner).Command(ctx, a.lock("logs", defaultLockTimeout), sync.Events{task.Key: event})
	_, writeErr := text.WriteTo(out)
	return errors.Join(err, writeErr)
}
