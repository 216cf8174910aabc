package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// FromTemplate is an event that makes its move from the actor's template.
type FromTemplate interface {
	Event
	// With gives the event that template, which is nil if it is gone.
	With(*substrate.Template) Event
}

// Rerun starts a task's command again, if Fresh on an empty /workspace.
type Rerun struct {
	Fresh  bool
	Inputs map[string]string
	// Outputs replace those that the last run got from the same dependencies.
	Outputs []launch.Output
	// Leads is as for launch.Occasion.
	Leads time.Time
	// IfFinished has a run that has not finished refuse, with ErrUnfinished.
	IfFinished bool
	Template   *substrate.Template
}

// Kind is as for Event.
func (Rerun) Kind() Kind { return "Rerun" }

// Name is as for Command.
func (e Rerun) Name() string {
	if e.Fresh {
		return "rerun --fresh"
	}
	return "rerun"
}

// With is as for FromTemplate.
func (e Rerun) With(template *substrate.Template) Event {
	e.Template = template
	return e
}

// ErrUnfinished is the refusal of a Rerun that would end a run.
var ErrUnfinished = errors.New("its run has not finished")

var errForeignTemplate = errors.New("its template is not the one that axsync made; apply first")

func rerun(m *Move, e Rerun) error {
	if err := refusalOf(m.Holds.Without(hold.Finished, hold.Scheduled, hold.Changing)); err != nil {
		return err
	}
	if e.IfFinished && m.From != Finished && m.From != Scheduled {
		return ErrUnfinished
	}
	if e.Template != nil && e.Template.Spec.OwnRunner && len(e.Inputs) > 0 {
		return errors.New("it uses its image's runner, which takes no inputs")
	}
	occasion := launch.Occasion{Cause: launch.ByRerun, Leads: e.Leads.UTC()}
	if err := m.beginRun(e.Template, occasion, launch.Handover{Fresh: e.Fresh, Inputs: e.Inputs}); err != nil {
		return err
	}
	outputs := slices.Clone(e.Template.Outputs)
	for i, earlier := range outputs {
		if j := slices.IndexFunc(e.Outputs, func(output launch.Output) bool { return output.Task == earlier.Task }); j >= 0 {
			outputs[i] = e.Outputs[j]
		}
	}
	if err := m.passOutputs(outputs); err != nil {
		return err
	}
	return refusalOf(m.Holds)
}

// beginRun moves the task to a copy of its template that names a new run, and starts that.
// The move is one write, so whoever reads the template later knows that the run has begun.
func (m *Move) beginRun(current *substrate.Template, occasion launch.Occasion, handover launch.Handover) error {
	if current == nil || current.Owner == "" {
		return errForeignTemplate
	}
	m.beginCommand()
	template, record := *current, m.Record
	record.Occasion, handover.Past = m.nextRun(occasion, current.Handover)
	record.Run = launch.Digest(fmt.Append(nil, current.Run, record.Occasion, record.Series, handover.Fresh, handover.Inputs))
	template.Run, template.Occasion, template.Series, template.Handover = record.Run, record.Occasion, record.Series, handover
	m.moveTo(&template)
	m.Holds, m.Course = m.Holds.Without(hold.Finished, hold.Scheduled), Start
	record.Holds, record.Outcome = record.Holds.Without(hold.Finished), nil
	return nil
}

func (m *Move) moveTo(template *substrate.Template) {
	m.Content, m.Template, m.Record.Template = template, substrate.TemplateRef{}, template.Ref().Name
	if template.Ref() != m.task.Actor.Template {
		m.Template = template.Ref()
	}
}

// passOutputs gives them to the run that Content names.
func (m *Move) passOutputs(outputs []launch.Output) error {
	if len(outputs) == 0 || m.Content.Spec.OwnRunner {
		return nil
	}
	err := m.Content.TakeOutputs(outputs)
	m.moveTo(m.Content)
	return err
}

// nextRun numbers a new run, and adds the last one to the past. A run that never began gives its number up.
func (m *Move) nextRun(next launch.Occasion, last launch.Handover) (launch.Occasion, []launch.RunSummary) {
	recorded := m.task.Baseline
	next.Number = recorded.Occasion.Known().Number
	if recorded.Run == "" || !m.task.IsNew() && isUnbegun(m.task.Actor.Holds) {
		return next, last.Past
	}
	next.Number++
	// Such a task has few variables to spare, and no ends to list.
	if desired := m.task.Desired; desired != nil && desired.Launch.OwnRunner {
		return next, nil
	}
	ended := Summarize(recorded.Occasion, last.Inputs, recorded.Outcome, "Replaced")
	if recorded.Outcome == nil {
		ended.Started, ended.Finished = recorded.Started, m.now
	}
	past := append(slices.Clone(last.Past), ended)
	return next, past[max(0, len(past)+1-launch.KeptRuns):]
}

// noteStart records when a run begins, since no runner tells that of one that sleeps or is replaced.
func (m *Move) noteStart() {
	task, record := m.task, m.Record
	if record == nil {
		return
	}
	if record.Run != task.Baseline.Run || task.IsNew() || isUnbegun(task.Actor.Holds) || hasNeverRun(task.Actor) {
		record.Started = time.Time{}
		if m.Runs() {
			record.Started = m.now
		}
	}
}

func isUnbegun(holds hold.Set) bool { return holds.Has(hold.Waiting) || holds.Has(hold.Scheduled) }

// Summarize describes a run. With no outcome, it has the reason that is given.
func Summarize(occasion launch.Occasion, inputs map[string]string, outcome *state.Outcome, reason string) launch.RunSummary {
	const maxMessageBytes = 200
	occasion = occasion.Known()
	summary := launch.RunSummary{
		Number: occasion.Number, Cause: occasion.Cause, Retry: occasion.Retry, Slot: occasion.Slot,
		Inputs: slices.Sorted(maps.Keys(inputs)), Reason: reason,
	}
	if outcome == nil {
		return summary
	}
	summary.Started, summary.Finished, summary.Usage = outcome.Started, outcome.Time, outcome.Usage
	summary.Reason, summary.Message = outcome.Reason(), display.Shorten(cmp.Or(outcome.SpentBudget(), outcome.Message), maxMessageBytes)
	if outcome.Ran {
		summary.ExitCode = &outcome.ExitCode
	}
	return summary
}

// Runs lists a task's runs, oldest first. Template is that of the sighting's actor.
func (s Sighting) Runs(recorded state.Task, template *substrate.Template) []launch.RunSummary {
	if recorded.Run != template.Run {
		recorded = state.Task{}
	}
	if s.Actor.Holds.Has(hold.Scheduled) {
		return template.Past
	}
	current := Summarize(template.Occasion, template.Inputs, s.outcomeWith(recorded), s.Status(recorded).Ready().Reason)
	if s.Runner != nil && current.Finished.IsZero() {
		current.Started, current.Usage = s.Runner.StartedAt.Truncate(time.Second), s.Runner.Usage
	}
	if s.Runner == nil && current.Finished.IsZero() {
		current.Started = recorded.Started
	}
	return append(slices.Clone(template.Past), current)
}
