package sync

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	stdsync "sync"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Ask puts requests to the runner that has a task's files. Access is the secret of its template.
type Ask func(runner manifest.Key, access string) error

// Read has a task's files asked for, without running its command.
func (r *Reconciler) Read(ctx context.Context, lock Lock, key manifest.Key, ask Ask) error {
	// A task that runs needs no lease.
	event, err := r.askOrPlan(ctx, key, nil, ask)
	if event == nil {
		return err
	}
	return r.Locked(ctx, lock, func(writer *apply.Applier) error {
		records, err := r.State.Lookup(ctx, r.Owner(), []manifest.Key{key})
		if err != nil {
			return err
		}
		event, err := r.askOrPlan(ctx, key, records[key], ask)
		if event != nil {
			_, err = r.Do(ctx, writer, Events{key: event}, lock.Holder)
		}
		return err
	})
}

// askOrPlan asks a task that runs. For any other it returns the event that does. Record may be nil.
func (r *Reconciler) askOrPlan(ctx context.Context, key manifest.Key, record *state.Record, ask Ask) (lifecycle.Event, error) {
	actor, template, err := r.live(ctx, key)
	if err != nil {
		return nil, err
	}
	askAt := func(runner manifest.Key) error { return ask(runner, template.Access) }
	mayWake := actor.Holds.Has(hold.Finished) && !actor.Holds.IsQuarantined() && (record == nil || !lifecycle.WakingRepeats(record.Task.Outcome))
	switch {
	case !actor.HasSnapshot && !actor.HasWorker():
		return nil, fmt.Errorf("%s: %w", key, lifecycle.ErrNeverRan)
	case template.Spec.OwnRunner:
		return nil, fmt.Errorf("%s: %w", key, errOwnRunner)
	case actor.IsUp() && !actor.Holds.Any():
		if err := askAt(key); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
		return nil, nil
	case mayWake:
		return lifecycle.Read{Do: func() error { return askAt(key) }}, nil
	}
	return lifecycle.ReadCopy{Do: askAt}, nil
}

var errOwnRunner = errors.New("it uses its image's runner, which serves no results")

func (t Target) live(ctx context.Context, key manifest.Key) (*substrate.Actor, *substrate.Template, error) {
	actor, err := t.Substrate.Actor(ctx, key)
	if err != nil {
		return nil, nil, err
	}
	if actor == nil {
		return nil, nil, fmt.Errorf("%s: %w", key, lifecycle.ErrNoActor)
	}
	template, err := t.Substrate.Template(ctx, actor.Template)
	if err == nil && template == nil {
		err = fmt.Errorf("%s has lost its template; apply first", key)
	}
	return actor, template, err
}

// readOutputs fetches what finished tasks wrote. A task that wrote nothing is left out, and is not woken.
func (r *Reconciler) readOutputs(ctx context.Context, writer *apply.Applier, keys []manifest.Key) (map[manifest.Key]launch.Output, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	records, err := r.State.Lookup(ctx, r.Owner(), keys)
	if err != nil {
		return nil, err
	}
	var mutex stdsync.Mutex
	outputs, events := map[manifest.Key]launch.Output{}, Events{}
	err = parallel.Each(ctx, len(keys), substrate.RouterConcurrency, func(i int) error {
		key, record := keys[i], records[keys[i]]
		if record != nil && record.Task.Outcome != nil && record.Task.Outcome.NoOutput {
			return nil
		}
		event, err := r.askOrPlan(ctx, key, record, func(runner manifest.Key, access string) error {
			output, err := r.fetchOutput(ctx, runner, access)
			if errors.Is(err, substrate.ErrOldRunner) {
				output, err = &launch.Output{Missing: "its runner is from an earlier release"}, nil
			}
			mutex.Lock()
			defer mutex.Unlock()
			if output != nil {
				output.Task = key.Name
				outputs[key] = *output
			}
			return err
		})
		mutex.Lock()
		defer mutex.Unlock()
		if errors.Is(err, lifecycle.ErrNeverRan) {
			outputs[key], err = launch.Output{Task: key.Name, Missing: "its files are gone"}, nil
		}
		if event != nil {
			events[key] = event
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	_, err = r.Do(ctx, writer, events, "")
	return outputs, err
}

// fetchOutput returns nil for a run that has none. It reads one byte more than can be passed on.
func (r *Reconciler) fetchOutput(ctx context.Context, runner manifest.Key, access string) (*launch.Output, error) {
	body, err := r.Router.Output(ctx, runner, access, 0)
	if errors.Is(err, substrate.ErrNotThere) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer body.Close()
	content, err := io.ReadAll(io.LimitReader(body, launch.MaxPassedBytes+1))
	return &launch.Output{Content: content}, err
}

// addOutputs gives each task that may start the outputs of those that it has waited for until
// Succeeded. None leaves its atespace, since anyone may name another's task in dependsOn.
func (r *Reconciler) addOutputs(ctx context.Context, writer *apply.Applier, fleet *manifest.Fleet, met Events) error {
	type group struct{ hash, atespace string }
	lists := map[group][]launch.Output{}
	var failures []error
	for key := range met {
		task := fleet.Tasks.Get(key)
		if task == nil {
			continue
		}
		same := group{task.DependsOnHash, key.Atespace}
		outputs, isKnown := lists[same]
		if !isKnown {
			var givers []manifest.Key
			for _, dependency := range task.DependsOn {
				if dependency.Until == manifest.UntilSucceeded && dependency.Atespace == key.Atespace {
					givers = append(givers, dependency.Key)
				}
			}
			read, err := r.readOutputs(ctx, writer, givers)
			if err == nil {
				outputs = inOrder(read)
			}
			lists[same], failures = outputs, append(failures, err)
		}
		if event := met[key].(lifecycle.DependenciesMet); outputs != nil {
			event.Outputs = outputs
			met[key] = event
		} else {
			delete(met, key)
		}
	}
	return errors.Join(failures...)
}

// inOrder never returns nil.
func inOrder(outputs map[manifest.Key]launch.Output) []launch.Output {
	list := []launch.Output{}
	for _, key := range slices.SortedFunc(maps.Keys(outputs), manifest.Key.Compare) {
		list = append(list, outputs[key])
	}
	return list
}
