package plan

import (
	"cmp"
	"maps"
	"reflect"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// task returns nil for one that needs nothing, not even a new record.
func (b *builder) task(task *diff.Task) *Step {
	if task.Record == nil && task.Actor != nil {
		b.plan.Rebuilt++
	}
	event, fields := b.eventFor(task)
	// Only a command can be refused.
	move, _ := lifecycle.Next(task, event, b.Now)
	if b.Runner.Err != nil && move != nil && move.Content != nil && move.Content.RunnerImage == "" {
		event, fields = b.problem(task, b.Runner.Err), nil
		move, _ = lifecycle.Next(task, event, b.Now)
	}
	b.note(task, move)
	if move == nil {
		b.plan.keepPolicy(b.Policies, task.Baseline.EgressDigest, task.Had)
		return nil
	}
	if move.Record != nil {
		b.plan.keepPolicy(b.Policies, move.Record.EgressDigest, move.Egress)
		move.Record.Gateway = b.gatewayOf(task, move)
	}
	if len(move.Ops) == 0 && isRecorded(task, move.Record) {
		return nil
	}
	step := newStep(task, move, b.Commit, b.Now)
	step.Removal = event.Kind() == (lifecycle.Removed{}).Kind() && isLeaving(task, move)
	b.noteChecked(step, task.Record, event.Kind() != (lifecycle.Deferred{}).Kind() && move.To != lifecycle.Quarantined)
	if step.Change != nil {
		b.describe(step, task, event, fields)
	}
	return step
}

// eventFor says what Git, the rules and the standing orders mean for a task. Fields are the
// differences that only pinning shows.
func (b *builder) eventFor(task *diff.Task) (event lifecycle.Event, fields []diff.Field) {
	order := b.quarantineOf(task)
	switch {
	case order != nil && !task.IsNew() && !task.Baseline.Holds.Has(hold.GatewayQuarantined):
		return lifecycle.Quarantine{Hold: hold.GatewayQuarantined, Why: order.Reason}, nil
	case b.Deferred[task.Key] || task.Baseline.Holds.IsQuarantined() && !task.Foreign:
		return b.deferred(), nil
	case task.Desired == nil && b.lacksProof(task):
		b.refuseRemoval(task.Key, task.Record, b.doubtAbout(task))
		b.plan.Unchecked = append(b.plan.Unchecked, task.Key)
		return b.deferred(), nil
	case task.Desired == nil:
		return lifecycle.Removed{Keep: b.Settings.PruneKeep}, nil
	}
	desired, fields, err := b.pin(task)
	err = cmp.Or(err, b.checkUnnamed(task))
	if err != nil {
		return b.problem(task, err), nil
	}
	desired.Quarantine, desired.CutConnections = order, b.Settings.CutOpenConnections
	return desired, fields
}

func (b *builder) deferred() lifecycle.Event {
	return lifecycle.Deferred{Frozen: b.Frozen, CutConnections: b.Settings.CutOpenConnections}
}

// problem notes why a task cannot be brought to what Git wants, and gives the event in its place.
func (b *builder) problem(task *diff.Task, err error) lifecycle.Event {
	b.plan.Problems = append(b.plan.Problems, Problem{Key: task.Key, Message: err.Error(), Position: task.Desired.Position})
	b.plan.Unchecked = append(b.plan.Unchecked, task.Key)
	return b.deferred()
}

func (b *builder) quarantineOf(task *diff.Task) *state.GatewayQuarantine {
	if task.Desired == nil {
		return b.Orders.QuarantineOf(task.Atespace, task.Baseline.Gateway)
	}
	return b.Orders.QuarantineOf(task.Atespace, task.Baseline.Gateway, task.Desired.Gateway)
}

// gatewayOf is the Gateway to record, by which a quarantine and its release find the task.
func (b *builder) gatewayOf(task *diff.Task, move *lifecycle.Move) string {
	if order := b.quarantineOf(task); order != nil && move.To == lifecycle.Quarantined {
		return order.Gateway.Name
	}
	if task.Desired != nil {
		return cmp.Or(move.Record.Gateway, task.Desired.Gateway)
	}
	return move.Record.Gateway
}

func isLeaving(task *diff.Task, move *lifecycle.Move) bool {
	return !task.IsNew() && move.From != lifecycle.Quarantined && !task.Baseline.Holds.Has(hold.Retired)
}

func isRecorded(task *diff.Task, next *state.Task) bool {
	record, desired := task.Record, task.Desired
	if record == nil || next == nil {
		return record == nil && next == nil
	}
	isFiledAlike := desired == nil || record.File == desired.File && maps.Equal(record.Labels, desired.Labels)
	return isFiledAlike && reflect.DeepEqual(record.Task, next)
}

func newRecord(key manifest.Key, previous *state.Record, now time.Time) *state.Record {
	if previous == nil {
		return &state.Record{Key: key, Created: now}
	}
	return &state.Record{Key: key, File: previous.File, Labels: previous.Labels, Commit: previous.Commit, Checked: previous.Checked, Created: previous.Created}
}

// newStep puts a move into records. Its change, if it has one, is yet to be described.
func newStep(task *diff.Task, move *lifecycle.Move, commit string, now time.Time) *Step {
	if task.Actor != nil {
		now = task.Actor.Created
	}
	blank := newRecord(task.Key, task.Record, now)
	blank.Commit = cmp.Or(commit, blank.Commit)
	if desired := task.Desired; desired != nil {
		blank.File, blank.Labels = desired.File, desired.Labels
	}
	recordOf := func(content *state.Task) *state.Record {
		if content == nil {
			return nil
		}
		record := *blank
		record.Task = content
		return &record
	}
	step := &Step{Key: task.Key, Record: recordOf(move.Record), Target: move.Target}
	if len(move.Ops) == 0 {
		return step
	}
	step.Move, step.Actor, step.Policy, step.Intent = move, task.Actor, task.Policy, recordOf(move.Intent)
	step.Change = &Change{
		Key: task.Key, Action: Update, Running: task.Actor != nil && task.Actor.IsUp(),
		Egress: Egress{Change: move.Reach, Gateway: task.Baseline.Gateway},
	}
	return step
}

// noteChecked says after which commit a step's change was written. IsWhole says that none of it is left for later.
func (b *builder) noteChecked(step *Step, previous *state.Record, isWhole bool) {
	if previous != nil {
		step.Since = previous.Checked
	}
	if isWhole && step.Record != nil && !b.IsRollback {
		step.Record.Checked = b.Commit
	}
}
