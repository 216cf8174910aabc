package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

type applyOptions struct {
	planFlags
	yes, wait, allowRollback bool
	waitTimeout, lockTimeout time.Duration
}

func (a *app) applyCommand() *cobra.Command {
	var options applyOptions
	command := &cobra.Command{
		Use:     "apply [PATH | PLANFILE]",
		Short:   "Show the plan, ask, and carry it out",
		Long:    "Show the plan, ask, and carry it out. A saved plan is carried out without asking,\nif planning again gives the same result.",
		Example: "  axsync apply --local\n  axsync apply --local --yes --wait\n  axsync apply --local change.json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.apply(command.Context(), pathOf(args), options)
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&options.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&options.wait, "wait", false, "wait until every changed task is Ready or finished; exit with 1 if one failed")
	flags.DurationVar(&options.waitTimeout, "wait-timeout", 15*time.Minute, "how long --wait waits")
	flags.DurationVar(&options.lockTimeout, "lock-timeout", defaultLockTimeout, "how long to wait for another writer of the fleet")
	flags.BoolVar(&options.allowRollback, "allow-rollback", false, "allow a commit that is older than the one last applied")
	options.register(command)
	return a.withTarget(command)
}

const defaultLockTimeout = 2 * time.Minute

func (a *app) lock(command string, timeout time.Duration) sync.Lock {
	return sync.Lock{Holder: holder(command), Timeout: timeout, Waiting: func(held *state.HeldError) { a.say("Waiting: %s.", held) }}
}

// applying is one run of the apply command.
type applying struct {
	*app
	options applyOptions
	planner *planner
	// agreed is the fingerprint of the plan that the user has agreed to, if any.
	agreed       string
	agreedToHold []manifest.Key
	shown        bool
	plan         *plan.Plan
	result       *apply.Result
	// waiting are the tasks whose dependencies are not met, and unblocked those that were started since.
	waiting, unblocked []manifest.Key
}

func (a *app) apply(ctx context.Context, path string, options applyOptions) error {
	run := &applying{app: a, options: options}
	saved, err := readSavedPlan(path)
	if err != nil {
		return err
	}
	if saved != nil {
		if path, err = a.useSavedPlan(path, saved, &options.planFlags); err != nil {
			return err
		}
		run.agreed = saved.Fingerprint
	}
	if run.planner, err = a.openPlanner(ctx, path, options.planFlags); err != nil {
		return err
	}
	defer run.planner.close()
	if err := run.check(ctx); err != nil {
		return err
	}
	if err := run.planner.connection.wakeTasks(ctx); err != nil {
		return err
	}
	// No lease is held while a person reads, so the plan is made again afterwards.
	if saved == nil && !options.yes {
		err = run.ask(ctx)
	}
	if err == nil {
		err = run.planner.Locked(ctx, a.lock("apply", options.lockTimeout), func(applier *apply.Applier) error { return run.carryOut(ctx, applier) })
	}
	a.seen.plan, a.seen.result = run.plan, run.result
	if run.plan == nil {
		return err
	}
	if printErr := run.printResult(); err != nil || printErr != nil {
		return errors.Join(err, printErr)
	}
	if failed := run.result.Failed(); len(failed) > 0 {
		err = fmt.Errorf("%s failed; %s: %w", display.Count(len(failed), "change"), failed[0].Key, failed[0].Err)
	}
	if refusal := refusalOf(run.plan); refusal != nil && err == nil {
		if len(run.result.Outcomes) > 0 {
			return refuse("only revocations were applied: %s", refusal.Message)
		}
		return refuse("nothing was applied: %s", refusal.Message)
	}
	if options.wait {
		err = errors.Join(err, run.waitForTasks(ctx))
	}
	return errors.Join(exitOf(run.plan, false), err)
}

func refusalOf(p *plan.Plan) *plan.Violation {
	if i := slices.IndexFunc(p.Violations, func(v plan.Violation) bool { return v.Severity != plan.Warn }); i >= 0 {
		return &p.Violations[i]
	}
	return nil
}

func (r *applying) carryOut(ctx context.Context, applier *apply.Applier) (err error) {
	fleet := r.planner.fleet
	if err := r.checkCommit(applier.Head()); err != nil {
		return err
	}
	if r.plan, err = r.planner.plan(ctx); err != nil {
		return err
	}
	if err := r.catchUp(ctx, applier); err != nil {
		return err
	}
	if r.agreed != "" && r.agreed != r.plan.Fingerprint() || len(r.plan.Held) < len(r.agreedToHold) {
		return refuse("the plan is stale: the manifests or the live fleet moved since it was made; nothing was applied, so plan again")
	}
	if err := r.show(); err != nil {
		return err
	}
	progress := report.NewProgress(r.stderr)
	r.result, err = r.planner.Apply(ctx, applier, r.plan, r.plan.Allowed, sync.ApplyOptions{
		By: holder("apply"), Subject: fleet.Subject, Whole: !fleet.IsNarrowed(), Progress: progress.Set,
	})
	progress.Stop()
	if err != nil || r.planner.Router == nil {
		return err
	}
	// With no loop, this is when finished and idle tasks give their workers back.
	sightings, err := r.planner.LookAt(ctx, r.plan.Allowed.Active)
	if err != nil {
		return err
	}
	r.waiting = r.plan.Allowed.Waiting
	return r.tend(ctx, applier, sightings)
}
