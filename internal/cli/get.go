package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/sync"
)

func (a *app) getCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:     "get KIND [NAME]",
		Short:   "List tasks, workspaces, gateways or models",
		Example: "  axsync get tasks --local\n  axsync get task triage --local -o json",
		Args:    cobra.RangeArgs(1, 2),
		RunE:    a.connected(a.get),
	})
}

func (a *app) get(ctx context.Context, target sync.Target, args []string) error {
	kind, err := parseKind(args[0])
	if err != nil {
		return err
	}
	if len(args) == 2 {
		object, err := a.inspect(ctx, target, kind, args[1])
		if err != nil {
			return err
		}
		return a.print(object, func(terminal *report.Terminal) { terminal.Objects([]report.Object{object}) })
	}
	found, err := a.findAll(ctx, target.State, kind)
	if err != nil {
		return err
	}
	objects, _, err := objectsOf(ctx, target.LookAt, found)
	if err != nil {
		return err
	}
	if len(objects) == 0 && !a.output.isData() {
		a.say("No %ss are recorded.", strings.ToLower(string(kind)))
	}
	return a.print(listOf(objects), func(terminal *report.Terminal) { terminal.Objects(objects) })
}

// looker gives a sighting for each task.
type looker func(context.Context, []manifest.Key) ([]lifecycle.Sighting, error)

// objectsOf takes records of one kind. A name that another actor has taken is not the task.
func objectsOf(ctx context.Context, lookAt looker, found []recorded) ([]report.Object, []lifecycle.Sighting, error) {
	sightings := make([]lifecycle.Sighting, len(found))
	if len(found) > 0 && found[0].Kind == manifest.KindTask {
		keys := make([]manifest.Key, len(found))
		for i, object := range found {
			keys[i] = object.Key
		}
		var err error
		if sightings, err = lookAt(ctx, keys); err != nil {
			return nil, nil, err
		}
	}
	objects := make([]report.Object, len(found))
	for i, object := range found {
		if actor := sightings[i].Actor; actor != nil && object.Task.UID != "" && actor.UID != object.Task.UID {
			sightings[i] = lifecycle.Sighting{}
		}
		objects[i] = report.NewObject(object.owner, object.Record, sightings[i])
	}
	return objects, sightings, nil
}

// inspect reads one object, and for a task also its live template and policy.
func (a *app) inspect(ctx context.Context, target sync.Target, kind manifest.Kind, name string) (report.Object, error) {
	found, err := a.find(ctx, target.State, kind, name)
	if err != nil {
		return report.Object{}, err
	}
	objects, sightings, err := objectsOf(ctx, target.LookAt, []recorded{found})
	if err != nil {
		return report.Object{}, err
	}
	object, actor := objects[0], sightings[0].Actor
	if actor == nil {
		return object, nil
	}
	if sightings[0].Runner == nil {
		counted, err := target.Substrate.UsageByRun(ctx, found.Key, actor.UID)
		if err != nil {
			return object, err
		}
		object.Status.Usage = cmp.Or(counted[found.Task.Occasion.Known().Number], object.Status.Usage)
	}
	policy, err := target.Substrate.Policy(ctx, found.Key)
	if err != nil {
		return object, err
	}
	object.Task.Egress = policy.Rules
	template, err := target.Substrate.Template(ctx, actor.Template)
	if template != nil && template.Owner != "" {
		object.Task.Launch = diff.FieldsOf(template.Spec)
	}
	return object, err
}

func (a *app) describeCommand() *cobra.Command {
	return a.withTarget(&cobra.Command{
		Use:     "describe KIND NAME",
		Short:   "Show one object: its status, its egress and its history",
		Example: "  axsync describe task triage --local",
		Args:    cobra.ExactArgs(2),
		RunE:    a.connected(a.describe),
	})
}

func (a *app) describe(ctx context.Context, target sync.Target, args []string) error {
	kind, err := parseKind(args[0])
	if err != nil {
		return err
	}
	object, err := a.inspect(ctx, target, kind, strings.Join(args[1:], ""))
	if err != nil {
		return err
	}
	const recentApplies = 100
	applies, err := target.State.History(ctx, object.Metadata.Fleet, recentApplies)
	if err != nil {
		return err
	}
	return a.print(object, func(terminal *report.Terminal) { terminal.Describe(object, applies) })
}
