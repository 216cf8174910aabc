package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

// Build asks the lifecycle table what each task needs.
func Build(input Input) *Plan {
	input.Now = input.Now.UTC().Truncate(time.Second)
	b := builder{Input: input, plan: &Plan{
		FormatVersion: FormatVersion, Fleet: input.Fleet, Env: input.Env, Commit: input.Commit, Narrowed: input.Narrowed,
		Changes: []*Change{}, Violations: []Violation{}, Unstarted: map[manifest.Key]string{}, Timers: map[manifest.Key]manifest.Timers{},
		Alarms: map[manifest.Key]lifecycle.Alarm{}, Rounds: map[manifest.Key]lifecycle.Round{},
		Settings: input.Settings, IsRollback: input.IsRollback,
	}}
	b.plan.Allowed = b.plan
	b.unseen = map[manifest.Key]*diff.Shared{}
	for _, shared := range input.Shared {
		if shared.Unseen != nil {
			b.unseen[manifest.Key{Kind: shared.Kind, Atespace: shared.Atespace}] = shared
		}
	}
	var steps []*Step
	anyRecord := slices.ContainsFunc(input.Shared, func(shared *diff.Shared) bool { return shared.Record != nil })
	for _, task := range input.Tasks {
		anyRecord = anyRecord || task.Record != nil
		if step := b.task(task); step != nil {
			steps = append(steps, step)
		}
	}
	for _, shared := range input.Shared {
		if step := b.shared(shared, !anyRecord && b.plan.Rebuilt > 0); step != nil {
			steps = append(steps, step)
		}
	}
	slices.SortFunc(steps, func(a, b *Step) int { return a.Compare(b.Key) })
	slices.SortFunc(b.plan.Problems, func(a, b Problem) int { return a.Compare(b.Key) })
	for _, step := range steps {
		b.plan.add(step)
	}
	b.guardRemovals()
	b.plan.noteFallbacks()
	b.explain()
	b.explainRuns()
	b.findUnused()
	return b.plan
}

type builder struct {
	Input
	plan *Plan
	// quarantined counts those tasks, and halt is why a rollout stopped.
	quarantined int
	halt        string
	// unseen has one such object of each kind and atespace, under a key with no name.
	unseen map[manifest.Key]*diff.Shared
}

// explain adds what a reader should know beside the changes.
func (b *builder) explain() {
	const maxOrders = 10
	p := b.plan
	orders := b.Orders.Lines()
	for _, order := range orders[:min(len(orders), maxOrders)] {
		p.Notes = append(p.Notes, order+".")
	}
	if more := len(orders) - maxOrders; more > 0 {
		p.Notes = append(p.Notes, "And "+display.Count(more, "more order")+"; `axsync orders` lists them all.")
	}
	if b.EgressCaveat != "" && slices.ContainsFunc(p.Changes, func(change *Change) bool {
		return change.Running && (change.Egress.Grants() || change.Egress.Revokes())
	}) {
		p.Notes = append(p.Notes, b.EgressCaveat)
	}
	if p.RollsInWaves() {
		p.Notes = append(p.Notes, fmt.Sprintf("Restarts roll in waves, starting with %d. If the new spec fails, those that were moved go back.", b.Settings.Rollout.First))
	}
	if b.quarantined > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("In quarantine: %d. Changes from Git are deferred until `axsync release`.", b.quarantined))
	}
	if b.halt != "" {
		p.Violations = append(p.Violations, Violation{Rule: HaltRule, Severity: Deny, Message: b.halt})
		p.Notes = append(p.Notes, "A halted rollout is tried again when those tasks change, or with `axsync apply --retry`.")
	}
}

// shared plans a Workspace, a Gateway or a Model. While an emptied store is rebuilt, a
// missing record does not mean that the object is new.
func (b *builder) shared(shared *diff.Shared, rebuilding bool) *Step {
	if b.Deferred[shared.Key] || !shared.Differs && (shared.Record == nil || shared.Record.File == shared.File) {
		return nil
	}
	if shared.Unseen != nil {
		b.refuseRemoval(shared.Key, shared.Record, shared.Unseen)
		return nil
	}
	if shared.Kind == manifest.KindGateway && b.checkUnseen(manifest.KindSettings, shared.Atespace) != nil {
		return nil
	}
	step := &Step{Key: shared.Key}
	action := Delete
	if shared.Desired != nil {
		step.Record = newRecord(shared.Key, shared.Record, b.Now)
		step.Record.File, step.Record.Commit = shared.File, b.Commit
		step.Record.Shared, step.Target = shared.Desired, shared.Desired.Digest
		action = Update
		if shared.Record == nil {
			action = Create
		}
	}
	b.noteChecked(step, shared.Record, true)
	if shared.Differs && !rebuilding && shared.Kind != manifest.KindSettings {
		step.Change = &Change{
			Key: shared.Key, Action: action, Cause: Git, Position: shared.Position,
			Egress: Egress{Change: shared.Egress, Origins: shared.Origins}, Fields: shared.Fields,
		}
		if shared.Desired == nil {
			step.Change.File = shared.Record.File
		}
	}
	return step
}

// note keeps what the plan's users need to know of a task beside its change. Move is nil
// when the task stays as it is.
func (b *builder) note(task *diff.Task, move *lifecycle.Move) {
	p, desired, actor := b.plan, task.Desired, task.Actor
	state, starts := lifecycle.StateOf(task), false
	if move != nil {
		state, starts = move.To, len(move.Ops) > 0 && move.Runs()
	}
	if state == lifecycle.Quarantined {
		b.quarantined++
		p.Unchecked = append(p.Unchecked, task.Key)
		return
	}
	if desired == nil {
		return
	}
	b.noteRuns(task, move)
	if task.ChangesTimers() && (move == nil || move.Record != nil && *move.Record.Timers != desired.Timers) {
		p.Timers[task.Key] = *task.Baseline.Timers
	}
	if move != nil && len(move.Ops) == 0 {
		p.Unchanged++
	}
	switch outcome, occasion := task.Baseline.Outcome, task.Baseline.Occasion; {
	case state == lifecycle.Waiting && (!b.Deferred[task.Key] || !occasion.IsOfCommit()):
		p.Waiting = append(p.Waiting, task.Key)
	case state == lifecycle.Finished && outcome != nil && !outcome.Ran && occasion.IsOfCommit():
		p.Unstarted[task.Key] = outcome.Message
	case !starts && (state == lifecycle.Running || state == lifecycle.Asleep && desired.IdleSuspend > 0):
		p.Active = append(p.Active, Active{task.Key, lifecycle.SavedUntil(*task.Baseline, actor)})
	}
}
