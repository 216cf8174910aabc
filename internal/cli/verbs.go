package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// chosen are tasks of one fleet that a verb is for.
type chosen struct {
	*sync.Reconciler
	keys []manifest.Key
}

// chooseTasks takes `NAME`, `task NAME` and, where allowed, `gateway NAME` for all its tasks.
func (a *app) chooseTasks(ctx context.Context, target sync.Target, args []string, byGateway bool) (chosen, error) {
	of := func(owner state.Owner, keys ...manifest.Key) chosen {
		return chosen{&sync.Reconciler{Target: target, Identity: plan.IdentityOf(owner)}, keys}
	}
	if kind, _ := parseKind(args[0]); byGateway && len(args) == 2 && kind == manifest.KindGateway {
		gateway, err := a.find(ctx, target.State, kind, args[1])
		if err != nil {
			return chosen{}, err
		}
		records, err := target.State.Records(ctx, gateway.owner)
		tasks := of(gateway.owner)
		for key, record := range records {
			if record.Task != nil && key.Atespace == gateway.Atespace && record.Task.Gateway == gateway.Name {
				tasks.keys = append(tasks.keys, key)
			}
		}
		return tasks, err
	}
	name, err := taskArgument(args)
	if err != nil {
		return chosen{}, err
	}
	task, err := a.find(ctx, target.State, manifest.KindTask, name)
	if err == nil {
		return of(task.owner, task.Key), nil
	}
	// An emptied store must not stand in the way of a quarantine: the template knows its owner.
	key := a.keyOf(manifest.KindTask, name)
	if actor, _ := target.Substrate.Actor(ctx, key); actor != nil {
		template, _ := target.Substrate.Template(ctx, actor.Template)
		if template != nil && template.Owner != "" && a.means(state.Owner(template.Owner)) {
			return of(state.Owner(template.Owner), key), nil
		}
	}
	return chosen{}, err
}

func (a *app) do(ctx context.Context, tasks chosen, verb plan.Verb) (done []*plan.Step, err error) {
	lock := a.lock(strings.Fields(verb.Name)[0], defaultLockTimeout)
	err = tasks.Locked(ctx, lock, func(applier *apply.Applier) (err error) {
		done, err = tasks.Do(ctx, applier, verb, tasks.keys, lock.Holder)
		return err
	})
	return done, err
}

// printDone names the tasks that a verb changed, even if it failed for others.
func (a *app) printDone(past string, done []*plan.Step, failure error) error {
	keys := make([]manifest.Key, len(done))
	for i, step := range done {
		keys[i] = step.Key
	}
	return errors.Join(failure, a.print(listOf(keys), func(terminal *report.Terminal) {
		switch {
		case len(keys) == 1:
			terminal.Verdict(fmt.Sprintf("%s %s.", keys[0], past))
		case len(keys) > 1:
			terminal.Verdict(fmt.Sprintf("%s %s.", display.Count(len(keys), "task"), past))
		case failure == nil:
			terminal.Verdict("Nothing to do.")
		}
	}))
}

// verbCommand completes a command that does one thing to one task.
func (a *app) verbCommand(command *cobra.Command, past string, verb func() plan.Verb) *cobra.Command {
	command.Args = cobra.RangeArgs(1, 2)
	command.RunE = a.connected(func(ctx context.Context, target sync.Target, args []string) error {
		tasks, err := a.chooseTasks(ctx, target, args, false)
		if err != nil {
			return err
		}
		done, err := a.do(ctx, tasks, verb())
		return a.printDone(past, done, err)
	})
	return a.withTarget(command)
}

func (a *app) suspendCommand() *cobra.Command {
	return a.verbCommand(&cobra.Command{
		Use:     "suspend TASK",
		Short:   "Free a task's worker until it is resumed or gets a request",
		Example: "  axsync suspend triage --local",
	}, "suspended", func() plan.Verb { return plan.Suspend("suspend") })
}

func (a *app) resumeCommand() *cobra.Command {
	return a.verbCommand(&cobra.Command{
		Use:     "resume TASK",
		Short:   "Wake a suspended task",
		Example: "  axsync resume triage --local",
	}, "resumed", plan.Resume)
}

func (a *app) rerunCommand() *cobra.Command {
	var fresh bool
	command := &cobra.Command{
		Use:     "rerun TASK",
		Short:   "Run a task's command again",
		Example: "  axsync rerun nightly-audit --local\n  axsync rerun nightly-audit --local --fresh",
	}
	command.Flags().BoolVar(&fresh, "fresh", false, "delete everything in /workspace first, for good")
	return a.verbCommand(command, "started again", func() plan.Verb { return plan.Rerun(fresh) })
}
