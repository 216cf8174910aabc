package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

// FreezeRule names a freeze among violations.
const FreezeRule = "freeze"

// Approval is the exact set of changes for which rules ask one.
type Approval struct {
	ID      string `json:"id"`
	Summary string `json:"summary"`
	// By is empty until it is given.
	By string `json:"by,omitempty"`
	// Used says that the approved changes go ahead with this plan.
	Used bool `json:"-"`
	// Approvers has a list for each rule; one review from each list meets them all.
	Approvers [][]string `json:"-"`
	// Files are those in which the changes were written.
	Files []string `json:"-"`
}

// Verdicts is what the rules have to say about a plan.
type Verdicts struct {
	Findings []Violation
	// Inherited are the findings of rules that the commit no longer has. They count only
	// against a change.
	Inherited []Violation
	// Freeze is why nothing may change, or empty.
	Freeze   string
	Approved state.Approval
	// AllOrNothing defers every change when one is deferred.
	AllOrNothing bool
}

// Gate returns the plan of input with the verdicts in it, and what of it is allowed.
func Gate(fleet *manifest.Fleet, input Input, unjudged *Plan, verdicts Verdicts) *Plan {
	g := gate{Plan: new(*unjudged), tasks: fleet.Tasks, deferred: map[manifest.Key]bool{}}
	g.Allowed, g.Desired = g.Plan, fleet
	if len(verdicts.Findings)+len(verdicts.Inherited) == 0 && verdicts.Freeze == "" && g.Violation(HaltRule) == nil {
		return g.Plan
	}
	g.index(fleet)
	g.deferSteps(slices.DeleteFunc(slices.Clone(g.Steps), func(step *Step) bool { return !step.Halted }))
	g.weigh(verdicts)
	if verdicts.Freeze != "" {
		g.freeze(verdicts.Freeze)
	}
	if verdicts.AllOrNothing && slices.ContainsFunc(g.Violations, func(v Violation) bool { return v.Severity != Warn && v.Rule != PruneRule }) {
		g.deferSteps(g.Steps)
	}
	if approval := g.Approval; approval != nil {
		approval.Used = approval.By != "" && !slices.ContainsFunc(g.awaiting, func(step *Step) bool { return g.deferred[step.Key] })
	}
	if len(g.deferred) > 0 {
		g.Deferred = slices.SortedFunc(maps.Keys(g.deferred), manifest.Key.Compare)
		input.Deferred, input.Frozen = g.deferred, verdicts.Freeze != "" || verdicts.AllOrNothing
		g.Allowed = Build(input)
	}
	return g.Plan
}

type gate struct {
	*Plan
	tasks manifest.Objects[manifest.Task]
	// touched has, for each object, the steps by which Git changes it or a task that uses it.
	// An atespace's entry, with no name, has those that take more of its budget.
	touched  map[manifest.Key][]*Step
	files    map[manifest.Key]string
	deferred map[manifest.Key]bool
	// awaiting are the steps that need the approval.
	awaiting []*Step
}

func (g *gate) index(fleet *manifest.Fleet) {
	g.touched, g.files = map[manifest.Key][]*Step{}, map[manifest.Key]string{}
	for _, step := range g.Steps {
		if step.Change == nil || step.Change.Cause != Git {
			continue
		}
		keys := []manifest.Key{step.Key}
		if task := g.tasks.Get(step.Key); task != nil {
			for _, used := range task.Uses() {
				if _, known := g.files[used]; !known {
					_, position := diff.Summarize(fleet, used)
					g.files[used] = position.File
				}
				keys = append(keys, used)
			}
			if step.Change.Action != Update || step.lifts(hold.Suspended) {
				keys = append(keys, manifest.Key{Kind: manifest.KindTask, Atespace: step.Atespace})
			}
		}
		for _, key := range keys {
			g.touched[key] = append(g.touched[key], step)
		}
	}
}

func (g *gate) weigh(verdicts Verdicts) {
	var asking []Violation
	awaiting := map[*Step]bool{}
	for i, finding := range slices.Concat(verdicts.Findings, verdicts.Inherited) {
		steps := g.Steps
		if finding.Object != nil {
			steps = g.touched[*finding.Object]
		}
		inherited := i >= len(verdicts.Findings)
		if inherited {
			finding.Message += " (a rule of the last applied commit; change rules in a commit of their own)"
		}
		switch {
		case inherited && (finding.Severity == Warn || len(steps) == 0):
		case finding.Severity == RequireApproval:
			steps = slices.DeleteFunc(slices.Clone(steps), func(step *Step) bool { return step.Admitted || !g.isRestrictable(step) })
			for _, step := range steps {
				awaiting[step] = true
			}
			if len(steps) > 0 {
				asking = append(asking, finding)
			}
		case finding.Severity == Deny:
			// A change that only takes reach away goes through, even for an object that breaks a rule.
			if restrictable := g.deferSteps(steps); restrictable || len(steps) == 0 {
				g.Violations = append(g.Violations, finding)
			}
		default:
			g.Violations = append(g.Violations, finding)
		}
	}
	if len(asking) == 0 {
		return
	}
	steps := slices.SortedFunc(maps.Keys(awaiting), func(a, b *Step) int { return a.Compare(b.Key) })
	g.Approval, g.awaiting = g.approvalOf(steps, asking), steps
	if g.Approval.ID == verdicts.Approved.ID {
		g.Approval.By = verdicts.Approved.By
		g.Notes = append(g.Notes, "Change "+g.Approval.ID+" was approved by "+g.Approval.By+".")
		return
	}
	g.Violations = append(g.Violations, asking...)
	g.Notes = append(g.Notes, "To approve exactly this change: axsync approve "+g.Approval.ID)
	g.deferSteps(steps)
}

func (g *gate) freeze(reason string) {
	if g.deferSteps(g.Steps) {
		g.Violations = append(g.Violations, Violation{Rule: FreezeRule, Severity: Deny, Message: reason})
	}
}

// deferSteps reports whether any of the steps can be deferred.
func (g *gate) deferSteps(steps []*Step) (anyDeferred bool) {
	for _, step := range steps {
		if g.isRestrictable(step) {
			g.deferred[step.Key], anyDeferred = true, true
		}
	}
	return anyDeferred
}

// isRestrictable is false for a pure revocation and for the upkeep of a quarantine. It is
// false too for a removal that the prune guard stops, which must not even lose its egress.
func (g *gate) isRestrictable(step *Step) bool {
	switch {
	case step.Change == nil || step.Removal && g.Violation(PruneRule) != nil:
		return false
	case step.Move != nil && step.Move.To == lifecycle.Quarantined && step.Change.Action != Create:
		return false
	}
	return !step.onlyRevokes()
}

func (s *Step) onlyRevokes() bool {
	change := s.Change
	if change.Action != Update || !change.Egress.Revokes() || change.Egress.Grants() || len(change.Fields) > 0 {
		return false
	}
	return s.Move == nil || !s.Has(lifecycle.OpMove) && !s.IsUnproven() && s.Move.Holds.Has(hold.Waiting) == s.Actor.Holds.Has(hold.Waiting)
}

func (s *Step) lifts(reason hold.Reason) bool {
	return s.Actor.Holds.Has(reason) && !s.Move.Holds.Has(reason)
}

// IsTransient reports whether the violation ends by a flag, a command or time, and needs no other manifests.
func (v Violation) IsTransient() bool {
	return v.Rule == PruneRule || v.Rule == FreezeRule || v.Rule == HaltRule
}

// Violation returns the first one of a rule, or nil.
func (p *Plan) Violation(rule string) *Violation {
	if i := slices.IndexFunc(p.Violations, func(v Violation) bool { return v.Rule == rule }); i >= 0 {
		return &p.Violations[i]
	}
	return nil
}

// Refusal returns the first violation that defers a change, or nil.
func (p *Plan) Refusal() *Violation {
	if i := slices.IndexFunc(p.Violations, func(v Violation) bool { return v.Severity != Warn }); i >= 0 {
		return &p.Violations[i]
	}
	return nil
}

// approvalOf leaves out what is revoked, since that is applied while the rest waits.
func (g *gate) approvalOf(steps []*Step, findings []Violation) *Approval {
	approval := &Approval{}
	text := fmt.Appendln(nil, g.Owner())
	files := map[string]bool{manifest.ConfigFile: true}
	changes := make([]*Change, len(steps))
	for i, step := range steps {
		changes[i] = step.Change
		text = fmt.Appendln(text, step.Key, step.Target, step.Change.Egress.Added, step.Change.Egress.CredentialsAdded)
		files[step.Change.File] = true
		if step.Intent != nil {
			files[step.Intent.File] = true
		}
		if task := g.tasks.Get(step.Key); task != nil {
			for _, used := range task.Uses() {
				files[g.files[used]] = true
			}
			for _, file := range g.Desired.LayerFiles(task) {
				files[file] = true
			}
		}
	}
	for _, finding := range findings {
		if !slices.ContainsFunc(approval.Approvers, func(list []string) bool { return slices.Equal(list, finding.Approvers) }) {
			approval.Approvers = append(approval.Approvers, finding.Approvers)
		}
	}
	delete(files, "")
	approval.ID, approval.Files = launch.Digest(text), slices.Sorted(maps.Keys(files))
	approval.Summary = Summary(changes) + "; " + findings[0].Rule + ": " + findings[0].Message
	return approval
}
