package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
)

const (
	// AnyReviewer stands, among approvers, for everyone but the author.
	AnyReviewer = "*"

	maxNamedTasks = 50
	maxEdits      = 20
)

// Approval is one independent change for which a rule or a guard asks one.
type Approval struct {
	state.Approval
	// Used says that the approved change goes ahead with this plan.
	Used bool `json:"-"`
	// Steps is empty for a change of the rules.
	Steps []*Step `json:"-"`
}

// Unapproved lists the approvals that nobody has given.
func (p *Plan) Unapproved() []*Approval {
	return slices.DeleteFunc(slices.Clone(p.Approvals), func(approval *Approval) bool { return approval.By != "" })
}

// question is a finding that asks for an approval of some steps.
type question struct {
	Violation
	steps       []*Step
	isInherited bool
}

// ask makes an approval of each independent change that the questions are about.
func (g *gate) ask(questions []question) {
	asked := map[*Step][]int{}
	for i, q := range questions {
		for _, step := range q.steps {
			asked[step] = append(asked[step], i)
		}
	}
	all := slices.SortedFunc(maps.Keys(asked), compareSteps)
	// Format 1 had one approval for all the changes that waited.
	together := g.idOf(all)
	for _, steps := range g.independent(all, func(step *Step) string {
		return fmt.Sprint(distinctApprovers(questions, asked[step]))
	}) {
		var own []int
		var awaiting []*Step
		for _, step := range steps {
			if asked[step] != nil {
				own, awaiting = append(own, asked[step]...), append(awaiting, step)
			}
		}
		slices.Sort(own)
		own = slices.Compact(own)
		first := questions[own[0]]
		why := first.Rule + ": " + first.Message
		if slices.ContainsFunc(awaiting, func(step *Step) bool { return g.deferred[step.Key] }) {
			why = "also denied, which no approval lifts; " + why
		}
		approval := describeApproval(g.idOf(awaiting), awaiting, why)
		approval.Steps, approval.Approvers = steps, distinctApprovers(questions, own)
		if g.settle(approval, together) {
			continue
		}
		g.deferSteps(steps)
		for _, i := range own {
			questions[i].Approval = approval.ID
			g.Violations = append(g.Violations, questions[i].Violation)
			g.RulesDeferred = g.RulesDeferred || questions[i].isInherited
		}
	}
}

// settle adds an approval to the plan, and reports whether it is given, under its own ID or another.
func (g *gate) settle(approval *Approval, otherIDs ...string) (isGiven bool) {
	g.Approvals = append(g.Approvals, approval)
	for _, id := range append([]string{approval.ID}, otherIDs...) {
		if by := g.given[id]; by != "" {
			approval.By = by
			return true
		}
	}
	return false
}

func compareSteps(a, b *Step) int { return a.Compare(b.Key) }

func distinctApprovers(questions []question, chosen []int) (lists [][]string) {
	for _, i := range chosen {
		lists = withApprovers(lists, questions[i].Approvers)
	}
	return lists
}

func withApprovers(lists [][]string, list []string) [][]string {
	if slices.ContainsFunc(lists, func(known []string) bool { return slices.Equal(known, list) }) {
		return lists
	}
	return append(lists, list)
}

// idOf leaves out what is revoked, since that is applied while the rest waits.
func (g *gate) idOf(steps []*Step) string {
	text := fmt.Appendln(nil, g.Owner())
	for _, step := range steps {
		text = fmt.Appendln(text, step.Key, step.Target, step.Change.Egress.Added, step.Change.Egress.CredentialsAdded)
	}
	return launch.Digest(text)
}

// independent parts steps into changes that can go ahead without each other. Steps belong
// together through a changed object that they use, which then waits with them; as members of
// one matrix; or as the same edit, in one atespace, for the same approvers.
func (g *gate) independent(steps []*Step, approversOf func(*Step) string) (changes [][]*Step) {
	leaders := map[*Step]*Step{}
	leaderOf := func(step *Step) *Step {
		leaders[step] = cmp.Or(leaders[step], step)
		for leaders[step] != step {
			leaders[step] = leaders[leaders[step]]
			step = leaders[step]
		}
		return step
	}
	join := func(a, b *Step) { leaders[leaderOf(a)] = leaderOf(b) }
	firstAlike := map[string]*Step{}
	for _, step := range steps {
		leaderOf(step)
		for _, cause := range g.causes[step] {
			join(step, cause)
		}
		change := step.Change
		if step.Kind != manifest.KindTask || len(g.causes[step]) > 0 {
			continue
		}
		likenesses := []string{fmt.Sprint(step.Atespace, approversOf(step), change.Action, change.Fields, change.Egress)}
		if change.Line > 0 {
			likenesses = append(likenesses, fmt.Sprint(change.Position))
		}
		for _, likeness := range likenesses {
			firstAlike[likeness] = cmp.Or(firstAlike[likeness], step)
			join(step, firstAlike[likeness])
		}
	}
	places := map[*Step]int{}
	for _, step := range slices.SortedFunc(maps.Keys(leaders), compareSteps) {
		leader := leaderOf(step)
		if _, isKnown := places[leader]; !isKnown {
			places[leader], changes = len(changes), append(changes, nil)
		}
		changes[places[leader]] = append(changes[places[leader]], step)
	}
	return changes
}

func describeApproval(id string, steps []*Step, why string) *Approval {
	approval := &Approval{Approval: state.Approval{ID: id}, Steps: steps}
	hosts, credentials, edited := map[string]bool{}, map[string]bool{}, map[string][]*Step{}
	changes := make([]*Change, len(steps))
	for i, step := range steps {
		change := step.Change
		changes[i] = change
		for _, target := range change.Egress.Added {
			hosts[target] = true
		}
		for _, credential := range change.Egress.CredentialsAdded {
			credentials[strings.TrimPrefix(credential.Source, egress.KubernetesSecrets)+" at "+credential.Target] = true
		}
		for _, edit := range editsOf(change) {
			edited[edit] = append(edited[edit], step)
		}
		if step.Kind != manifest.KindTask {
			continue
		}
		approval.TaskCount++
		if len(approval.Tasks) < maxNamedTasks {
			approval.Tasks = append(approval.Tasks, step.FullName())
		}
	}
	approval.Hosts, approval.Credentials = slices.Sorted(maps.Keys(hosts)), slices.Sorted(maps.Keys(credentials))
	var edits []string
	for _, edit := range slices.Sorted(maps.Keys(edited)) {
		// An edit that only some of the tasks have must not read as that of all.
		switch some := edited[edit]; {
		case some[0].Kind != manifest.KindTask || len(some) == approval.TaskCount:
		case len(some) == 1:
			edit += " (only " + some[0].FullName() + ")"
		default:
			edit += fmt.Sprintf(" (only %d of the tasks)", len(some))
		}
		edits = append(edits, edit)
	}
	approval.Edits, approval.Summary = abridged(edits), Summary(changes)+"; "+why
	return approval
}

// editsOf says what a change does apart from its reach.
func editsOf(change *Change) (edits []string) {
	switch {
	case change.Kind != manifest.KindTask && (change.Action != Update || !change.Egress.Grants()):
		return []string{string(change.Action) + " " + change.String()}
	case change.Action != Update && change.Action != Restart:
		return []string{string(change.Action)}
	}
	for _, field := range change.Fields {
		after := field.After
		if field.Edit == diff.Removed {
			after = "not set"
		}
		edits = append(edits, strings.TrimSuffix(fmt.Sprintf("%s → %.200s", field.Path, after), " → "))
	}
	return edits
}

func abridged(edits []string) []string {
	if more := len(edits) - maxEdits; more > 0 {
		return append(edits[:maxEdits], display.Count(more, "more edit"))
	}
	return edits
}

// askToPrune lets an approval of exactly these removals lift the prune guard, and reports whether it is given.
func (g *gate) askToPrune(approvers []string) (isGiven bool) {
	guard := g.Violation(PruneRule)
	if guard == nil {
		return false
	}
	removals := slices.DeleteFunc(slices.Clone(g.Steps), func(step *Step) bool { return !step.Removal })
	id := launch.Digest([]byte(PruneRule + g.idOf(removals)))
	what, _, _ := strings.Cut(guard.Message, ";")
	approval := describeApproval(id, removals, PruneRule+": "+what)
	// The trailer needs no reviewer at all, so any will do where the policy names none.
	if approvers == nil {
		approvers = []string{AnyReviewer}
	}
	approval.Approvers, guard.Approvers, guard.Approval = [][]string{approvers}, approvers, id
	return g.settle(approval)
}

// RulesRule names a loosening of the policy among violations.
const RulesRule = "rules"

// RuleChange is how one part of the policy differs from that in force.
type RuleChange struct {
	// Name is as in "rule no-debug" or "approvers".
	Name   string    `json:"name"`
	Edit   diff.Edit `json:"edit"`
	Detail string    `json:"detail,omitempty"`
	// Loosens says that the policy may let through what it did not before.
	Loosens bool `json:"loosens,omitempty"`
	// Approvers has the lists, of the policy in force, that must agree.
	Approvers [][]string `json:"approvers,omitempty"`
}

func (c RuleChange) String() string {
	verb := map[diff.Edit]string{diff.Added: "add", diff.Removed: "remove", diff.Changed: "change"}[c.Edit]
	return strings.TrimSuffix(verb+" "+c.Name+": "+c.Detail, ": ")
}

// askToLoosen keeps the policy in force until its approvers agree to the next.
func (g *gate) askToLoosen(verdicts Verdicts) {
	approval := &Approval{Approval: state.Approval{ID: launch.Digest(fmt.Appendln(nil, g.Owner(), RulesRule, verdicts.PolicyDigests))}}
	var violations []Violation
	for _, change := range g.Rules {
		for _, list := range change.Approvers {
			approval.Approvers = withApprovers(approval.Approvers, list)
			violations = append(violations, Violation{
				Rule: RulesRule, Severity: RequireApproval, Message: "this loosens the policy: " + change.String(),
				Position: manifest.Position{File: manifest.ConfigFile}, Approvers: list, Approval: approval.ID,
			})
		}
		if len(change.Approvers) > 0 {
			approval.Edits = append(approval.Edits, change.String())
		}
	}
	approval.Edits, approval.Summary = abridged(approval.Edits), "the policy is loosened"
	if len(violations) > 0 && !g.settle(approval) {
		g.Violations, g.RulesDeferred = append(g.Violations, violations...), true
	}
}
