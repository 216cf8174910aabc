package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

type applyOptions struct {
	planFlags
	yes, wait, allowRollback             bool
	waitTimeout, waitSettle, lockTimeout time.Duration
}

func (a *app) applyCommand() *cobra.Command {
	var options applyOptions
	command := &cobra.Command{
		Use:         "apply [PATH | PLANFILE]",
		Short:       "Show the plan, ask, and carry it out",
		Long:        "Show the plan, ask, and carry it out. A saved plan is carried out without asking,\nif planning again gives the same result. Revocations go first, and need neither valid\nmanifests nor the state store.",
		Example:     "  axsync apply --local\n  axsync apply --local --yes --wait\n  axsync apply --local change.json",
		Args:        cobra.MaximumNArgs(1),
		Annotations: map[string]string{withoutState: "true"},
		RunE: func(command *cobra.Command, args []string) error {
			return a.apply(command.Context(), pathOf(args), options)
		},
	}
	flags := command.Flags()
	flags.BoolVarP(&options.yes, "yes", "y", false, "do not ask")
	flags.BoolVar(&options.wait, "wait", false, "wait until every changed task is Ready or finished; exit with 1 if one failed")
	flags.DurationVar(&options.waitTimeout, "wait-timeout", 15*time.Minute, "how long --wait waits")
	flags.DurationVar(&options.waitSettle, "wait-settle", sync.DefaultSettle, "how long --wait wants a task to stay Ready; a later failure is not seen")
	flags.DurationVar(&options.lockTimeout, "lock-timeout", defaultLockTimeout, "how long to wait for another writer of the fleet")
	flags.BoolVar(&options.allowRollback, "allow-rollback", false, "allow a commit that is older than the one last applied")
	options.register(command)
	return a.withTarget(command)
}

const defaultLockTimeout = 2 * time.Minute

func (a *app) lock(command string, timeout time.Duration) sync.Lock {
	return sync.Lock{Holder: holder(command), Timeout: timeout, Waiting: func(held *state.HeldError) { a.say("Waiting: %s.", held) }}
}

func (a *app) apply(ctx context.Context, path string, options applyOptions) error {
	if options.waitSettle <= 0 {
		return errors.New("--wait-settle must be above zero")
	}
	saved, err := readSavedPlan(path)
	if err != nil {
		return err
	}
	if saved != nil {
		if path, err = a.useSavedPlan(path, saved, &options.planFlags); err != nil {
			return err
		}
	}
	// An invalid fleet still has its revocations applied.
	checkout, err := a.openCheckout(ctx, path, a.diagnoseFleet, options.planFlags)
	if err != nil {
		return err
	}
	defer checkout.close()
	if err := checkout.connection.checkWritable(); err != nil {
		return err
	}
	if options.wait && checkout.Router == nil {
		return errors.New("--wait needs --router, to ask the tasks how they are")
	}
	checkout.AllowOlder, checkout.Settle, a.seen.apply = options.allowRollback, options.waitSettle, checkout.Once
	if saved != nil {
		checkout.Saved = saved.Fingerprint
	}
	dialog := a.openDialog(ctx, checkout.Once, a.lock("apply", options.lockTimeout), options.yes)
	err = dialog.end(checkout.Apply(ctx))
	if _, isRefusal := errors.AsType[sync.Refusal](err); isRefusal || !options.wait {
		return err
	}
	started, waitErr := checkout.Wait(ctx, options.waitTimeout)
	if noteErr := checkout.NoteHealth(ctx, errors.Join(err, waitErr)); noteErr != nil {
		a.say("Warning: the environments that come after this one were not told: %s.", noteErr)
	}
	if waitErr == nil && started > 0 {
		a.say("Ready or finished: %s.", display.Count(started, "task"))
	}
	return errors.Join(err, waitErr)
}
