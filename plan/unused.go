package plan

import (
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/state"
	"github.com/axsync/axsync/substrate"
)

// Unused is what may be deleted, once a last look has shown that nothing has come to need it.
type Unused struct {
	Templates []substrate.TemplateRef `json:"unused,omitempty"`
	// Policies are the keys of their records.
	Policies []manifest.Key `json:"unusedPolicies,omitempty"`
}

// Uses collects the templates and the recorded policies that tasks need.
type Uses struct {
	templates map[substrate.TemplateRef]bool
	digests   map[string]bool
}

// NewUses returns Uses of no task.
func NewUses() Uses { return Uses{map[substrate.TemplateRef]bool{}, map[string]bool{}} }

// AddRecord notes what a record needs, its way back from a rollout included.
func (u Uses) AddRecord(atespace string, task *state.Task) {
	u.templates[substrate.TemplateRef{Atespace: atespace, Name: task.Template}], u.digests[task.EgressDigest] = true, true
	if fallback := task.Intent.Fallback; fallback != nil {
		u.templates[substrate.TemplateRef{Atespace: atespace, Name: fallback.Template}] = true
	}
}

// AddActor notes what an actor needs.
func (u Uses) AddActor(actor *substrate.Actor) { u.templates[actor.Template] = true }

// Leave returns those of the candidates that nothing needs.
func (u Uses) Leave(candidates Unused) (unused Unused) {
	for _, template := range candidates.Templates {
		if !u.templates[template] {
			unused.Templates = append(unused.Templates, template)
		}
	}
	for _, policy := range candidates.Policies {
		if !u.digests[policy.Name] {
			unused.Policies = append(unused.Policies, policy)
		}
	}
	return unused
}

func (b *builder) findUnused() {
	if !b.IsWhole {
		return
	}
	uses := NewUses()
	for _, task := range b.Tasks {
		uses.AddRecord(task.Atespace, task.Baseline)
		if task.Record != nil {
			uses.digests[task.Record.Task.EgressDigest] = true
		}
		if task.Actor != nil {
			uses.AddActor(task.Actor)
		}
	}
	for _, step := range b.plan.Steps {
		if step.Record != nil && step.Record.Task != nil {
			uses.AddRecord(step.Atespace, step.Record.Task)
		}
	}
	candidates := Unused{Templates: b.Templates}
	for digest := range b.Policies {
		candidates.Policies = append(candidates.Policies, state.PolicyKey(digest))
	}
	b.plan.Unused = uses.Leave(candidates)
}

// keepPolicy has the rules stored under a digest that a record names, unless they are there.
func (p *Plan) keepPolicy(stored map[string]bool, digest string, rules egress.Policy) {
	if stored[digest] || p.Policies[digest] != nil || len(rules) == 0 || rules.Digest() != digest {
		return
	}
	if p.Policies == nil {
		p.Policies = map[string]egress.Policy{}
	}
	p.Policies[digest] = rules
}
