package lifecycle

import (
	"hash/crc32"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// Event returns what the sighting means for a task that may be nil, or nil if nothing has
// happened. Saved is when its work was last stored, and zero if checkpoints are not taken.
func (s Sighting) Event(task *manifest.Task, saved, now time.Time) Event {
	switch outcome := s.Outcome(); {
	case outcome != nil:
		return Exited{Template: s.Actor.Template, Outcome: outcome}
	case s.StaysUnanswered:
		return Unanswered{}
	case s.Runner == nil:
		return nil
	case task != nil && task.IdleSuspend > 0 && s.Runner.IdleSeconds >= task.IdleSuspend.Seconds():
		return Idle{}
	case s.Runner.Evicted:
		return Evicted{Worker: s.Actor.Worker}
	case task != nil && !saved.IsZero() && s.isCheckpointDue(task, now.Sub(saved)):
		return Checkpoint{}
	}
	return nil
}

// IsUnanswered reports whether the router found no runner in an actor that runs.
func (s Sighting) IsUnanswered() bool { return substrate.IsUnanswered(s.RunnerErr) }

func (s Sighting) isCheckpointDue(task *manifest.Task, unsaved time.Duration) bool {
	switch {
	case task.Checkpoint > 0:
		return unsaved >= task.Checkpoint
	case task.NoCheckpoint || s.DefaultCheckpoint == 0 || s.Actor.LosesMemory:
		return false
	case s.Runner.Connected:
		// A checkpoint cuts connections, so it waits a while for a moment with none.
		return unsaved >= 2*s.DefaultCheckpoint
	}
	// Tasks that started together do not all upload together.
	lead := s.DefaultCheckpoint / 4 / 256 * time.Duration(crc32.ChecksumIEEE([]byte(s.Actor.UID))%256)
	return unsaved >= s.DefaultCheckpoint-lead
}
