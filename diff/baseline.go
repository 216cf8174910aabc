package diff

import (
	"time"

	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
)

var neverApplied state.Task

// Baseline is what a task was last brought to. With no record, or with one whose apply
// was cut short, Substrate knows best. This is also how an emptied store is rebuilt.
// The result may be the record's own, so it must not be edited.
func (s Sides) Baseline() *state.Task {
	recorded, actor := &neverApplied, s.Actor
	if s.Record != nil {
		recorded = s.Record.Task
	}
	if actor == nil {
		return recorded
	}
	baseline := *recorded
	baseline.UID = actor.UID
	// A store that was restored from a backup is behind, and must not undo a later run.
	isNewerBuild := s.Template != nil && s.Template.Owner != "" && s.Template.Spec.Name == s.Name && baseline.Template != actor.Template.Name
	adopts := s.Record == nil || baseline.Intent.Kind == state.Change || isNewerBuild
	if adopts {
		adopt(&baseline, s)
	}
	if baseline.Outcome == nil {
		baseline.Outcome = state.OutcomeOf(actor.Holds)
	}
	// A quarantine takes no lease, so the actor can have one that the record lacks.
	baseline.Holds = baseline.Holds.Without(hold.Finished).Union(baseline.Outcome.Hold()).Union(actor.Holds.Quarantines())
	if baseline.Quarantine == nil && baseline.Holds.IsQuarantined() {
		baseline.Quarantine = &state.Quarantine{}
	}
	if !adopts && baseline.UID == recorded.UID && baseline.Outcome == recorded.Outcome && baseline.Holds == recorded.Holds && baseline.Quarantine == recorded.Quarantine {
		return recorded
	}
	return new(baseline)
}

func adopt(baseline *state.Task, sides Sides) {
	actor := sides.Actor
	if template := sides.Template; template != nil && template.Owner != "" && baseline.Template != actor.Template.Name {
		if baseline.Run != template.Run {
			baseline.Outcome, baseline.Started = nil, time.Time{}
		}
		adoptRun(baseline, sides)
		baseline.Image, baseline.Pinned = template.Spec.Image, template.Image
	}
	baseline.Template = actor.Template.Name
	baseline.EgressDigest = sides.Policy.Rules.Digest()
	if sides.Narrowed != nil {
		baseline.EgressDigest = sides.Narrowed.Digest()
	}
	baseline.Holds = actor.Holds.Recorded().Union(baseline.Holds.Quarantines())
}

// adoptRun takes the run from the template, and never goes back to a slot or a round that is done.
func adoptRun(baseline *state.Task, sides Sides) {
	actor, template, series := sides.Actor, sides.Template, &baseline.Series
	if baseline.Template == "" {
		series.RunRules = template.Series.RunRules
	}
	series.SlotsUntil = state.Later(series.SlotsUntil, template.Series.SlotsUntil)
	series.RoundsUntil = state.Later(series.RoundsUntil, template.Series.RoundsUntil)
	baseline.Run, baseline.OwnHash, baseline.Occasion = template.Run, template.OwnHash, template.Occasion
	// The start of a run was cut short, and the record that said so is lost.
	neverBooted := !actor.IsUp() && actor.SnapshotOf != template.UID && !actor.Holds.Any()
	if sides.Record == nil && neverBooted && !template.Occasion.IsOfCommit() {
		baseline.Intent = state.Intent{Kind: state.Upkeep, To: state.Up}
	}
}
