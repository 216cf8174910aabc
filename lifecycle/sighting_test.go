package lifecycle_test

import (
	"testing"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

func TestWhenACheckpointIsDue(t *testing.T) {
	const byDefault = 15 * time.Minute
	for name, c := range map[string]struct {
		settings               manifest.Timers
		target, unsaved        time.Duration
		losesMemory, connected bool
		due                    bool
	}{
		"not yet":                          {target: byDefault, unsaved: 11 * time.Minute},
		"by default":                       {target: byDefault, unsaved: byDefault, due: true},
		"never on a target that restarts":  {unsaved: time.Hour},
		"nor after a snapshot that did":    {target: byDefault, unsaved: time.Hour, losesMemory: true},
		"nor when turned off":              {settings: manifest.Timers{NoCheckpoint: true}, target: byDefault, unsaved: time.Hour},
		"later while a connection is open": {target: byDefault, unsaved: byDefault, connected: true},
		"but not for ever":                 {target: byDefault, unsaved: 2 * byDefault, connected: true, due: true},
		"as set, on any target":            {settings: manifest.Timers{Checkpoint: time.Minute}, unsaved: time.Minute, losesMemory: true, due: true},
		"and no sooner":                    {settings: manifest.Timers{Checkpoint: time.Hour}, target: byDefault, unsaved: 2 * byDefault},
	} {
		sighting := lifecycle.Sighting{
			Actor: &substrate.Actor{UID: name, LosesMemory: c.losesMemory}, DefaultCheckpoint: c.target,
			Runner: &launch.Status{Stage: launch.Running, Connected: c.connected},
		}
		now := time.Now()
		event := sighting.Event(&manifest.Task{TaskSettings: manifest.TaskSettings{Timers: c.settings}}, now.Add(-c.unsaved), now)
		if _, due := event.(lifecycle.Checkpoint); due != c.due {
			t.Errorf("%s: the event is %v", name, event)
		}
	}
}
