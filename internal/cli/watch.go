package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

// watchInterval is how often the records are read, and the tasks that no runner speaks for.
const watchInterval = 250 * time.Millisecond

func (a *app) watchCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:     "watch [TASK]",
		Short:   "Print tasks as their phases change",
		Long:    "Print each task, and again whenever its phase changes. Watching one task ends when\nit has finished, with exit code 1 if it failed.",
		Example: "  axsync watch --local\n  axsync watch nightly-audit --local",
		Args:    cobra.MaximumNArgs(2),
		RunE: a.connected(func(ctx context.Context, target sync.Target, args []string) error {
			if err := a.watch(ctx, target, args); ctx.Err() == nil {
				return err
			}
			return nil
		}),
	})
}

func (a *app) watch(ctx context.Context, target sync.Target, args []string) (err error) {
	name := ""
	if len(args) > 0 && !slices.Equal(args, []string{"tasks"}) && !slices.Equal(args, []string{"task"}) {
		if name, err = a.taskArgument(args); err != nil {
			return err
		}
	}
	feeds := target.Feeds()
	defer feeds.Close()
	for shown := map[manifest.Key]report.Object{}; ; {
		began := time.Now()
		objects, err := a.watched(ctx, target, feeds, name)
		if err != nil {
			return err
		}
		if shown, err = a.printChanged(shown, objects); err != nil {
			return err
		}
		if name != "" && objects[0].Status.Phase == lifecycle.PhaseFailed {
			return fmt.Errorf("task %s failed: %s", name, objects[0].Status.Ready().Message)
		}
		if name != "" && objects[0].Status.Phase == lifecycle.PhaseSucceeded {
			return nil
		}
		// A large fleet is read at most a fifth of the time.
		rest := 4 * time.Since(began)
		if err := parallel.Pause(ctx, rest); err != nil {
			return err
		}
		if _, err := feeds.Await(ctx, watchInterval-rest); err != nil {
			return err
		}
	}
}

func (a *app) watched(ctx context.Context, target sync.Target, feeds *sync.Feeds, name string) (objects []report.Object, err error) {
	found := make([]recorded, 1)
	if name == "" {
		found, err = a.findAll(ctx, target.State, manifest.KindTask)
	} else {
		found[0], err = a.find(ctx, target.State, manifest.KindTask, name)
	}
	if err == nil {
		objects, _, err = objectsOf(ctx, feeds.LookAt, found)
	}
	return objects, err
}

func (a *app) printChanged(shown map[manifest.Key]report.Object, objects []report.Object) (map[manifest.Key]report.Object, error) {
	current := make(map[manifest.Key]report.Object, len(objects))
	var changed []report.Object
	for _, object := range objects {
		key := object.Key()
		if last, known := shown[key]; !known || last.Status.Phase != object.Status.Phase || last.Status.Ready() != object.Status.Ready() {
			changed = append(changed, object)
		}
		current[key] = object
		delete(shown, key)
	}
	for _, key := range slices.SortedFunc(maps.Keys(shown), manifest.Key.Compare) {
		a.say("%s is gone.", key)
	}
	for _, object := range changed {
		if a.output == formatYAML {
			fmt.Fprintln(a.stdout, "---")
		}
		if err := a.print(object, func(terminal *report.Terminal) { terminal.Event(object) }); err != nil {
			return nil, err
		}
	}
	return current, nil
}
