package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/sync"
)

// chosen are tasks of one fleet that a command is for.
type chosen struct {
	*sync.Reconciler
	keys []manifest.Key
}

// chooseTasks takes `NAME`, `task NAME` and -l.
func (a *app) chooseTasks(ctx context.Context, target sync.Target, args []string) (tasks chosen, err error) {
	name, err := a.taskArgument(args)
	if err != nil {
		return tasks, err
	}
	if len(a.labels) > 0 {
		found, err := a.findLabelled(ctx, target.State)
		for _, task := range found {
			tasks.Reconciler, tasks.keys = a.reconcilerOf(target, task.owner), append(tasks.keys, task.Key)
		}
		return tasks, err
	}
	task, err := a.find(ctx, target.State, manifest.KindTask, name)
	if err == nil {
		return chosen{a.reconcilerOf(target, task.owner), []manifest.Key{task.Key}}, nil
	}
	// An emptied store must not stand in the way of a quarantine: the template knows its owner.
	key := a.keyOf(manifest.KindTask, name)
	if actor, _ := target.Substrate.Actor(ctx, key); actor != nil {
		template, _ := target.Substrate.Template(ctx, actor.Template)
		if template != nil && template.Owner != "" && a.means(state.Owner(template.Owner)) {
			return chosen{a.reconcilerOf(target, state.Owner(template.Owner)), []manifest.Key{key}}, nil
		}
	}
	return tasks, err
}

// chooseOne is chooseTasks for a command that takes one task.
func (a *app) chooseOne(ctx context.Context, target sync.Target, args []string) (*sync.Reconciler, manifest.Key, error) {
	tasks, err := a.chooseTasks(ctx, target, args)
	if err != nil {
		return nil, manifest.Key{}, err
	}
	if len(tasks.keys) > 1 {
		return nil, manifest.Key{}, fmt.Errorf("this command takes one task, and %d have the labels %s", len(tasks.keys), &a.labels)
	}
	return tasks.Reconciler, tasks.keys[0], nil
}

func (a *app) do(ctx context.Context, tasks chosen, command lifecycle.Command) ([]*plan.Step, error) {
	return tasks.Command(ctx, a.lock(strings.Fields(command.Name())[0], defaultLockTimeout), sync.Each(tasks.keys, command))
}

// printDone names the tasks that a command changed, even if it failed for others.
func (a *app) printDone(past string, done []*plan.Step, failure error) error {
	keys := keysOf(done)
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

func keysOf(steps []*plan.Step) []manifest.Key {
	keys := make([]manifest.Key, len(steps))
	for i, step := range steps {
		keys[i] = step.Key
	}
	return keys
}

// verbCommand completes a command that does one thing to tasks.
func (a *app) verbCommand(command *cobra.Command, past string, event func(context.Context, chosen) (lifecycle.Command, error)) *cobra.Command {
	command.Args = cobra.RangeArgs(1, 2)
	command.RunE = a.connected(func(ctx context.Context, target sync.Target, args []string) error {
		tasks, err := a.chooseTasks(ctx, target, args)
		if err != nil {
			return err
		}
		verb, err := event(ctx, tasks)
		if err != nil {
			return err
		}
		done, err := a.do(ctx, tasks, verb)
		return a.printDone(past, done, err)
	})
	return a.withTarget(command)
}

func always(command lifecycle.Command) func(context.Context, chosen) (lifecycle.Command, error) {
	return func(context.Context, chosen) (lifecycle.Command, error) { return command, nil }
}

func (a *app) suspendCommand() *cobra.Command {
	return a.verbCommand(&cobra.Command{
		Use:     "suspend TASK",
		Short:   "Free a task's worker until it is resumed or gets a request",
		Example: "  axsync suspend triage --local\n  axsync suspend -l team=research --local",
	}, "suspended", always(lifecycle.Suspend{}))
}

func (a *app) resumeCommand() *cobra.Command {
	return a.verbCommand(&cobra.Command{
		Use:     "resume TASK",
		Short:   "Wake a suspended task",
		Example: "  axsync resume triage --local",
	}, "resumed", always(lifecycle.Resume{}))
}
