package plan

import (
	"cmp"
	"fmt"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

const (
	// PruneRule names the guard against removing too much.
	PruneRule = "prune-guard"
	// PruneTrailer lifts that guard, when a commit message has it with the value true.
	PruneTrailer = "Axsync-Allow-Prune"

	maxRemovals = 10
)

// guardRemovals catches the wrong directory, the wrong environment and the bad merge.
func (b *builder) guardRemovals() {
	removals, staying := 0, b.Elsewhere
	for _, step := range b.plan.Steps {
		if step.Removal {
			removals++
		}
	}
	for _, task := range b.Tasks {
		if task.Desired != nil && task.Actor != nil && !task.Baseline.Holds.Has(hold.Retired) {
			staying++
		}
	}
	if b.AllowPrune || removals == 0 || removals <= maxRemovals && staying > 0 && !b.Emptied {
		return
	}
	what := fmt.Sprintf("%d tasks at once, which is more than %d", removals, maxRemovals)
	b.plan.Emptied = staying == 0 || b.Emptied
	if b.plan.Emptied {
		what = "every task of the fleet"
	}
	b.plan.Violations = append(b.plan.Violations, Violation{
		Rule: PruneRule, Severity: Deny,
		Message: fmt.Sprintf("this removes %s; if that is meant, use --allow-prune or the commit trailer %q", what, PruneTrailer+": true"),
	})
}

// doubtAbout says why a task that has left Git may only be unseen, or is nil. It may be a
// member of a matrix whose settings are.
func (b *builder) doubtAbout(task *diff.Task) error {
	if settings := b.unseenIn(manifest.KindSettings, task.Atespace); settings != nil && task.Unseen == nil && !task.IsNew() {
		return fmt.Errorf("it may come from %s, and %w", settings.Record.File, settings.Unseen)
	}
	return task.Unseen
}

// lacksProof reports whether a task that may only be unseen would be retired or deleted now.
func (b *builder) lacksProof(task *diff.Task) bool {
	if b.doubtAbout(task) == nil {
		return false
	}
	move, _ := lifecycle.Next(task, lifecycle.Removed{Keep: b.Settings.PruneKeep}, b.Now)
	return move.From != lifecycle.Retired || move.To == lifecycle.Absent
}

// refuseRemoval takes the object's record, which may be nil.
func (b *builder) refuseRemoval(key manifest.Key, record *state.Record, unseen error) {
	problem := Problem{Key: key, Message: "it is not removed, since " + unseen.Error()}
	if record != nil {
		problem.File = record.File
	}
	b.plan.Problems = append(b.plan.Problems, problem)
}

// checkUnnamed keeps a task from changing while a Model or a Settings document of its atespace
// may only be unseen. A task need not name either, so no reference reports that.
func (b *builder) checkUnnamed(task *diff.Task) error {
	if err := b.checkUnseen(manifest.KindSettings, task.Atespace); err != nil && (task.FromGit || task.Stale || task.IsNew()) {
		return err
	}
	if !task.Stale && !task.IsNew() || task.Desired.Launch.Model != nil {
		return nil
	}
	return b.checkUnseen(manifest.KindModel, task.Atespace)
}

func (b *builder) checkUnseen(kind manifest.Kind, atespace string) error {
	if object := b.unseenIn(kind, atespace); object != nil {
		return fmt.Errorf("it would run without %s, which is not removed, since %w", object.Key, object.Unseen)
	}
	return nil
}

// unseenIn also finds axsync.yaml, which has no atespace.
func (b *builder) unseenIn(kind manifest.Kind, atespace string) *diff.Shared {
	return cmp.Or(b.unseen[manifest.Key{Kind: kind, Atespace: atespace}], b.unseen[manifest.Key{Kind: kind}])
}
