package sync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

const maxPollInterval = time.Second

// Runs is a task at one moment, with its runs.
type Runs struct {
	lifecycle.Sighting
	Recorded state.Task
	// List has the oldest first.
	List []launch.RunSummary
}

// IsBusy reports whether a new run would end one.
func (r Runs) IsBusy() bool { return !r.Actor.Holds.Without(hold.Changing).Any() && r.Outcome() == nil }

// Runs wakes nothing.
func (r *Reconciler) Runs(ctx context.Context, key manifest.Key) (runs Runs, err error) {
	for {
		actor, template, err := r.live(ctx, key)
		if err != nil {
			return runs, err
		}
		if runs.Sighting, err = r.Look(ctx, key); err != nil {
			return runs, err
		}
		records, err := r.State.Lookup(ctx, r.Owner(), []manifest.Key{key})
		if err != nil {
			return runs, err
		}
		runs.Recorded = state.Task{Series: template.Series}
		if records[key] != nil {
			runs.Recorded = *records[key].Task
		}
		// Otherwise another run has begun between the two looks.
		if runs.Actor != nil && runs.Actor.Template == actor.Template {
			runs.List = runs.Runs(runs.Recorded, template)
			return runs, nil
		}
	}
}

// Rerun begins a run of each task. One whose overlap is queue gets it once its last has finished,
// and one whose overlap is replace gets it at once, whatever the event says.
func (r *Reconciler) Rerun(ctx context.Context, lock Lock, keys []manifest.Key, event lifecycle.Rerun, queued func(manifest.Key)) (done []*plan.Step, err error) {
	var failures []error
	for first := true; len(keys) > 0; first = false {
		var waiting []manifest.Key
		err := r.Locked(ctx, lock, func(writer *apply.Applier) error {
			events, busy, err := r.rerunEvents(ctx, writer, keys, event)
			if err != nil {
				return err
			}
			steps, err := r.Do(ctx, writer, events, lock.Holder)
			done, waiting, failures = append(done, steps...), busy, append(failures, err)
			return nil
		})
		if err == nil && len(waiting) > 0 {
			if first {
				queued(waiting[0])
			}
			err = r.pollRuns(ctx, waiting[0], func(runs Runs) (bool, error) { return !runs.IsBusy(), nil })
		}
		if err != nil {
			return done, errors.Join(append(failures, err)...)
		}
		keys = waiting
	}
	return done, errors.Join(failures...)
}

func (r *Reconciler) rerunEvents(ctx context.Context, writer *apply.Applier, keys []manifest.Key, asked lifecycle.Rerun) (events Events, queued []manifest.Key, err error) {
	// The end of the last run must be recorded first, or it would be listed as replaced.
	sightings, err := r.LookAt(ctx, keys)
	if err != nil {
		return nil, nil, err
	}
	if _, err := r.Tend(ctx, writer, &manifest.Fleet{}, sightings); err != nil {
		return nil, nil, err
	}
	records, err := r.State.Lookup(ctx, r.Owner(), keys)
	if err != nil {
		return nil, nil, err
	}
	events = Events{}
	for i, key := range keys {
		event, overlap := asked, launch.Skip
		if records[key] != nil {
			overlap = records[key].Task.Series.Overlap
		}
		if overlap == launch.Queue && sightings[i].Actor != nil && (Runs{Sighting: sightings[i]}).IsBusy() {
			queued = append(queued, key)
			continue
		}
		event.IfFinished = event.IfFinished && overlap != launch.Replace
		if records[key] != nil && records[key].Task.DependsOn != "" {
			if event.Outputs, err = r.newerOutputs(ctx, writer, key); err != nil {
				return nil, nil, err
			}
		}
		if len(event.Inputs) > 0 {
			if err := r.checkTakesInputs(ctx, writer, key, records[key]); err != nil {
				return nil, nil, err
			}
		}
		events[key] = event
	}
	return events, queued, nil
}

// checkTakesInputs asks a runner that may be of the first release, which would start the command without them.
func (r *Reconciler) checkTakesInputs(ctx context.Context, writer *apply.Applier, key manifest.Key, record *state.Record) error {
	_, template, err := r.live(ctx, key)
	if err != nil || template.RunnerImage == r.RunnerImage {
		return err
	}
	if r.Router == nil {
		return fmt.Errorf("%s has another runner than --runner-image, so inputs need --router to ask it", key)
	}
	event, err := r.askOrPlan(ctx, key, record, func(runner manifest.Key, access string) error {
		_, err := r.fetchOutput(ctx, runner, access)
		return err
	})
	if event != nil {
		_, err = r.Do(ctx, writer, Events{key: event}, "")
	}
	if errors.Is(err, lifecycle.ErrNeverRan) {
		return nil
	}
	return err
}

// newerOutputs reads again those outputs of a task's last run whose tasks stand Succeeded.
func (r *Reconciler) newerOutputs(ctx context.Context, writer *apply.Applier, key manifest.Key) ([]launch.Output, error) {
	_, template, err := r.live(ctx, key)
	if err != nil || r.Router == nil {
		return nil, err
	}
	givers := make([]manifest.Key, len(template.Outputs))
	for i, output := range template.Outputs {
		givers[i] = manifest.Key{Kind: manifest.KindTask, Atespace: key.Atespace, Name: output.Task}
	}
	sightings, err := r.LookAt(ctx, givers)
	if err != nil {
		return nil, err
	}
	givers = givers[:0]
	for _, sighting := range sightings {
		if sighting.Status(state.Task{}).Phase == lifecycle.PhaseSucceeded {
			givers = append(givers, sighting.Actor.Key)
		}
	}
	outputs, err := r.readOutputs(ctx, writer, givers)
	for _, giver := range givers {
		if _, wrote := outputs[giver]; err == nil && !wrote {
			outputs[giver] = launch.Output{Task: giver.Name, Missing: "its latest run wrote none"}
		}
	}
	return inOrder(outputs), err
}

func (r *Reconciler) pollRuns(ctx context.Context, key manifest.Key, isDone func(Runs) (bool, error)) error {
	for interval := waitInterval; ; interval = min(interval*9/8, maxPollInterval) {
		runs, err := r.Runs(ctx, key)
		if err != nil {
			return err
		}
		if done, err := isDone(runs); done || err != nil {
			return err
		}
		if err := parallel.Pause(ctx, interval); err != nil {
			return err
		}
	}
}

// AwaitRun returns a run once it has ended, or the last of its retries. It does for that task
// what a loop would. Where one follows, it leaves a last failure to it, so that it is announced.
func (r *Reconciler) AwaitRun(ctx context.Context, lock Lock, key manifest.Key, number int, isFollowed bool) (run launch.RunSummary, err error) {
	err = r.pollRuns(ctx, key, func(runs Runs) (bool, error) {
		i := slices.IndexFunc(runs.List, func(listed launch.RunSummary) bool { return listed.Number == number })
		if i < 0 {
			return false, fmt.Errorf("%s no longer has run %d", key, number)
		}
		for i+1 < len(runs.List) && runs.List[i+1].Cause == launch.ByRetry {
			i++
		}
		run, number = runs.List[i], runs.List[i].Number
		if i+1 < len(runs.List) {
			return true, nil
		}
		event, hasEnded, err := r.nextFor(runs, run, isFollowed)
		if event != nil {
			_, err = r.Command(ctx, lock, Events{key: event})
		}
		return hasEnded, err
	})
	return run, err
}

// nextFor says what the current run needs, and whether it has ended for good.
func (r *Reconciler) nextFor(runs Runs, run launch.RunSummary, isFollowed bool) (_ lifecycle.Event, hasEnded bool, err error) {
	holds := runs.Actor.Holds
	switch outcome := runs.Outcome(); {
	case outcome != nil:
		hasEnded = outcome.Succeeded() || run.Retry >= runs.Recorded.Series.Retries
		if hasEnded && isFollowed && !outcome.Succeeded() {
			return nil, true, nil
		}
		return lifecycle.Exited{Template: runs.Actor.Template, Outcome: outcome}, hasEnded, nil
	case holds.Has(hold.Finished):
		recorded := runs.Recorded
		if recorded.Outcome == nil && recorded.Occasion.Number > 0 {
			return nil, false, nil // The record follows the actor in a moment.
		}
		due := lifecycle.RetryTime(&recorded, holds)
		if !due.IsZero() && !due.After(r.now()) {
			return lifecycle.Retry{}, false, nil
		}
		return nil, due.IsZero(), nil
	case holds.Without(hold.Changing).Any(), runs.Actor.IsBroken() && !isFollowed:
		ready := runs.Status(runs.Recorded).Ready()
		return nil, false, fmt.Errorf("run %d of %s was stopped: %s %s", run.Number, runs.Actor.Key, ready.Reason, ready.Message)
	}
	return nil, false, nil
}

// RunDependents does what a loop does after tasks have led a round: it starts their dependents
// in order, and returns as Once.Wait does.
func (r *Reconciler) RunDependents(ctx context.Context, lock Lock, fleet *manifest.Fleet, leaders []manifest.Key, timeout time.Duration) (started int, err error) {
	records, err := r.State.Lookup(ctx, r.Owner(), leaders)
	if err != nil {
		return 0, err
	}
	once := Once{Reconciler: r, Lock: lock, fleet: fleet, tracker: newTracker(r.Target, log.New(io.Discard), newSignal())}
	once.tracker.started = map[manifest.Key]bool{}
	for key, record := range records {
		once.tracker.rounds.led[key] = lifecycle.RoundOf(record.Task)
	}
	if err := r.Locked(ctx, lock, func(writer *apply.Applier) error { return once.tracker.startDependents(ctx, r, writer, fleet) }); err != nil {
		return 0, err
	}
	return once.Wait(ctx, timeout)
}
