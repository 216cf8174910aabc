package lifecycle

import (
	"cmp"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

const (
	defaultRetryDelay = 10 * time.Second
	maxRetryDelay     = time.Hour
)

// Slot says that a time of the task's schedule may have come. Like Retry and DependencyRan it
// is only a hint: the rule goes by what was applied, so a stale or repeated event starts nothing.
type Slot struct{ Template *substrate.Template }

// Retry says that a failed run may have waited for long enough.
type Retry struct{ Template *substrate.Template }

// DependencyRan says that a dependency, of those with the hash DependsOn, leads a round.
type DependencyRan struct {
	DependsOn string
	Round
	Template *substrate.Template
}

// Round is one wave of runs through a task's dependents.
type Round struct {
	// At orders rounds, and Slot is as for launch.Occasion.
	At, Slot time.Time
}

// Kind is as for Event.
func (Slot) Kind() Kind { return "Slot" }

// With is as for FromTemplate.
func (Slot) With(template *substrate.Template) Event { return Slot{template} }

// Kind is as for Event.
func (Retry) Kind() Kind { return "Retry" }

// With is as for FromTemplate.
func (Retry) With(template *substrate.Template) Event { return Retry{template} }

// Kind is as for Event.
func (DependencyRan) Kind() Kind { return "DependencyRan" }

// With is as for FromTemplate.
func (e DependencyRan) With(template *substrate.Template) Event {
	e.Template = template
	return e
}

// Alarm is when a task is next to get an event. It is the zero value for never.
type Alarm struct {
	At    time.Time
	Event Event
}

// AlarmOf gives the next slot or retry of a task with these holds. Of two that are due, the slot wins.
func AlarmOf(recorded *state.Task, holds hold.Set, now time.Time) (alarm Alarm) {
	if schedule, after := owedSlots(recorded, holds); schedule != nil {
		alarm = Alarm{schedule.Next(after), Slot{}}
	}
	retry := RetryTime(recorded, holds)
	if !retry.IsZero() && (alarm.At.IsZero() || alarm.At.After(retry) && alarm.At.After(now)) {
		return Alarm{retry, Retry{}}
	}
	return alarm
}

// mayRunAgain reports whether a run may begin with nobody asking for it.
func mayRunAgain(recorded *state.Task, holds hold.Set) bool {
	isHeld := holds.Union(recorded.Holds).Without(hold.Finished, hold.Scheduled, hold.Waiting, hold.Changing).Any()
	isBusy := !holds.Has(hold.Finished) && !isUnbegun(holds)
	return !isHeld && recorded.Intent.Kind != state.Change && (!isBusy || recorded.Series.Overlap == launch.Replace)
}

// owedSlots returns the time after which slots count. The schedule is nil while none can run.
func owedSlots(recorded *state.Task, holds hold.Set) (_ *manifest.Schedule, after time.Time) {
	if recorded.Series.Schedule == "" || !mayRunAgain(recorded, holds) || holds.Has(hold.Waiting) {
		return nil, after
	}
	after = recorded.Series.SlotsUntil
	// The end of the last run is on the actor, so skipping a slot takes no write.
	if cmp.Or(recorded.Series.Overlap, launch.Skip) == launch.Skip {
		after = state.Later(after, holds.Since(hold.Finished))
	}
	return manifest.ScheduleOf(recorded.Series.RunRules), after
}

// RetryTime is zero unless the task's run has failed and is to be tried again.
func RetryTime(recorded *state.Task, holds hold.Set) time.Time {
	outcome, retried := recorded.Outcome, recorded.Occasion.Retry
	if outcome == nil || outcome.Succeeded() || retried >= recorded.Series.Retries || !holds.Has(hold.Finished) || !mayRunAgain(recorded, holds) {
		return time.Time{}
	}
	first := cmp.Or(recorded.Series.RetryDelay, defaultRetryDelay)
	delay := first
	for range retried {
		delay = max(first, min(2*delay, maxRetryDelay))
	}
	return outcome.Time.Add(delay)
}

// RoundOf gives the round that a task leads its dependents into, or the zero value.
func RoundOf(recorded *state.Task) Round {
	occasion, outcome := recorded.Occasion, recorded.Outcome
	if occasion.Leads.IsZero() || outcome == nil || !outcome.Succeeded() {
		return Round{occasion.Follows, occasion.Slot}
	}
	// An end has whole seconds, and two runs may share one.
	return Round{state.Later(outcome.Time, occasion.Leads), occasion.Slot}
}

func runSlot(m *Move, e Slot) error {
	schedule, after := owedSlots(m.Record, m.Holds)
	if schedule == nil {
		return errNothingToDo
	}
	slot := schedule.Latest(after, m.now)
	if slot.IsZero() {
		return errNothingToDo
	}
	m.Record.Series.SlotsUntil = slot
	return m.beginUnasked(e.Template, launch.Occasion{Cause: launch.BySchedule, Slot: slot, Leads: slot})
}

func followRound(m *Move, e DependencyRan) error {
	record := m.Record
	if record.DependsOn != e.DependsOn || !e.At.After(record.Series.RoundsUntil) || !mayRunAgain(record, m.Holds) {
		return errNothingToDo
	}
	record.Series.RoundsUntil = e.At
	return m.beginUnasked(e.Template, launch.Occasion{Cause: launch.ByDependency, Slot: e.Slot, Follows: e.At})
}

// beginUnasked begins a run that, like the first, waits for the task's dependencies.
func (m *Move) beginUnasked(current *substrate.Template, occasion launch.Occasion) error {
	handover := launch.Handover{Fresh: occasion.IsScheduled() && m.Record.Series.FreshWorkspace}
	if err := m.beginRun(current, occasion, handover); err != nil {
		return err
	}
	if m.Record.DependsOn != "" {
		m.Holds = m.Holds.With(hold.Waiting, m.now)
	}
	if m.Holds.Any() {
		m.Course = Leave
	}
	return nil
}

// retry repeats a run with all that it was given.
func retry(m *Move, e Retry) error {
	due := RetryTime(m.Record, m.Holds)
	if due.IsZero() || due.Truncate(time.Second).After(m.now) {
		return errNothingToDo
	}
	if e.Template == nil {
		return errForeignTemplate
	}
	occasion, handover := m.Record.Occasion, e.Template.Handover
	occasion.Cause, occasion.Retry = launch.ByRetry, occasion.Retry+1
	handover.Fresh = handover.Fresh && occasion.IsScheduled()
	if err := m.beginRun(e.Template, occasion, handover); err != nil {
		return err
	}
	return refusalOf(m.Holds)
}

// wantSeries records Git's rules. A task owes no run for the time before it had them.
func (m *Move) wantSeries() {
	task, series := m.task, &m.Record.Series
	wanted, holds := task.Desired.RunRules, task.Baseline.Holds
	if holds.Has(hold.Retired) || holds.Has(hold.Suspended) && !task.Desired.Suspend {
		m.forgiveRuns()
	}
	if wanted.Schedule != series.Schedule || wanted.TimeZone != series.TimeZone || series.Overlap == "" && wanted.Overlap != "" {
		series.SlotsUntil = state.Later(series.SlotsUntil, m.now)
	}
	if task.SwapsDependencies() {
		series.RoundsUntil = state.Later(series.RoundsUntil, m.now)
	}
	series.RunRules = wanted
}

// forgiveRuns drops the runs that came due while the task was stopped on purpose.
func (m *Move) forgiveRuns() {
	series := &m.Record.Series
	if series.Schedule != "" {
		series.SlotsUntil = state.Later(series.SlotsUntil, m.now)
	}
	if m.Record.DependsOn != "" {
		series.RoundsUntil = state.Later(series.RoundsUntil, m.now)
	}
}
