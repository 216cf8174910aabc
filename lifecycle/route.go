package lifecycle

import (
	"github.com/axsync/axsync/egress"
)

// Op is one operation on a task in Substrate. Each can be repeated.
type Op string

// The operations, in the order in which a move has them.
const (
	// OpNarrow takes reach away. An apply does it for every task before any other operation.
	OpNarrow Op = "narrow"
	OpDelete Op = "delete"
	OpCreate Op = "create"
	// OpRepairTemplate stores the actor's own template again, without which it cannot be suspended.
	OpRepairTemplate Op = "repairTemplate"
	// OpRelease swaps a quarantine for a passing hold, so that the policy is back before the task is.
	OpRelease Op = "release"
	// OpStoreTemplate comes before a stop: a template that is refused must not cost the running process.
	OpStoreTemplate Op = "storeTemplate"
	// OpRead wakes a finished task, and calls the goal's Read.
	OpRead Op = "read"
	// OpReadCopy calls it while a copy of the task's files is served.
	OpReadCopy Op = "readCopy"
	// OpStop holds a task, so that no request wakes it again, and suspends it.
	OpStop    Op = "stop"
	OpTag     Op = "tag"
	OpRecover Op = "recover"
	OpMove    Op = "move"
	// OpGrant writes the whole policy. It follows a move, so old code never holds a new grant.
	OpGrant    Op = "grant"
	OpSetHolds Op = "setHolds"
	OpResume   Op = "resume"
	// OpConfirm writes nothing to Substrate. It makes a move count as work.
	OpConfirm Op = "confirm"
)

// route lists the operations between a task and its goal.
func (m *Move) route() (ops []Op) {
	add := func(op Op, isNeeded bool) {
		if isNeeded {
			ops = append(ops, op)
		}
	}
	task, actor := m.task, m.task.Actor
	if m.Reader != nil {
		return []Op{OpReadCopy}
	}
	narrows := !task.IsNew() && m.Reach.Revokes()
	add(OpNarrow, narrows)
	switch {
	case m.Course == Delete:
		add(OpRelease, m.Lifts.Any())
		add(OpDelete, true)
	case task.IsNew() && m.Template.Name != "":
		add(OpDelete, actor != nil)
		ops = append(ops, OpCreate, OpGrant)
		add(OpSetHolds, m.Source.Name != "")
		add(OpResume, m.Runs())
	case !task.IsNew():
		moves, live := m.Template.Name != "", task.Policy.Rules
		stops := moves || m.stops()
		releases := m.Lifts.Any()
		add(OpRepairTemplate, task.TemplateGone && m.Content != nil)
		add(OpRelease, releases)
		add(OpStoreTemplate, moves && m.Content != nil)
		add(OpRead, m.Read != nil)
		add(OpStop, stops)
		add(OpTag, m.NewTag != "")
		add(OpRecover, actor.IsBroken() && (moves || m.Runs()))
		add(OpMove, moves)
		add(OpGrant, !live.Equal(m.Egress) && (!narrows || moves && egress.Compare(live, m.Egress).Grants()))
		add(OpSetHolds, stops || releases || actor.Holds != m.Holds)
		add(OpResume, m.Runs() && (stops || m.Course == Start))
	}
	add(OpConfirm, len(ops) == 0 && (m.confirms || m.Unproven))
	return ops
}

func (m *Move) stops() bool {
	if m.Course == Stop || m.Course == Cycle || m.Course == Cut || m.Read != nil {
		return true
	}
	// A narrowing does nothing else.
	if m.Limit != nil {
		return false
	}
	actor := m.task.Actor
	return m.Holds.Any() && (actor.HasWorker() || actor.Holds != m.Holds)
}
