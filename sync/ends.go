package sync

import (
	"context"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Substrate reports no exit. So where no loop follows a fleet, a task whose command has finished
// still looks as if it ran, and only its runner knows better.

// endsTimeout bounds the wait for runners, so that a task cannot hold up a plan about itself.
const endsTimeout = 5 * time.Second

// findEnds asks the runners of the tasks that the changes take for running. It returns the
// sightings of those that have finished, and counts those that gave no answer.
func (t Target) findEnds(ctx context.Context, changes []*plan.Change) (ended map[manifest.Key]lifecycle.Sighting, unknown int) {
	running := slices.DeleteFunc(slices.Clone(changes), func(change *plan.Change) bool { return !change.Running })
	if t.Router == nil {
		return nil, len(running)
	}
	ctx, cancel := context.WithTimeout(ctx, endsTimeout)
	defer cancel()
	sightings := make([]lifecycle.Sighting, len(running))
	// A task that fails, or is not reached in time, has no runner in its sighting.
	_ = parallel.Each(ctx, len(running), substrate.RouterConcurrency, func(i int) error {
		sightings[i], _ = t.Look(ctx, running[i].Key)
		return nil
	})
	ended = map[manifest.Key]lifecycle.Sighting{}
	for i, sighting := range sightings {
		if sighting.Runner == nil {
			unknown++
		} else if sighting.Outcome() != nil {
			ended[running[i].Key] = sighting
		}
	}
	return ended, unknown
}

// preview returns the plan that an apply will come to once it has recorded the ends of runs.
func (r *Reconciler) preview(ctx context.Context, request Request, head state.Head, input plan.Input, judged *plan.Plan) (*plan.Plan, error) {
	ended, unknown := r.findEnds(ctx, judged.Changes)
	if len(ended) > 0 {
		input.Tasks = slices.Clone(input.Tasks)
		for i, task := range input.Tasks {
			if sighting, hasEnded := ended[task.Key]; hasEnded {
				input.Tasks[i] = lifecycle.AfterExit(task, lifecycle.Exited{Template: sighting.Actor.Template, Outcome: sighting.Outcome()}, input.Now)
			}
		}
		informed, err := r.judge(ctx, request, head, input)
		if err != nil {
			return nil, err
		}
		informed.BeforeEnds, judged = judged, informed
	}
	r.noteUnknownEnds(judged, unknown)
	return judged, nil
}

// markEnds mends the changes of a plan whose steps are the same for a task that has finished.
func (t Target) markEnds(ctx context.Context, p *plan.Plan) *plan.Plan {
	ended, unknown := t.findEnds(ctx, p.Changes)
	for _, change := range p.Changes {
		if _, hasEnded := ended[change.Key]; hasEnded {
			change.Running = false
		}
	}
	t.noteUnknownEnds(p, unknown)
	return p
}

func (t Target) noteUnknownEnds(p *plan.Plan, unknown int) {
	if unknown == 0 {
		return
	}
	why := "The runner has not answered."
	if t.Router == nil {
		why = "That takes --router."
	}
	p.Notes = append(p.Notes, "Of "+display.Count(unknown, "task")+" counted as running, it is not known whether the command has finished. "+why)
}
