// Package plan turns differences into actions. It does no I/O, and nobody edits a Plan.
package plan

import (
	"time"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

// FormatVersion is the version of a Plan's JSON. Readers skip keys that they do not know.
const FormatVersion = 1

// Action is what happens to an object.
type Action string

// The actions, in the order in which a plan lists them.
const (
	Create Action = "create"
	// Update changes an object and starts no process anew.
	Update  Action = "update"
	Restart Action = "restart"
	Restore Action = "restore"
	Retire  Action = "retire"
	Delete  Action = "delete"
)

// Actions lists every action.
var Actions = []Action{Create, Update, Restart, Restore, Retire, Delete}

// Cause says which side moved.
type Cause string

// The causes of a change. Where both sides moved, the cause is Git and Change.Drift says the rest.
const (
	Git   Cause = "git"
	Drift Cause = "drift"
	// Command is a verb such as `axsync suspend`. It appears in the history and in no plan.
	Command Cause = "command"
)

// Plan is what an apply would do. Its JSON holds no secret and no env value.
type Plan struct {
	FormatVersion int    `json:"formatVersion"`
	Fleet         string `json:"fleet"`
	Env           string `json:"env,omitempty"`
	Commit        string `json:"commit"`
	// Narrowed says that only a part of the fleet was looked at.
	Narrowed bool `json:"narrowed,omitempty"`
	// Changes has one entry for each object that changes, in the order of their keys.
	Changes    []*Change   `json:"changes"`
	Violations []Violation `json:"violations"`
	// Problems are tasks that cannot be brought to what Git wants. The rest can be applied.
	Problems []Problem `json:"problems,omitempty"`
	Notes    []string  `json:"notes,omitempty"`
	// Use is set only in a plan that is shown and not applied, by a target that keeps a request log.
	Use []Use `json:"use,omitempty"`
	// Unchanged counts the tasks that were looked at and need nothing.
	Unchanged int `json:"unchanged"`
	// Rebuilt counts the records that were missing and come back from Substrate.
	Rebuilt int `json:"rebuilt,omitempty"`

	// Rules says how the policy differs from the one in force. RulesDeferred keeps that one in force.
	Rules         []RuleChange `json:"rules,omitempty"`
	RulesDeferred bool         `json:"-"`
	// Approvals has those that rules and guards ask for, given or not.
	Approvals []*Approval `json:"approvals,omitempty"`

	// Deferred lists the objects whose change a Violation does not allow yet. Allowed is what
	// may be applied meanwhile, and is the plan itself when nothing is deferred.
	Deferred []manifest.Key `json:"-"`
	Allowed  *Plan          `json:"-"`
	// BeforeEnds is set in a preview that knows of finished commands which no record has yet. It is
	// the plan without those, by which plans are compared, since a task's end makes none stale.
	BeforeEnds *Plan `json:"-"`
	// Emptied says that the prune guard stops the removal of every task.
	Emptied bool `json:"-"`
	// IsRollback says that Commit is enforced in place of a later one.
	IsRollback bool `json:"rollback,omitempty"`
	// FromEvents says that the plan comes from no manifest. Command is what a person asked for, if any.
	FromEvents bool   `json:"-"`
	Command    string `json:"-"`
	// Settings are the fleet's.
	Settings manifest.Settings `json:"-"`
	// Steps carry out Changes, and also bring records up to date.
	Steps []*Step `json:"-"`
	// Active lists the tasks that no step starts, and that run or may be woken by a request.
	Active []Active `json:"-"`
	// Timers has those that stay in force for the tasks whose change of them is not applied.
	Timers map[manifest.Key]manifest.Timers `json:"-"`
	// Unchecked lists the tasks that may differ from Git and have no change, so no rule has seen that.
	Unchecked []manifest.Key `json:"-"`
	// Waiting lists the tasks that are held until their dependencies are met.
	Waiting []manifest.Key `json:"-"`
	// Unstarted has the cause for each unchanged task whose command could not start.
	Unstarted map[manifest.Key]string `json:"-"`
	// Alarms says when tasks are to run again, and Rounds which of them have their dependents do so.
	Alarms map[manifest.Key]lifecycle.Alarm `json:"-"`
	Rounds map[manifest.Key]lifecycle.Round `json:"-"`
	// Policies are to be stored, by digest, for the records that name them.
	Policies map[string]egress.Policy `json:"-"`
	Unused   Unused                   `json:"-"`
	// Desired is the fleet that was planned.
	Desired *manifest.Fleet `json:"-"`
}

// Active is a task to watch.
type Active struct {
	manifest.Key
	// Saved is the time up to which its work is stored.
	Saved time.Time `json:"saved"`
}

// Change is what happens to one object.
type Change struct {
	manifest.Key
	Action Action `json:"action"`
	Cause  Cause  `json:"cause"`
	// Running is whether the task runs before the change.
	Running bool `json:"running"`
	// Effect says what the change costs, as in "restart, /workspace kept".
	Effect string       `json:"effect,omitempty"`
	Egress Egress       `json:"egress"`
	Fields []diff.Field `json:"fields,omitempty"`
	Drift  []string     `json:"drift,omitempty"`
	manifest.Position
}

// Egress leads from a task's live policy, or a Gateway's recorded one, to the new one.
type Egress struct {
	egress.Change
	Gateway string `json:"gateway,omitempty"`
	// Implied says that the task has no Gateway, and reaches the hosts that its manifests name.
	Implied bool `json:"implied,omitempty"`
	// Origins has, for a Gateway, the lines that add or remove each target. A deleted line is not among them.
	Origins map[string][]manifest.Origin `json:"origins,omitempty"`
}

// Violation is a rule that a plan breaks.
type Violation struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	// Object is nil for a rule about the plan as a whole.
	Object *manifest.Key `json:"object,omitempty"`
	manifest.Position
	// Also has the other objects that the same line makes break the rule.
	Also []manifest.Key `json:"also,omitempty"`
	// Approval is the ID of the one that would end the violation, if any would.
	Approval string `json:"approval,omitempty"`
	// Approvers are the users and teams ("org/team") whose review meets RequireApproval.
	Approvers []string `json:"approvers,omitempty"`
}

// Severity says what a Violation does to an apply.
type Severity string

// The severities. None ever defers a revocation.
const (
	Deny            Severity = "deny"
	RequireApproval Severity = "requireApproval"
	Warn            Severity = "warn"
)

// Problem is why a task cannot be changed.
type Problem struct {
	manifest.Key
	Message string `json:"message"`
	manifest.Position
}

// Select returns the plan with only the steps that keep accepts.
func (p *Plan) Select(keep func(*Step) bool) *Plan {
	selected := *p
	selected.Steps, selected.Changes = nil, []*Change{}
	for _, step := range p.Steps {
		if keep(step) {
			selected.add(step)
		}
	}
	return &selected
}

func (p *Plan) add(step *Step) {
	p.Steps = append(p.Steps, step)
	if step.Change != nil {
		p.Changes = append(p.Changes, step.Change)
	}
}
