package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

type rerunOptions struct {
	fresh, yes, wait, dependents bool
	inputs                       []string
	timeout                      time.Duration
}

func (a *app) rerunCommand() *cobra.Command {
	var options rerunOptions
	command := &cobra.Command{
		Use:   "rerun TASK",
		Short: "Run a task's command again",
		Long: "Run a task's command again. If its last run has not finished, the task's overlap decides:\n" +
			"queue waits for that, replace ends it, and skip asks first.",
		Example: "  axsync rerun nightly-audit --local --fresh --yes\n  axsync rerun triage --local --input ISSUE=42 --wait",
		Args:    cobra.RangeArgs(1, 2),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			ctx, cancel := context.WithTimeoutCause(ctx, options.timeout, errWaitedEnough)
			defer cancel()
			err := a.rerun(ctx, target, args, options)
			if err != nil && errors.Is(context.Cause(ctx), errWaitedEnough) {
				return errWaitedEnough
			}
			return err
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&options.fresh, "fresh", false, "delete everything in /workspace first, for good")
	flags.StringArrayVar(&options.inputs, "input", nil, "give the run `K=V` as AX_INPUT_K; repeatable")
	flags.BoolVar(&options.wait, "wait", false, "wait until the run and its retries have ended; exit with 1 if the last failed")
	flags.DurationVar(&options.timeout, "wait-timeout", 24*time.Hour, "for how long to wait, in a queue too")
	flags.BoolVar(&options.dependents, "dependents", false, "once it has succeeded, run the tasks that wait for it until Succeeded")
	flags.BoolVarP(&options.yes, "yes", "y", false, "end an unfinished run without asking")
	return a.withTarget(command)
}

var errWaitedEnough = errors.New("gave up waiting, and stopped no run; see `axsync runs`, or raise --wait-timeout")

func (o rerunOptions) event() (lifecycle.Rerun, error) {
	event := lifecycle.Rerun{Fresh: o.fresh, IfFinished: !o.yes}
	if o.dependents {
		event.Leads = time.Now()
	}
	for _, input := range o.inputs {
		name, value, isPair := strings.Cut(input, "=")
		if _, isRepeated := event.Inputs[name]; !isPair || isRepeated {
			return event, errors.New("write each --input as K=V, and each K once")
		}
		if event.Inputs == nil {
			event.Inputs = map[string]string{}
		}
		event.Inputs[name] = value
	}
	return event, launch.CheckInputs(event.Inputs)
}

// begunRun is a run that rerun has started. With --wait it is how that, or its last retry, ended.
type begunRun struct {
	manifest.Key
	Run launch.RunSummary `json:"run"`
}

func (a *app) rerun(ctx context.Context, target sync.Target, args []string, options rerunOptions) error {
	event, err := options.event()
	if err != nil {
		return err
	}
	tasks, err := a.chooseTasks(ctx, target, args)
	if err != nil {
		return err
	}
	follower, err := target.State.Follower(ctx, tasks.Owner())
	if err != nil {
		return err
	}
	// With no loop, this command starts the dependents, and only the manifests name them.
	var fleet *localFleet
	if options.dependents && follower == "" {
		options.wait = true
		if fleet, err = a.loadFleet("."); err != nil || fleet.Fleet.Tasks.Get(tasks.keys[0]) == nil {
			return errors.Join(errors.New("no loop follows this fleet, so --dependents needs its manifests; run it in the fleet's directory"), err)
		}
	}
	if options.wait && target.Router == nil {
		return errNoRouter
	}
	if event.IfFinished {
		if event.IfFinished, err = a.confirmRerun(ctx, tasks); err != nil {
			return err
		}
	}
	lock := a.lock("rerun", defaultLockTimeout)
	done, failure := tasks.Rerun(ctx, lock, tasks.keys, event, func(key manifest.Key) { a.say("Queued: %s has not finished.", key) })
	runs, lines := begunRuns(done, event)
	if options.wait {
		failure = errors.Join(failure, a.awaitRuns(ctx, tasks, runs, lines, follower != ""))
	}
	if fleet != nil && failure == nil {
		var started int
		if started, failure = tasks.RunDependents(ctx, lock, fleet.Fleet, keysOf(done), options.timeout); failure == nil {
			lines = append(lines, "Ready or finished: "+display.Count(started, "dependent")+".")
		}
	}
	return errors.Join(failure, a.printLines(listOf(runs), lines))
}

func begunRuns(done []*plan.Step, event lifecycle.Rerun) (runs []begunRun, lines []string) {
	for _, step := range done {
		runs = append(runs, begunRun{step.Key, lifecycle.Summarize(step.Record.Task.Occasion, event.Inputs, nil, "Started")})
	}
	if len(runs) == 1 {
		return runs, []string{fmt.Sprintf("%s started again, as run %d.", runs[0].Key, runs[0].Run.Number)}
	}
	if len(runs) > 1 {
		lines = []string{display.Count(len(runs), "task") + " started again."}
	}
	return runs, lines
}

// awaitRuns fills in how the runs ended.
func (a *app) awaitRuns(ctx context.Context, tasks chosen, runs []begunRun, lines []string, isFollowed bool) error {
	lock, failures := a.lock("rerun", defaultLockTimeout), make([]error, len(runs))
	lock.Waiting = nil
	err := parallel.Each(ctx, len(runs), substrate.RouterConcurrency, func(i int) error {
		// A Reconciler does one thing at a time.
		run, err := a.reconcilerOf(tasks.Target, tasks.Owner()).AwaitRun(ctx, lock, runs[i].Key, runs[i].Run.Number, isFollowed)
		if err != nil {
			failures[i] = err
			return nil //nolint:nilerr // the other runs are still waited for
		}
		runs[i].Run = run
		if run.ExitCode == nil || *run.ExitCode != 0 {
			failures[i] = fmt.Errorf("%s failed in run %d: %s", runs[i].Key, run.Number, endOf(run))
		}
		return nil
	})
	if err = errors.Join(append(failures, err)...); err == nil && len(runs) == 1 {
		lines[0] = fmt.Sprintf("%s succeeded in run %d.", runs[0].Key, runs[0].Run.Number)
	} else if err == nil && len(runs) > 1 {
		lines[0] = display.Count(len(runs), "task") + " succeeded."
	}
	return err
}

func endOf(run launch.RunSummary) string {
	text := run.Reason
	if run.ExitCode != nil {
		text += fmt.Sprintf(", exit code %d", *run.ExitCode)
	}
	return strings.TrimSuffix(text+": "+strings.Join(strings.Fields(run.Message), " "), ": ")
}

// confirmRerun asks before runs are ended that overlap would let go on. It reports whether there were none.
func (a *app) confirmRerun(ctx context.Context, tasks chosen) (endsNone bool, err error) {
	sightings, err := tasks.LookAt(ctx, tasks.keys)
	if err != nil {
		return false, err
	}
	records, err := tasks.State.Lookup(ctx, tasks.Owner(), tasks.keys)
	unfinished := slices.DeleteFunc(sightings, func(sighting lifecycle.Sighting) bool {
		if sighting.Actor == nil || !(sync.Runs{Sighting: sighting}).IsBusy() {
			return true
		}
		record := records[sighting.Actor.Key]
		return record != nil && record.Task.Series.Overlap != ""
	})
	switch {
	case err != nil || len(unfinished) == 0:
		return true, err
	case len(unfinished) == 1:
		return false, a.confirm(ctx, unfinished[0].Actor.String()+" has not finished. End that run and start another?")
	}
	return false, a.confirm(ctx, display.Count(len(unfinished), "task")+" have not finished. End those runs and start others?")
}
