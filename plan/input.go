package plan

import (
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Pin is an image with its digest, or why it has none.
type Pin struct {
	Image string
	Err   error
}

// Answer is a registry's, or why it gave none.
type Answer struct {
	launch.Resolution
	Err error
}

// Source is what a fork starts from, or why that is gone.
type Source struct {
	substrate.Tag
	RunnerImage string
	Err         error
}

// Input is everything that a plan depends on.
type Input struct {
	Identity
	Commit   string
	Now      time.Time
	Narrowed bool
	Settings manifest.Settings

	Tasks  []*diff.Task
	Shared []*diff.Shared
	// Elsewhere counts the fleet's tasks that are not in Tasks.
	Elsewhere int
	// IsWhole says that Tasks is all that the owner has, and Templates lists its templates.
	IsWhole   bool
	Templates []substrate.TemplateRef
	// Policies has the digests of the policies that were found among the records.
	Policies map[string]bool
	// Orders is never nil. IsRollback says that the fleet is that of their rollback.
	Orders     *state.Orders
	IsRollback bool

	// Pins has an entry for the image of each task for which NeedsPin is true.
	Pins          map[string]Pin
	RefreshImages bool
	// Answers has an entry for each registry query of a task for which NeedsAnswers is true.
	Answers map[launch.Query]Answer
	// Sources has an entry for each fork that does not exist yet.
	Sources map[manifest.Key]Source
	// Unenforceable has those of the tasks' ExtraSettings that the target does not enforce.
	Unenforceable map[string]bool
	// Deferred objects get their revocations and otherwise stay as they are; while Frozen, a
	// crashed one is not even brought back.
	Deferred map[manifest.Key]bool
	Frozen   bool
	// Emptied is that of the last plan that was applied.
	Emptied bool
	// Retry tries a halted rollout again.
	Retry bool
	// Runner is for new tasks; a task keeps its own for life.
	Runner     Pin
	AllowPrune bool
	// Unfollowed says that no loop follows the fleet.
	Unfollowed bool
	// EgressCaveat becomes a note when a running task's reach changes.
	EgressCaveat string
}

// NeedsPin reports whether a task's image has no digest yet that it may keep.
func NeedsPin(task *diff.Task, refresh bool) bool {
	if task.Desired == nil || task.Foreign {
		return false
	}
	return refresh || task.Baseline.Pinned == "" || task.Baseline.Image != task.Desired.Launch.Image
}

// NeedsAnswers reports whether a task may get a new template, and so needs its registry queries answered.
func NeedsAnswers(task *diff.Task, refresh bool) bool {
	return task.Desired != nil && !task.Foreign && (refresh || task.Stale || task.Actor == nil || task.TemplateGone)
}
