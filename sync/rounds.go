package sync

import (
	"context"
	"maps"
	"slices"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
)

// rounds has dependents run again after the tasks that they wait for until Succeeded. All that
// it holds can be read from the tasks again, so a restart loses no round and repeats none.
type rounds struct {
	// led has the rounds that are yet to be passed on, by the task that leads each.
	led map[manifest.Key]lifecycle.Round
	// owed has the dependents that have not taken their round up, as while their last run goes on.
	// Due are those of them to ask.
	owed map[manifest.Key]lifecycle.Round
	due  map[manifest.Key]bool

	// followers leads from a task of fleet to the hashes of the lists that name it, and members from those to tasks.
	fleet     *manifest.Fleet
	followers map[manifest.Key][]string
	members   map[string][]manifest.Key
}

func newRounds() rounds {
	return rounds{led: map[manifest.Key]lifecycle.Round{}, owed: map[manifest.Key]lifecycle.Round{}, due: map[manifest.Key]bool{}}
}

// learn takes in the rounds that a plan has found.
func (r *rounds) learn(request Request, led map[manifest.Key]lifecycle.Round) {
	if !request.Partial {
		*r = newRounds()
	}
	maps.Copy(r.led, led)
	for _, key := range request.Keys {
		r.moved(key)
	}
}

func (r *rounds) moved(key manifest.Key) {
	if _, owes := r.owed[key]; owes {
		r.due[key] = true
	}
}

func (r *rounds) index(fleet *manifest.Fleet) {
	r.fleet, r.followers, r.members = fleet, map[manifest.Key][]string{}, map[string][]manifest.Key{}
	for key, task := range fleet.Tasks.All() {
		hash := task.DependsOnHash
		if hash == "" {
			continue
		}
		r.members[hash] = append(r.members[hash], key)
		if len(r.members[hash]) > 1 {
			continue
		}
		for _, dependency := range task.DependsOn {
			if dependency.Until == manifest.UntilSucceeded {
				r.followers[dependency.Key] = append(r.followers[dependency.Key], hash)
			}
		}
	}
}

// passOn has the dependents of each leader owe its round, and returns the tasks to ask.
func (r *rounds) passOn(fleet *manifest.Fleet) []manifest.Key {
	if len(r.led) > 0 && r.fleet != fleet {
		r.index(fleet)
	}
	latest := map[string]lifecycle.Round{}
	for key, round := range r.led {
		for _, hash := range r.followers[key] {
			if round.At.After(latest[hash].At) {
				latest[hash] = round
			}
		}
	}
	for hash, round := range latest {
		for _, key := range r.members[hash] {
			if round.At.After(r.owed[key].At) {
				r.owed[key], r.due[key] = round, true
			}
		}
	}
	due := slices.Collect(maps.Keys(r.due))
	clear(r.led)
	clear(r.due)
	return due
}

// spreadRounds has dependents wait for a new run, level by level, before any of them starts.
// So a task that waits for several never starts on the success of an earlier round.
func (t *tracker) spreadRounds(ctx context.Context, r *Reconciler, writer *apply.Applier, fleet *manifest.Fleet) error {
	for due := t.rounds.passOn(fleet); len(due) > 0; due = t.rounds.passOn(fleet) {
		records, err := r.State.Lookup(ctx, r.Owner(), due)
		if err != nil {
			return err
		}
		events := Events{}
		for _, key := range due {
			task, record, round := fleet.Tasks.Get(key), records[key], t.rounds.owed[key]
			if task == nil || record != nil && !round.At.After(record.Task.Series.RoundsUntil) {
				delete(t.rounds.owed, key)
			} else {
				events[key] = lifecycle.DependencyRan{DependsOn: task.DependsOnHash, Round: round}
			}
		}
		done, err := r.Do(ctx, writer, events, "")
		if err != nil {
			return err
		}
		for _, step := range done {
			delete(t.rounds.owed, step.Key)
			if step.Move != nil && step.Move.Holds.Has(hold.Waiting) {
				t.rounds.led[step.Key] = lifecycle.RoundOf(step.Record.Task)
				t.dependencies.add(fleet.Tasks.Get(step.Key))
			}
		}
	}
	return nil
}
