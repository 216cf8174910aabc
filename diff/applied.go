package diff

import (
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Applied gives the recorded and the live side that a task has once it is applied and
// runs, with its image left as written. Offline plans compare against this.
func Applied(owner string, task *manifest.Task) Sides {
	template := &substrate.Template{
		Owner: owner, LaunchHash: task.LaunchHash, Image: task.Launch.Image,
		Assignment: launch.Assignment{
			Run: task.LaunchHash, OwnHash: task.OwnHash, Spec: task.Launch,
			Occasion: launch.Occasion{}.Known(), Series: launch.Series{RunRules: task.RunRules},
		},
	}
	actor := &substrate.Actor{Key: task.Key, UID: task.Name, State: substrate.Running, Template: template.Ref(), HasSnapshot: true}
	if task.Suspend {
		actor.State, actor.Holds = substrate.Suspended, actor.Holds.With(hold.Suspended, time.Unix(1, 0))
	}
	sides := Sides{Key: task.Key, Actor: actor, Policy: substrate.Policy{Rules: task.Egress}, Template: template}
	recorded := *sides.Baseline()
	recorded.Gateway, recorded.DependsOn, recorded.Branches = task.Gateway, task.DependsOnHash, task.Launch.Branches()
	recorded.Timers = &task.Timers
	sides.Record = &state.Record{Key: task.Key, File: task.File, Labels: task.Labels, Task: &recorded}
	return sides
}
