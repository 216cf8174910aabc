package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// describe completes a step's change, for people and for rules.
func (b *builder) describe(step *Step, task *diff.Task, event lifecycle.Event, pinFields []diff.Field) {
	move, change, recorded := step.Move, step.Change, task.Baseline
	change.Cause, change.Drift = Drift, task.Drift
	if move.FromGit {
		change.Cause = Git
	}
	if desired := task.Desired; desired != nil {
		change.Position, change.Egress.Gateway, change.Egress.Implied = desired.Position, desired.Gateway, desired.Gateway == ""
	}
	if task.Desired == nil && task.Record != nil {
		change.File = task.Record.File
	}
	step.Admitted = recorded.Intent.Kind == state.Change && recorded.Intent.Target == step.Target

	switch event := event.(type) {
	case lifecycle.Desired:
		change.Action, change.Effect = describeDesired(task, move)
		change.Fields = append(fieldsOf(task, event.Image, pinFields), runFields(recorded.Series.RunRules, task.Desired.RunRules, b.Now)...)
		if halt := recorded.Halt; halt != nil && halt.Target == step.Target && !b.Retry && !move.Unproven {
			b.halt, step.Halted = halt.Reason, true
		}
	case lifecycle.Removed:
		change.Action, change.Effect = Retire, "egress closed, suspended; a revert within "+durationText(event.Keep)+" restores it with its files"
		if move.To == lifecycle.Absent {
			change.Action, change.Effect = Delete, "deleted with its files, for good"
		}
	case lifecycle.Quarantine:
		change.Effect = "its Gateway is in quarantine: egress closed, suspended"
	case lifecycle.Deferred:
		change.Action, change.Effect = describeDeferred(move)
	}
}

func describeDeferred(move *lifecycle.Move) (Action, string) {
	switch {
	case move.To == lifecycle.Quarantined:
		return Update, "back into quarantine"
	case move.Has(lifecycle.OpNarrow) || move.Course == lifecycle.Cut:
		return Update, "revocations only; the rest is deferred"
	}
	return Restart, "comes back as it was; its change is deferred"
}

// describeDesired names the action that brings a task to what Git wants, and what that costs.
func describeDesired(task *diff.Task, move *lifecycle.Move) (Action, string) {
	if task.IsNew() {
		return Create, describeNew(move)
	}
	moves, runs, actor := move.Has(lifecycle.OpMove), move.Runs(), task.Actor
	switch {
	case moves && !runs && !task.Stale && task.ChangesRunRules() && move.To == move.From:
		return Update, "counts from its next run"
	case moves && task.Desired.Schedule != "" && move.To == move.From && (move.To == lifecycle.Finished || move.To == lifecycle.Scheduled):
		return Update, "takes the new spec at its next run"
	case moves && move.Holds.Has(hold.Waiting):
		return Restart, "starts once its dependencies are met"
	case move.Has(lifecycle.OpRecover):
		return Restart, "back to its last snapshot; work since " + lifecycle.SavedUntil(*task.Baseline, actor).Format(time.RFC3339) + " may be lost"
	case task.Baseline.Holds.Has(hold.Retired) && runs:
		return Restore, "runs again with its files"
	case task.Baseline.Holds.Has(hold.Retired):
		return Restore, "kept with its files, and does not run"
	case moves && move.To == lifecycle.Finished:
		return Update, "has finished: takes the new spec and does not run again"
	case moves && runs && task.Baseline.Outcome != nil:
		return Restart, "runs again, /workspace kept"
	case moves && runs:
		return Restart, "restart, /workspace kept"
	case moves:
		return Restart, "the new spec starts at its next resume, /workspace kept"
	case move.Unproven:
		return Update, "an interrupted rollout moved it; it goes back unless it is Ready"
	case move.Course == lifecycle.Cut:
		return Update, "suspended and resumed to cut open connections; its command may start again"
	case runs && !actor.IsUp():
		return Update, "resumes, /workspace kept"
	case !runs && actor.IsUp():
		return Update, "suspends, /workspace kept"
	}
	return Update, "live, no restart"
}

func describeNew(move *lifecycle.Move) string {
	switch {
	case move.To == lifecycle.Quarantined:
		return "its Gateway is in quarantine, so it gets no egress and does not start"
	case move.To == lifecycle.Scheduled:
		return "starts by its schedule"
	case move.Holds.Has(hold.Waiting):
		return "starts once its dependencies are met"
	case move.Source.Name != "":
		return "starts from the files in tag " + move.Source.Name
	case move.Runs():
		return "starts"
	case move.To == lifecycle.Finished:
		return "has finished, and does not run again"
	}
	return "stays suspended"
}

func fieldsOf(task *diff.Task, pinned string, pinFields []diff.Field) []diff.Field {
	fields, desired := slices.Concat(task.Fields, pinFields), task.Desired
	if isImageRepinned(task, pinned) {
		fields = append(fields, diff.Field{Path: "image", Edit: diff.Changed, Before: task.Baseline.Pinned, After: pinned})
	} else if i := slices.IndexFunc(fields, func(field diff.Field) bool { return field.Path == "image" }); i >= 0 {
		if image := desired.Launch.Image; image != "" && image != pinned {
			fields[i].Note = "pinned to " + pinned[len(image)+1:]
		}
	}
	if wasSuspended := task.Baseline.Holds.Has(hold.Suspended); wasSuspended != desired.Suspend {
		fields = append(fields, diff.Field{
			Path: "suspend", Edit: diff.Changed, Before: strconv.FormatBool(wasSuspended), After: strconv.FormatBool(desired.Suspend),
		})
	}
	if task.IsNew() {
		return fields
	}
	if task.SwapsDependencies() {
		fields = append(fields, dependenciesField(task))
	}
	if task.ChangesTimers() {
		fields = append(fields, timerFields(*task.Baseline.Timers, desired.Timers)...)
	}
	if task.EgressDiffers() && !task.Egress.Grants() && !task.Egress.Revokes() {
		fields = append(fields, diff.Field{Path: "egress", Edit: diff.Changed, Note: "the rules are rewritten and reach stays the same"})
	}
	return fields
}

func timerFields(before, after manifest.Timers) (fields []diff.Field) {
	add := func(path string, text func(manifest.Timers) string) {
		fields = diff.Append(fields, path, cmp.Or(text(before), "not set"), cmp.Or(text(after), "not set"))
	}
	add("idleSuspend", func(t manifest.Timers) string { return textIf(t.IdleSuspend > 0, durationText(t.IdleSuspend)) })
	add("checkpoint", func(t manifest.Timers) string {
		return textIf(t.Checkpoint > 0 || t.NoCheckpoint, durationText(t.Checkpoint))
	})
	return fields
}

func dependenciesField(task *diff.Task) diff.Field {
	const maxNamed = 5
	all := task.Desired.DependsOn
	if len(all) == 0 {
		return diff.Field{Path: "dependsOn", Edit: diff.Removed}
	}
	var names []string
	for _, dependency := range all[:min(len(all), maxNamed)] {
		names = append(names, dependency.Name+" ("+string(dependency.Until)+")")
	}
	if len(all) > maxNamed {
		names = append(names, "and "+strconv.Itoa(len(all)-maxNamed)+" more")
	}
	return diff.Field{Path: "dependsOn", Edit: diff.Changed, After: strings.Join(names, ", ")}
}

func durationText(duration time.Duration) string {
	const day = 24 * time.Hour
	if duration > day && duration%day == 0 {
		return strconv.Itoa(int(duration/day)) + " days"
	}
	return zeroUnits.Replace(duration.String())
}

var zeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")
