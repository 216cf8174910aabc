package plan

import (
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/state"
)

// OfAdoption shows Adopt steps.
func OfAdoption(identity, from Identity, steps []*Step) *Plan {
	for _, step := range steps {
		change := step.Change
		change.Effect = "taken from fleet " + string(from.Owner()) + " with its files; it stays down"
		if step.Runs() {
			change.Action, change.Effect = Restart, "taken from fleet "+string(from.Owner())+"; restart, /workspace kept"
		}
	}
	return ofCommand(identity, lifecycle.Adopt{}, steps)
}

// OfDestruction shows Destroy steps, and what goes with them.
func OfDestruction(identity Identity, steps []*Step, orders *state.Orders) *Plan {
	for _, step := range steps {
		if change := step.Change; change != nil {
			change.Action, change.Effect = Delete, "deleted with its files, for good"
			if step.Move.From == lifecycle.Quarantined {
				change.Effect = "in quarantine; " + change.Effect
			}
		}
	}
	p := ofCommand(identity, lifecycle.Destroy{}, steps)
	p.Notes = []string{"The fleet's templates, tags, records and history go too."}
	for _, order := range orders.Lines() {
		p.Notes = append(p.Notes, "This order ends: "+order+".")
	}
	return p
}

func ofCommand(identity Identity, command lifecycle.Command, steps []*Step) *Plan {
	p := OfSteps(identity, command.Name(), steps)
	p.FormatVersion, p.Violations, p.Allowed = FormatVersion, []Violation{}, p
	if p.Changes == nil {
		p.Changes = []*Change{}
	}
	return p
}
