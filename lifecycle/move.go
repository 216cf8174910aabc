package lifecycle

import (
	"cmp"
	"slices"
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Move takes a task from one state to the next.
type Move struct {
	From, To State
	Goal
	// Ops get the task to its goal, in this order. With none, only its record may change.
	Ops []Op
	// Reach leads from the policy that the task had to the goal's.
	Reach egress.Change

	// Intent is recorded before the first operation, and Record after the last. Record is
	// nil for a task that is forgotten.
	Intent, Record *state.Task
	// FromGit says that Git asks for the move, so that rules have a say in it.
	FromGit bool
	// Target identifies what Git wants of the task. Approvals and halts are bound to it.
	Target string

	// task is nil once the move is complete, so that a plan does not keep every difference.
	task *diff.Task
	now  time.Time
}

// Goal is how a move leaves a task.
type Goal struct {
	Egress egress.Policy
	// Limit is set when the move only narrows. Egress is then its answer for the policy that was read.
	Limit func(egress.Policy) egress.Policy
	Holds hold.Set
	// Lifts has the quarantines that the move ends. Any other stops it.
	Lifts  hold.Set
	Course Course
	// Template is set for a new actor and for one that moves. Content is that template,
	// unless it is known to exist; it also replaces the actor's own if that is gone.
	Template substrate.TemplateRef
	Content  *substrate.Template
	// Source is the tag from which a new actor starts, and NewTag is one to take.
	Source substrate.Tag
	NewTag string
	// Fallback is set for a task in a rollout. Unproven says that an earlier apply moved it or
	// took it down, and never saw it become Ready.
	Fallback *state.Fallback
	Unproven bool
	// Read is called while a finished task is awake or, with a Reader, while a copy runs on that template.
	Read   func() error
	Reader *substrate.Template

	// confirms says that the move has to be judged or finished even if Substrate needs no write.
	confirms bool
	// keepsCut says that connections are to be cut, should the restart that cuts them not happen.
	keepsCut bool
}

// Course is what becomes of a task's process.
type Course int

// The courses.
const (
	// Leave starts nothing, and stops a task only for a hold or a move.
	Leave Course = iota
	Stop
	// Continue keeps a running task running, through a move too.
	Continue
	Start
	// Cycle suspends and resumes. Cut does so once a revocation holds, which closes the
	// connections that were open.
	Cycle
	Cut
	Delete
)

// Runs reports whether the task runs afterwards.
func (g *Goal) Runs() bool {
	return g.Course == Continue || g.Course == Start || g.Course == Cycle || g.Course == Cut
}

// newMove gives a move that leaves the task as it is.
func newMove(task *diff.Task, now time.Time) *Move {
	// Holds keep whole seconds, and records must agree with them.
	m := &Move{From: StateOf(task), Record: new(*task.Baseline), task: task, now: now.UTC().Truncate(time.Second)}
	if !task.IsNew() {
		m.Egress, m.Holds = task.Policy.Rules, task.Actor.Holds
	}
	return m
}

// run has the task run afterwards. A resume that was cut short is made again.
func (m *Move) run() {
	actor := m.task.Actor
	switch {
	case m.task.IsNew() || !actor.IsUp():
		m.Course = Start
	case actor.State == substrate.Resuming && m.task.Baseline.Intent.To == state.Up:
		m.Course = Start
	default:
		m.Course = Continue
	}
}

// cutIfDue cycles a task that goes on running with connections that it may no longer have.
func (m *Move) cutIfDue(cutsConnections bool) {
	isUp := !m.task.IsNew() && m.task.Actor.IsUp()
	isDue := isUp && (m.task.Baseline.Intent.Cut || cutsConnections && m.task.Egress.Revokes())
	if m.Template.Name != "" {
		m.keepsCut = isDue
	} else if isDue && m.Runs() {
		m.Course = Cut
	}
}

// finishIntent is for a move after which nothing of an earlier apply is left to do.
func (m *Move) finishIntent() { m.Record.Intent, m.Record.Error = state.Intent{}, "" }

// complete derives the rest of a move from its goal.
func (m *Move) complete() {
	task := m.task
	m.Reach = task.Egress
	if !m.Egress.Equal(task.Wanted) {
		m.Reach = egress.Compare(task.Had, m.Egress)
	}
	m.Ops, m.To = m.route(), m.arrival()
	m.noteStart()
	if len(m.Ops) > 0 {
		m.Intent = new(*task.Baseline)
		m.Intent.Intent = m.intent()
		if task.Desired != nil {
			m.Intent.Gateway = cmp.Or(m.Intent.Gateway, task.Desired.Gateway)
		}
	}
}

func (m *Move) arrival() State {
	switch {
	case m.Course == Delete || m.Record == nil:
		return Absent
	case m.Reader != nil:
		return m.From
	case m.Record.Holds.IsQuarantined():
		return Quarantined
	case m.Runs():
		return Running
	case m.Holds.Any():
		return stateHeldBy(m.Holds)
	case m.task.Actor == nil:
		return Absent
	case m.Course == Stop && m.From != Crashed || m.From == Quarantined || m.task.Actor.Holds.Any():
		return Asleep
	}
	return m.From
}

// intent adds this move to whatever an earlier one has left undone.
func (m *Move) intent() state.Intent {
	intent := m.task.Baseline.Intent
	if m.Reader != nil {
		intent.Kind = cmp.Or(intent.Kind, state.Upkeep)
		return intent
	}
	if m.FromGit {
		intent.Kind = state.Change
	}
	intent.Kind, intent.Target = cmp.Or(intent.Kind, state.Upkeep), cmp.Or(m.Target, intent.Target)
	if !m.task.IsNew() && m.task.Actor.IsUp() {
		intent.From = state.Up
	}
	intent.To = state.Down
	if m.Runs() || m.Record != nil && m.Record.Intent.To == state.Up {
		intent.To = state.Up
	}
	intent.Cut = m.Course == Cut || m.keepsCut || m.Record != nil && m.Record.Intent.Cut
	return intent
}

// Has reports whether the move has an operation.
func (m *Move) Has(op Op) bool {
	return slices.Contains(m.Ops, op)
}
