package view

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
)

// Detail is what Substrate and a running task's runner say of one task.
type Detail struct {
	Status lifecycle.Status
	Egress egress.Policy
	// Runs is newest first, and Next is the slot or the retry that is due, if one is.
	Runs []launch.RunSummary
	Next lifecycle.Alarm
}

// Detail is to one task what Fleet is to all.
func (v *View) Detail(task *Task, maxAge time.Duration) (*Detail, error) {
	if task.actor == nil {
		return &Detail{Status: task.Status}, nil
	}
	return v.details.get(task.Key, maxAge, func(ctx context.Context, _ *Detail) (*Detail, error) {
		runs, err := v.reconciler().Runs(ctx, task.Key)
		if errors.Is(err, lifecycle.ErrNoActor) || err == nil && !task.owns(runs.Actor) {
			return &Detail{Status: lifecycle.Sighting{}.Status(*task.Record.Task)}, nil
		}
		if err != nil {
			return nil, err
		}
		counted, err := v.target.Substrate.UsageByRun(ctx, task.Key, runs.Actor.UID)
		if err != nil {
			return nil, err
		}
		detail := &Detail{Status: runs.Status(runs.Recorded), Next: lifecycle.AlarmOf(&runs.Recorded, runs.Actor.Holds, time.Now())}
		for _, run := range slices.Backward(runs.List) {
			run.Usage = cmp.Or(counted[run.Number], run.Usage)
			detail.Runs = append(detail.Runs, run)
		}
		live, err := v.target.Substrate.Policy(ctx, task.Key)
		detail.Egress = live.Rules
		return detail, err
	})
}
