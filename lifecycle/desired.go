package lifecycle

import (
	"cmp"
	"fmt"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// create makes an actor for a task that Git has.
func create(m *Move, e Desired) error {
	m.want(e)
	m.Record.UID, m.Record.Saved, m.Record.Crash = "", time.Time{}, nil
	m.Content, m.Source = m.template(e, e.RunnerImage), e.Source
	m.Template = m.Content.Ref()
	m.Record.Template = m.Template.Name
	if order := e.Quarantine; order != nil {
		m.enterQuarantine(hold.GatewayQuarantined, order.Reason, &state.Quarantine{})
	}
	if !m.Holds.Any() {
		m.run()
	}
	return nil
}

// follow brings a task that exists to what Git wants.
func follow(m *Move, e Desired) error {
	task := m.task
	m.want(e)
	// Between runs a move costs nothing, and lets new rules outlive the state store.
	storesRules := task.ChangesRunRules() && (m.From == Finished || m.From == Scheduled)
	if task.Stale || e.Repinned || m.isNewRun(e) || task.TemplateGone || storesRules {
		m.Content = m.template(e, cmp.Or(task.RunnerImage, e.RunnerImage))
		ref := m.Content.Ref()
		m.Record.Template = ref.Name
		if ref != task.Actor.Template {
			m.Template = ref
		}
	}
	// A task that a person suspended stays so, unless this is a new run of one that had ended.
	staysAsleep := m.From == Asleep && (task.Baseline.Outcome == nil || !m.isNewRun(e))
	if !m.Holds.Any() && !staysAsleep {
		m.run()
	}
	m.cutIfDue(e.CutConnections)
	m.resumeRollout()
	m.confirms = task.SwapsDependencies() || task.ChangesRunRules() || task.ChangesTimers()
	m.FromGit = m.FromGit || e.Repinned || m.Holds.Has(hold.Waiting) != task.Actor.Holds.Has(hold.Waiting)
	return nil
}

// want fills in all that a manifest decides, apart from the template.
func (m *Move) want(e Desired) {
	task, desired, record := m.task, m.task.Desired, m.Record
	if m.isNewRun(e) {
		record.Run, record.Outcome = launch.Digest([]byte(task.Baseline.Run+desired.LaunchHash)), nil
		record.Occasion, _ = m.nextRun(launch.Occasion{Cause: launch.ByApply}, task.Handover)
	}
	m.wantSeries()
	record.OwnHash, record.Image, record.Pinned = desired.OwnHash, desired.Launch.Image, e.Image
	record.Branches, record.Timers = desired.Launch.Branches(), new(desired.Timers)
	record.Gateway, record.DependsOn, record.Halt = desired.Gateway, desired.DependsOnHash, nil
	if task.FromGit {
		record.EgressDigest = task.Wanted.Digest()
	}
	m.Egress, m.Holds, m.FromGit = task.Wanted, m.wantedHolds(), task.FromGit
	record.Holds = m.Holds.Recorded()
	m.finishIntent()

	target := fmt.Appendln(nil, desired.LaunchHash, e.Image, record.EgressDigest, desired.Suspend, e.Resolved)
	if task.SwapsDependencies() {
		target = append(target, desired.DependsOnHash...)
	}
	if task.ChangesRunRules() {
		target = fmt.Append(target, desired.RunRules)
	}
	if task.ChangesTimers() {
		target = fmt.Append(target, desired.Timers)
	}
	m.Target = launch.Digest(target)
}

func (m *Move) wantedHolds() hold.Set {
	task, live := m.task, m.Holds
	// Git has no say in a hold that someone else lifts.
	holds := live.Where(func(row hold.Row) bool {
		return row.SetBy != hold.Git && row.SetBy != hold.Run && row.SetBy != hold.Apply
	})
	holds = holds.Union(m.Record.Outcome.Hold())
	if task.Desired.Suspend {
		holds = holds.With(hold.Suspended, cmp.Or(live.Since(hold.Suspended), m.now))
	}
	// Dependencies gate the start of a run, and never stop one that has begun.
	begins := task.IsNew() || isUnbegun(live) || task.Baseline.Outcome != nil
	if task.Desired.Schedule != "" && m.Record.Outcome == nil && m.Record.Occasion.IsOfCommit() && (task.IsNew() || isUnbegun(live)) {
		return holds.With(hold.Scheduled, cmp.Or(live.Since(hold.Scheduled), m.now))
	}
	if len(task.Desired.DependsOn) > 0 && begins && m.Record.Outcome == nil {
		holds = holds.With(hold.Waiting, cmp.Or(live.Since(hold.Waiting), m.now))
	}
	return holds
}

// isNewRun reports whether an exit code of the last run stops counting. A command that ran
// runs again only for a change to its own Task. One that never started gets another chance
// with any change, since the cause may have been its Workspace or its Gateway.
func (m *Move) isNewRun(e Desired) bool {
	task := m.task
	// A task with a schedule takes a new spec at its next slot.
	if task.Desired.Schedule != "" && task.Baseline.Outcome != nil {
		return false
	}
	if outcome := task.Baseline.Outcome; outcome != nil && !outcome.Ran {
		return task.Stale || e.Repinned || task.FromGit && task.EgressDiffers()
	}
	if task.Baseline.Run == "" {
		return task.IsNew()
	}
	return task.Stale && task.Baseline.OwnHash != task.Desired.OwnHash
}

func (m *Move) template(e Desired, runnerImage string) *substrate.Template {
	desired, record, handover := m.task.Desired, m.Record, m.task.Handover
	if m.isNewRun(e) {
		handover.Fresh, handover.Inputs = false, nil
		_, handover.Past = m.nextRun(record.Occasion, m.task.Handover)
	}
	if isUnbegun(m.Holds) {
		handover.Outputs = nil
	}
	return &substrate.Template{
		Owner: e.Owner, LaunchHash: desired.LaunchHash, Image: e.Image, RunnerImage: runnerImage,
		Assignment: launch.Assignment{
			Run: record.Run, OwnHash: record.OwnHash, Spec: desired.Launch, Resolved: e.Resolved,
			Occasion: record.Occasion, Series: record.Series, Handover: handover,
		},
	}
}
