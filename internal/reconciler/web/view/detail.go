package view

import (
	"context"
	stdsync "sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

const (
	detailsKept      = 256
	detailsPerSecond = 10
)

// Detail is what Substrate and a running task's runner say of one task.
type Detail struct {
	Status lifecycle.Status
	Egress egress.Policy
}

type details struct {
	limiter *rate.Limiter
	mutex   stdsync.Mutex
	byTask  *simplelru.LRU[manifest.Key, *cached[*Detail]]
}

func newDetails() *details {
	byTask, _ := simplelru.NewLRU[manifest.Key, *cached[*Detail]](detailsKept, nil) // Only a size of zero fails.
	return &details{limiter: rate.NewLimiter(detailsPerSecond, detailsPerSecond), byTask: byTask}
}

func (d *details) of(key manifest.Key) *cached[*Detail] {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	entry, found := d.byTask.Get(key)
	if !found {
		entry = &cached[*Detail]{}
		d.byTask.Add(key, entry)
	}
	return entry
}

// Detail is to one task what Fleet is to all.
func (v *View) Detail(task *Task, maxAge time.Duration) (*Detail, error) {
	return v.details.of(task.Key).get(maxAge, func(ctx context.Context) (*Detail, error) {
		if task.actor == nil {
			return &Detail{Status: task.Status}, nil
		}
		if err := v.details.limiter.Wait(ctx); err != nil {
			return nil, err
		}
		sighting, err := v.target.Look(ctx, task.Key)
		if err != nil || !task.owns(sighting.Actor) {
			return &Detail{Status: lifecycle.Sighting{}.Status(*task.Record.Task)}, err
		}
		live, err := v.target.Substrate.Policy(ctx, task.Key)
		return &Detail{Status: sighting.Status(*task.Record.Task), Egress: live.Rules}, err
	})
}
