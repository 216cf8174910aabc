package sync

import (
	"context"
	"errors"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

func (s Sighting) isIdle(task *manifest.Task) bool {
	return task != nil && task.IdleSuspend > 0 && s.Runner != nil && s.Runner.IdleSeconds >= task.IdleSuspend.Seconds()
}

// Tend does the housekeeping that sightings call for: a task that has finished or idles
// gives its worker back, and one whose checkpoint is due has its work stored.
func (r *Reconciler) Tend(ctx context.Context, applier *apply.Applier, fleet *manifest.Fleet, sightings []Sighting) error {
	var finished, idle, unsaved []manifest.Key
	outcomes := map[substrate.TemplateRef]*state.Outcome{}
	for _, sighting := range sightings {
		switch actor := sighting.Actor; {
		case actor == nil:
		case sighting.Outcome() != nil:
			finished, outcomes[actor.Template] = append(finished, actor.Key), sighting.Outcome()
		case sighting.isIdle(fleet.Tasks.Get(actor.Key)):
			idle = append(idle, actor.Key)
		case sighting.checkpointDue:
			unsaved = append(unsaved, actor.Key)
		}
	}
	do := func(verb plan.Verb, keys []manifest.Key) error {
		slices.SortFunc(keys, manifest.Key.Compare)
		_, err := r.Do(ctx, applier, verb, slices.Compact(keys), "")
		return err
	}
	return errors.Join(do(plan.Finish(outcomes), finished), do(plan.Suspend(""), idle), do(plan.Cycle(), unsaved))
}

// collect deletes what a sweep found unused. A record may have come to need it since, as the
// way back of a rollout.
func (r *Reconciler) collect(ctx context.Context, applier *apply.Applier, fleet *manifest.Fleet, unused []substrate.TemplateRef) error {
	records, err := r.State.Records(ctx, r.Owner())
	if err != nil {
		return err
	}
	needed := map[substrate.TemplateRef]bool{}
	for key, record := range records {
		if record.Task != nil && record.Task.Fallback != nil {
			needed[substrate.TemplateRef{Atespace: key.Atespace, Name: record.Task.Fallback.Template}] = true
		}
	}
	return applier.Collect(ctx, r.Owner(), fleet, slices.DeleteFunc(unused, func(template substrate.TemplateRef) bool { return needed[template] }))
}

// evacuate moves tasks off draining workers, where they would crash and lose work. It does
// nothing without the global viewer role.
func (r *Reconciler) evacuate(ctx context.Context, applier *apply.Applier) error {
	draining, err := r.Substrate.DrainingWorkers(ctx)
	if len(draining) == 0 {
		if substrate.HasCode(err, codes.PermissionDenied) {
			return nil
		}
		return err
	}
	actors, err := r.Substrate.Actors(ctx, "")
	if err != nil {
		return err
	}
	var keys []manifest.Key
	mark := substrate.OwnerMark(string(r.Owner()))
	for _, actor := range actors {
		if draining[actor.Worker] && actor.Template.IsFor(actor.Key, mark) {
			keys = append(keys, actor.Key)
		}
	}
	_, err = r.Do(ctx, applier, plan.Cycle(), keys, "")
	return err
}

// Unblock starts those of the waiting tasks whose dependencies are met, and returns them.
func (r *Reconciler) Unblock(ctx context.Context, applier *apply.Applier, fleet *manifest.Fleet, waiting []manifest.Key) ([]manifest.Key, error) {
	statuses := map[manifest.Key]Status{}
	var failure error
	isUnmet := func(dependency manifest.Dependency) bool {
		status, known := statuses[dependency.Key]
		if !known {
			sighting, err := r.Look(ctx, dependency.Key)
			status, failure = sighting.Status(state.Task{}), errors.Join(failure, err)
			statuses[dependency.Key] = status
		}
		return status.Phase != Succeeded && (dependency.Until == manifest.UntilSucceeded || !status.IsReady())
	}
	var free, started []manifest.Key
	for _, key := range waiting {
		if task := fleet.Tasks.Get(key); task != nil && !slices.ContainsFunc(task.DependsOn, isUnmet) {
			free = append(free, key)
		}
		if failure != nil {
			return nil, failure
		}
	}
	steps, err := r.Do(ctx, applier, plan.Unblock(), free, "")
	for _, step := range steps {
		started = append(started, step.Key)
	}
	return started, err
}

// Progressing reports whether a dependency of a waiting task may still be met without anyone's help.
func (r *Reconciler) Progressing(ctx context.Context, fleet *manifest.Fleet, waiting []manifest.Key) (bool, error) {
	seen := map[manifest.Key]bool{}
	for _, key := range waiting {
		for _, dependency := range fleet.Tasks.Get(key).DependsOn {
			if seen[dependency.Key] {
				continue
			}
			seen[dependency.Key] = true
			sighting, err := r.Look(ctx, dependency.Key)
			phase := sighting.Status(state.Task{}).Phase
			if err != nil || sighting.isStarting() || phase == Running && dependency.Until == manifest.UntilSucceeded {
				return err == nil, err
			}
		}
	}
	return false, nil
}
