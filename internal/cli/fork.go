package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

func (a *app) forkCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:   "fork TASK NEW",
		Short: "Copy a task's files, and print what to commit to start a new task from them",
		Long: "Copy a task's /workspace to a Substrate tag, and print the manifest and the setting\n" +
			"that start NEW from it. A running task is suspended for the copy, and resumed.",
		Example: "  axsync fork triage triage-b --local",
		Args:    cobra.RangeArgs(2, 3),
		RunE:    a.connected(a.fork),
	})
}

func (a *app) fork(ctx context.Context, target sync.Target, args []string) error {
	name := args[len(args)-1]
	if !egress.IsLabel(name) {
		return fmt.Errorf("%q must be at most 63 lowercase letters, digits and hyphens", name)
	}
	fleet, key, err := a.chooseOne(ctx, target, args[:len(args)-1])
	if err != nil {
		return err
	}
	forked := manifest.Key{Kind: key.Kind, Atespace: key.Atespace, Name: name}
	if taken, err := target.Substrate.Actor(ctx, forked); taken != nil || err != nil {
		return cmp.Or(err, fmt.Errorf("%s exists; a fork needs a new name", forked))
	}
	tag := substrate.TagName(name, substrate.OwnerMark(string(fleet.Owner())), time.Now())
	done, err := a.do(ctx, chosen{fleet, []manifest.Key{key}}, lifecycle.Fork{Tag: tag})
	if err != nil {
		return err
	}
	parent, err := target.Substrate.Template(ctx, done[0].Actor.Template)
	if err != nil || parent == nil {
		return cmp.Or(err, errors.New("the task's template is gone"))
	}
	fork, err := report.NewFork(name, tag, parent.Spec, done[0].Record.Task.Gateway)
	if err != nil {
		return err
	}
	return a.print(fork, func(terminal *report.Terminal) { terminal.Fork(fork) })
}
