// Package diff compares what Git wants, what was recorded and what is live. Desired against
// recorded is a change from Git; live against recorded is drift. It does no I/O.
package diff

import (
	"slices"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Sides is one task as Git, the state store and Substrate have it. Any side may be nil.
type Sides struct {
	manifest.Key
	Desired *manifest.Task
	// Allowed is Desired's policy, less what standing orders and later commits take from it.
	Allowed egress.Policy
	Record  *state.Record
	Actor   *substrate.Actor
	Policy  substrate.Policy
	// Template is the actor's. It is read only when NeedsTemplate says so.
	Template     *substrate.Template
	TemplateGone bool
	// Recorded is the policy that Record names, and nil if its rules are not known.
	Recorded *egress.Policy
	// Narrowed is what the actor had before this process took reach from it, if it did.
	Narrowed *egress.Policy
	// Unseen is set when Desired is nil and that is no proof of a removal. It says where the task may be.
	Unseen error
	// OtherOwner is the fleet whose task has this name, if that is known.
	OtherOwner string
}

// Task is how the sides of one task differ.
type Task struct {
	// Sides has no Template here, since those can be large, and no Actor that is not ours.
	Sides
	// Foreign says that an actor which is not ours has the task's name.
	Foreign bool
	// Baseline is the record, completed from Substrate where it is missing or unfinished.
	Baseline *state.Task
	// RunnerImage, Resolved and Handover are those of the actor's template, if it was read.
	RunnerImage string
	Resolved    []launch.Resolution
	Handover    launch.Handover

	// Stale says that the actor's template does not start what Git wants; Fields says why.
	Stale  bool
	Fields []Field
	// Had is the live policy. After a narrowing that is not recorded yet it is the one before,
	// so that a plan still says what the task loses.
	Had egress.Policy
	// Wanted is the policy that the actor should have, and Egress leads from Had to it.
	Wanted egress.Policy
	Egress egress.Change

	// FromGit says that Git moved since the record; Drift lists how the world did.
	FromGit bool
	Drift   []string
}

// Owned reports whether the actor belongs to the owner with this mark. One that somebody
// made from another task's template does not.
func (s Sides) Owned(ownerMark string) bool {
	if s.Actor == nil {
		return false
	}
	// An adoption changes the owner with the template, whatever the records still say.
	mark, _ := s.Actor.Template.Parts()
	if mark != ownerMark && mark != "" && s.Actor.Template.IsFor(s.Key, mark) {
		return false
	}
	if s.Record != nil && s.Record.Task.UID == s.Actor.UID {
		return true
	}
	// A fork is born on its parent's template, and held until it has moved to its own.
	if mark == ownerMark && s.Actor.SourceTag != "" && s.Actor.Holds.Has(hold.Changing) {
		return true
	}
	if s.Template != nil && s.Template.Owner != "" && s.Template.Spec.Name != s.Name {
		return false
	}
	return s.Actor.Template.IsFor(s.Key, ownerMark)
}

// NeedsTemplate reports whether comparing takes more than the name of the actor's template.
func (s Sides) NeedsTemplate() bool {
	if s.Record == nil || s.Record.Task.Template != s.Actor.Template.Name {
		return true
	}
	outcome := s.Record.Task.Outcome
	if s.Desired != nil && (s.Desired.RunRules != s.Record.Task.Series.RunRules || s.swapsBranches()) {
		return true
	}
	return s.Desired != nil && (launchHashOf(s.Actor.Template.Name) != s.Desired.LaunchHash || outcome != nil && !outcome.Ran)
}

// swapsBranches reports whether Git names a branch that it left to the repository, or the reverse.
func (s Sides) swapsBranches() bool {
	return s.Record != nil && s.Record.Task.Branches != "" && s.Record.Task.Branches != s.Desired.Launch.Branches()
}

// Compare finds the differences of one task.
func Compare(ownerMark string, sides Sides) *Task {
	task := &Task{}
	if sides.Actor != nil && !sides.Owned(ownerMark) {
		task.Foreign = true
		sides = Sides{Key: sides.Key, Desired: sides.Desired, Allowed: sides.Allowed, Record: sides.Record, OtherOwner: sides.OtherOwner}
	}
	task.Sides, task.Baseline = sides, sides.Baseline()
	task.Template = nil
	if sides.Template != nil {
		task.RunnerImage, task.Resolved, task.Handover = sides.Template.RunnerImage, sides.Template.Resolved, sides.Template.Handover
	}
	if sides.Desired != nil {
		task.compareLaunch(sides.Template)
	}
	if !task.Baseline.Holds.IsQuarantined() {
		task.Wanted = sides.Allowed
	}
	if task.Policy.Rules.Equal(task.Wanted) {
		task.Policy.Rules = task.Wanted // Tasks then share one copy.
	}
	task.Had = task.policyBeforeNarrowing()
	hadDigest := task.Had.Digest()
	wantedDigest := hadDigest
	if task.Had.Equal(task.Wanted) {
		task.Egress = egress.Compare(nil, nil)
	} else {
		wantedDigest = task.Wanted.Digest()
		task.Egress = egress.Compare(task.Had, task.Wanted)
	}
	task.FromGit = task.movedInGit(wantedDigest)
	task.Drift = task.drift(hadDigest)
	return task
}

// policyBeforeNarrowing tells a narrowing by another process from drift: it took nothing
// that the task is still to have.
func (t *Task) policyBeforeNarrowing() egress.Policy {
	live := t.Policy.Rules
	if t.Actor != nil && t.Narrowed != nil {
		live = *t.Narrowed
	}
	switch {
	case t.Actor == nil || t.Recorded == nil || t.Recorded.Equal(live) || !egress.Narrows(*t.Recorded, live):
		return live
	case egress.Compare(live, egress.Intersect(*t.Recorded, t.Wanted)).Grants():
		return live
	}
	return *t.Recorded
}

// EgressDiffers reports whether the policy changes, even if reach stays the same.
func (t *Task) EgressDiffers() bool { return !t.Had.Equal(t.Wanted) }

// IsNew reports whether the task needs an actor to be made.
func (t *Task) IsNew() bool { return t.Actor == nil || t.Actor.State == substrate.Deleting }

// SwapsDependencies reports whether Git has the task wait for others than it was told to.
// A record that was rebuilt, or has format 1, does not know those.
func (t *Task) SwapsDependencies() bool {
	recorded := t.Baseline.DependsOn
	if t.Desired == nil || t.Actor == nil || recorded == t.Desired.DependsOnHash {
		return false
	}
	if t.Actor.Holds.Has(hold.Waiting) {
		return recorded != ""
	}
	// Those that it waits for until Succeeded make it run again, and give it their outputs.
	isKnown := recorded != "" || t.Record != nil && t.Baseline.Occasion.Number > 0
	return isKnown && slices.ContainsFunc(t.Desired.DependsOn, func(d manifest.Dependency) bool { return d.Until == manifest.UntilSucceeded })
}

// ChangesRunRules reports whether Git has other rules for the task's runs than were applied.
func (t *Task) ChangesRunRules() bool {
	return t.Desired != nil && t.Desired.RunRules != t.Baseline.Series.RunRules
}

// ChangesTimers reports whether Git has other timers for the task than were applied.
func (t *Task) ChangesTimers() bool {
	return t.Desired != nil && t.Baseline.Timers != nil && *t.Baseline.Timers != t.Desired.Timers
}

func (t *Task) compareLaunch(live *substrate.Template) {
	t.Stale = launchHashOf(t.Baseline.Template) != t.Desired.LaunchHash || t.swapsBranches() ||
		t.Actor != nil && t.Actor.Template != substrate.TemplateRef{Atespace: t.Atespace, Name: t.Baseline.Template}
	switch {
	case t.Actor == nil:
		t.Fields = FieldsOf(t.Desired.Launch)
	case t.Stale && live != nil && live.Owner != "":
		t.Fields = specFields(live.Spec, t.Desired.Launch)
	case t.Stale:
		t.Fields = []Field{{Path: "template", Edit: Changed, Before: t.Actor.Template.Name}}
	}
}

func (t *Task) movedInGit(wantedDigest string) bool {
	recorded := t.Baseline
	switch {
	case recorded.Holds.IsQuarantined():
		return false
	case recorded.Intent.Kind == state.Change:
		return true
	case t.Desired == nil:
		return !recorded.Holds.Has(hold.Retired)
	}
	return recorded.Holds.Has(hold.Retired) || recorded.Holds.Has(hold.Suspended) != t.Desired.Suspend || t.SwapsDependencies() ||
		t.ChangesRunRules() || t.ChangesTimers() ||
		launchHashOf(recorded.Template) != t.Desired.LaunchHash || t.swapsBranches() || recorded.EgressDigest != wantedDigest
}

func launchHashOf(templateName string) string {
	_, hash := substrate.TemplateRef{Name: templateName}.Parts()
	return hash
}
