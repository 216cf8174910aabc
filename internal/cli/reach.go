package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/sync"
)

// reachedTask is what can be known of a task without waking it.
type reachedTask struct {
	recorded
	actor *substrate.Actor
	spec  launch.Spec
}

func wakeFlag(command *cobra.Command, wake *bool) {
	command.Flags().BoolVar(wake, "wake", false, "resume a suspended task that has not finished")
}

func (a *app) reach(ctx context.Context, target sync.Target, args []string) (task reachedTask, err error) {
	name, err := a.taskArgument(args)
	if err != nil {
		return task, err
	}
	if target.Router == nil {
		return task, errNoRouter
	}
	if task.recorded, err = a.find(ctx, target.State, manifest.KindTask, name); err != nil {
		return task, err
	}
	if err := task.readActor(ctx, target); err != nil {
		return task, err
	}
	template, err := target.Substrate.Template(ctx, task.actor.Template)
	if template != nil {
		task.spec = template.Spec
	}
	return task, err
}

func (t *reachedTask) readActor(ctx context.Context, target sync.Target) (err error) {
	if t.actor, err = target.Substrate.Actor(ctx, t.Key); err == nil && t.actor == nil {
		return fmt.Errorf("%s has no actor", t.Key)
	}
	return err
}

// mayAsk refuses a request that would start the task against its owner's will.
func (t *reachedTask) mayAsk(wake bool) error {
	switch {
	case t.actor.IsUp():
		return nil
	case t.actor.Holds.Has(hold.Finished):
		return fmt.Errorf("%s has finished; `axsync output` and `cp` read its results, and `axsync rerun` starts it again", t.Key)
	case t.actor.Holds.Any():
		return fmt.Errorf("%s is held down (%s), and a request would start it", t.Key, lifecycle.Sighting{Actor: t.actor}.Status(*t.Task).Ready().Message)
	case t.actor.IsBroken():
		return fmt.Errorf("%s has crashed; the loop, `axsync apply` or `axsync resume` brings it back", t.Key)
	case !wake:
		return fmt.Errorf("%s is not running, and a request resumes it; give --wake if that is meant", t.Key)
	}
	return nil
}
