package sync

import (
	"context"
	"maps"
	"slices"
	stdsync "sync"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// dependencies knows which tasks wait, and for what. Each group is looked at again only when
// the one dependency that stopped it has moved, so the cost follows the dependencies.
type dependencies struct {
	byHash map[string]*dependents
	byTask map[manifest.Key]*dependents
	// A group is either due for a look, or listed under the dependency that stops it.
	due       map[*dependents]bool
	stoppedBy map[manifest.Key]map[*dependents]bool
	// inProgress has the groups whose dependency may yet be met without anyone's help.
	inProgress map[*dependents]bool
}

// dependents are the tasks that wait for the same ones.
type dependents struct {
	hash      string
	dependsOn []manifest.Dependency
	tasks     map[manifest.Key]bool
	// unmet is the index of the dependency that was last found unmet.
	unmet int
	// awaitsSlot says that this one has yet to run by its schedule.
	awaitsSlot bool
}

func newDependencies() dependencies {
	return dependencies{
		byHash: map[string]*dependents{}, byTask: map[manifest.Key]*dependents{}, due: map[*dependents]bool{},
		stoppedBy: map[manifest.Key]map[*dependents]bool{}, inProgress: map[*dependents]bool{},
	}
}

func (d *dependencies) any() bool           { return len(d.byTask) > 0 }
func (d *dependencies) anyDue() bool        { return len(d.due) > 0 }
func (d *dependencies) anyInProgress() bool { return len(d.inProgress) > 0 }

// waiting leaves out the tasks that wait for a schedule, through however many others.
func (d *dependencies) waiting() []manifest.Key {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(d.byTask), manifest.Key.Compare), func(key manifest.Key) bool {
		group := d.byTask[key]
		for group != nil && !group.awaitsSlot {
			group = d.byTask[group.dependsOn[group.unmet].Key]
		}
		return group != nil
	})
}

func (d *dependencies) add(task *manifest.Task) {
	if len(task.DependsOn) == 0 {
		return
	}
	group := d.byHash[task.DependsOnHash]
	if group == nil {
		group = &dependents{hash: task.DependsOnHash, dependsOn: task.DependsOn, tasks: map[manifest.Key]bool{}}
		d.byHash[group.hash], d.due[group] = group, true
	}
	group.tasks[task.Key], d.byTask[task.Key] = true, group
}

func (d *dependencies) remove(key manifest.Key) {
	group := d.byTask[key]
	if group == nil {
		return
	}
	delete(d.byTask, key)
	delete(group.tasks, key)
	if len(group.tasks) == 0 {
		delete(d.byHash, group.hash)
		delete(d.due, group)
		delete(d.inProgress, group)
		delete(d.stoppedBy[group.dependsOn[group.unmet].Key], group)
	}
}

// moved says that a task may have come to meet a dependency, or given up.
func (d *dependencies) moved(key manifest.Key) {
	maps.Copy(d.due, d.stoppedBy[key])
	delete(d.stoppedBy, key)
}

// check looks at the groups that are due. It returns the events for the tasks that may
// start, which it forgets, and the dependencies that are on their way.
func (d *dependencies) check(ctx context.Context, target Target) (met Events, inProgress []manifest.Key, err error) {
	groups := slices.Collect(maps.Keys(d.due))
	var looks stdsync.Map
	look := func(key manifest.Key) (lifecycle.Sighting, error) {
		once, _ := looks.LoadOrStore(key, stdsync.OnceValues(func() (lifecycle.Sighting, error) { return target.Look(ctx, key) }))
		return once.(func() (lifecycle.Sighting, error))()
	}
	progress := make([]progress, len(groups))
	if err := parallel.Each(ctx, len(groups), substrate.RouterConcurrency, func(i int) (err error) {
		progress[i], err = groups[i].advance(look)
		return err
	}); err != nil {
		return nil, nil, err
	}

	met = Events{}
	for i, group := range groups {
		delete(d.due, group)
		delete(d.inProgress, group)
		if progress[i] == isMet {
			for key := range group.tasks {
				met[key] = lifecycle.DependenciesMet{DependsOn: group.hash}
				d.remove(key)
			}
			continue
		}
		unmet := group.dependsOn[group.unmet].Key
		if d.stoppedBy[unmet] == nil {
			d.stoppedBy[unmet] = map[*dependents]bool{}
		}
		d.stoppedBy[unmet][group] = true
		if progress[i] == isOnItsWay {
			d.inProgress[group], inProgress = true, append(inProgress, unmet)
		}
	}
	return met, inProgress, nil
}

// progress is how a dependency stands.
type progress int

const (
	isMet progress = iota
	isOnItsWay
	// isStuck needs something else to happen first.
	isStuck
)

// advance goes round the dependencies from the last that was unmet, up to the first that is.
func (g *dependents) advance(look func(manifest.Key) (lifecycle.Sighting, error)) (progress, error) {
	for range g.dependsOn {
		dependency := g.dependsOn[g.unmet]
		sighting, err := look(dependency.Key)
		g.awaitsSlot = sighting.Actor != nil && sighting.Actor.Holds.Has(hold.Scheduled)
		if progress := progressOf(sighting, dependency.Until); progress != isMet || err != nil {
			return progress, err
		}
		g.unmet = (g.unmet + 1) % len(g.dependsOn)
	}
	return isMet, nil
}

func progressOf(sighting lifecycle.Sighting, until manifest.Until) progress {
	switch status := sighting.Status(state.Task{}); {
	case status.Phase == lifecycle.PhaseSucceeded && until == manifest.UntilSucceeded && !sighting.Actor.Holds.Has(hold.Finished):
		// Its end is yet to be recorded, and with it the round that it may lead.
		return isOnItsWay
	case status.Phase == lifecycle.PhaseSucceeded, until == manifest.UntilReady && status.IsReady():
		return isMet
	case sighting.IsStarting(), status.Phase == lifecycle.PhaseRunning:
		return isOnItsWay
	}
	return isStuck
}
