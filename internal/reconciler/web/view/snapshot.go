package view

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Phases lists every phase, in the order in which they are shown.
var Phases = []lifecycle.Phase{lifecycle.PhaseRunning, lifecycle.PhaseSucceeded, lifecycle.PhaseFailed, lifecycle.PhasePending, lifecycle.PhaseSuspended, lifecycle.PhaseRetired, lifecycle.PhaseTerminating}

// Snapshot is the whole fleet at one moment. Nobody edits it.
type Snapshot struct {
	Time time.Time
	Head state.Head
	// Tasks has those in Git and those that are recorded, in the order of their keys.
	Tasks   []*Task
	ByPhase map[lifecycle.Phase]int
	// Groups has every task whose egress is known, and Unknown counts the rest.
	Groups  []*Group
	Unknown int
	// Attention has the tasks with a Concern, the gravest first.
	Attention []*Task

	// atespaces are those with a recorded task, and foreign has the other actors in them.
	atespaces []string
	foreign   map[manifest.Key]bool
}

// Task is one row of a snapshot. Its status comes from Substrate alone, not from its runner.
type Task struct {
	manifest.Key
	// Wanted holds no task for one that has left Git; Record is empty before the first apply.
	Wanted Wanted
	Record *state.Record
	Status lifecycle.Status
	Drift  *plan.Change
	// Gateway is empty when the task's egress is implied.
	Gateway string
	// Group is nil if the task's egress is not known.
	Group *Group
	// Why is the one condition that a list shows, and Concern how much it matters.
	Why     launch.Condition
	Concern Concern

	actor *substrate.Actor
}

// AwaitsApproval reports whether a change is deferred until someone approves it.
func (s *Snapshot) AwaitsApproval() bool {
	return len(s.Head.Approvals.Waiting()) > 0
}

// Find returns nil for a task that is not the fleet's.
func (s *Snapshot) Find(key manifest.Key) *Task {
	if i, found := slices.BinarySearchFunc(s.Tasks, key, (*Task).Compare); found {
		return s.Tasks[i]
	}
	return nil
}

func (v *View) read(ctx context.Context) (_ *Snapshot, err error) {
	v.mutex.Lock()
	news, wanted := v.news, maps.Clone(v.wanted)
	v.mutex.Unlock()

	s, store := &Snapshot{Time: time.Now(), ByPhase: map[lifecycle.Phase]int{}, foreign: map[manifest.Key]bool{}}, v.target.State
	if s.Head, err = store.Head(ctx, news.Owner()); err != nil {
		return nil, err
	}
	records, err := store.Records(ctx, news.Owner())
	if err != nil {
		return nil, err
	}
	s.Tasks = join(wanted, records)
	if err := v.findActors(ctx, s); err != nil {
		return nil, err
	}
	for _, change := range news.Drift {
		if task := s.Find(change.Key); task != nil {
			task.Drift = change
		}
	}
	for _, task := range s.Tasks {
		task.Status = lifecycle.Sighting{Actor: task.actor}.Status(*task.Record.Task)
		s.ByPhase[task.Status.Phase]++
		task.Concern, task.Why = task.concern(s.Time)
		if task.Concern != NoConcern {
			s.Attention = append(s.Attention, task)
		}
	}
	slices.SortStableFunc(s.Attention, func(a, b *Task) int { return cmp.Compare(b.Concern, a.Concern) })
	return s, v.group(ctx, s, records)
}

func join(wanted map[manifest.Key]Wanted, records map[manifest.Key]*state.Record) []*Task {
	tasks := make([]*Task, 0, max(len(wanted), len(records)))
	for key, record := range records {
		if record.Task != nil {
			tasks = append(tasks, &Task{Key: key, Wanted: wanted[key], Record: record, Gateway: record.Task.Gateway})
		}
	}
	unrecorded := &state.Record{Task: &state.Task{}}
	for key, task := range wanted {
		if records[key] == nil {
			tasks = append(tasks, &Task{Key: key, Wanted: task, Record: unrecorded, Gateway: task.Gateway})
		}
	}
	slices.SortFunc(tasks, func(a, b *Task) int { return a.Compare(b.Key) })
	return tasks
}

// findActors lists each atespace by itself, since a role may cover no more than one.
func (v *View) findActors(ctx context.Context, s *Snapshot) error {
	listed := map[string]bool{}
	for _, task := range s.Tasks {
		if listed[task.Atespace] || task.Record.Name == "" {
			continue
		}
		listed[task.Atespace], s.atespaces = true, append(s.atespaces, task.Atespace)
		actors, err := v.target.Substrate.Actors(ctx, task.Atespace)
		if err != nil {
			return err
		}
		for _, actor := range actors {
			if task := s.Find(actor.Key); task != nil && task.owns(actor) {
				task.actor = actor
			} else {
				s.foreign[actor.Key] = true
			}
		}
	}
	return nil
}

// owns is false for an actor of the same name that this fleet did not make.
func (t *Task) owns(actor *substrate.Actor) bool {
	recorded := t.Record.Task
	return actor != nil && (actor.UID == recorded.UID || recorded.UID == "" && recorded.Intent.Kind == state.Change)
}
