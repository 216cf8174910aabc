package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/sync"
)

// maxStoredLog bounds what is read into memory while a finished task is awake.
const maxStoredLog = 64 << 20

type logsOptions struct {
	follow, wake bool
	tail         int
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
	command.Flags().BoolVarP(&options.follow, "follow", "f", false, "go on until the command ends")
	command.Flags().IntVar(&options.tail, "tail", -1, "start this many `lines` from the end")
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
	query := url.Values{"follow": {strconv.FormatBool(options.follow)}}
	if options.tail >= 0 {
		query.Set("tail", strconv.Itoa(options.tail))
	}
	out := report.Untrusted(a.stdout)
	defer out.Close()
	read := func(to io.Writer, limit int64) error {
		body, err := target.Router.Get(ctx, task.Key, launch.LogsPath+"?"+query.Encode())
		if err != nil {
			return err
		}
		defer body.Close()
		_, err = io.Copy(to, io.LimitReader(body, limit))
		return err
	}

	if task.actor.Holds.Has(hold.Finished) {
		if outcome := task.Task.Outcome; outcome != nil && slices.ContainsFunc(outcome.Conditions, func(c launch.Condition) bool { return c.Type == launch.ExitRecorded }) {
			return fmt.Errorf("%s could not store its exit code, so waking it for its log would run it again", task.Key)
		}
		var log bytes.Buffer
		event := lifecycle.Read{Do: func() error { return read(&log, maxStoredLog) }}
		_, err := a.reconcilerOf(target, task.owner).Command(ctx, a.lock("logs", defaultLockTimeout), sync.Events{task.Key: event})
		_, writeErr := log.WriteTo(out)
		return errors.Join(err, writeErr)
	}
	if err := task.mayAsk(options.wake); err != nil {
		return err
	}
	if err := read(out, 1<<62); ctx.Err() == nil {
		return err
	}
	return nil
}
