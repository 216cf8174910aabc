package plan

import (
	"slices"

	"github.com/axsync/axsync/lifecycle/hold"
	"github.com/axsync/axsync/manifest"
)

// links says how the changes that Git makes depend on each other.
type links struct {
	// touched has, for each object, the steps by which Git changes it or something that uses it.
	// An atespace's entry, with no name, has those that take more of its budget.
	touched map[manifest.Key][]*Step
	// causes has, for a step, the changed objects that it comes from.
	causes map[*Step][]*Step
	// bases has, for a step that only hands on what its base Gateways gain, those bases.
	bases map[*Step][]*Step
}

func linksOf(fleet *manifest.Fleet, all []*Step) links {
	l := links{map[manifest.Key][]*Step{}, map[*Step][]*Step{}, map[*Step][]*Step{}}
	steps := slices.DeleteFunc(slices.Clone(all), func(step *Step) bool { return step.Change == nil || step.Change.Cause != Git })
	shared, givers := map[manifest.Key]*Step{}, map[manifest.Key][]*Step{}
	for _, step := range steps {
		if step.Kind != manifest.KindTask {
			shared[step.Key] = step
		}
	}
	for key, step := range shared {
		if gateway := fleet.Gateways.Get(key); gateway != nil {
			var givesAll bool
			givers[key], givesAll = gainingBases(gateway, step, shared)
			if givesAll && step.onlyGains(step.Change.Egress.Added) {
				l.bases[step], l.causes[step] = givers[key], givers[key]
			}
		}
	}
	for _, step := range steps {
		keys := []manifest.Key{step.Key}
		if task := fleet.Tasks.Get(step.Key); task != nil {
			keys = append(keys, task.Uses()...)
			l.noteCauses(step, task, shared)
			if step.Change.Action != Update || step.lifts(hold.Suspended) {
				keys = append(keys, manifest.Key{Kind: manifest.KindTask, Atespace: step.Atespace})
			}
		}
		for _, key := range keys {
			l.touched[key] = append(l.touched[key], step)
			for _, base := range givers[key] {
				l.touched[base.Key] = append(l.touched[base.Key], step)
			}
		}
	}
	return l
}

func (l links) noteCauses(step *Step, task *manifest.Task, shared map[manifest.Key]*Step) {
	for _, key := range task.Uses() {
		used := shared[key]
		if used == nil || used.onlyRevokes() {
			continue
		}
		l.causes[step] = append(append(l.causes[step], used), l.bases[used]...)
		if l.bases[used] != nil && step.onlyGains(used.Change.Egress.Added) {
			l.bases[step] = l.bases[used]
		}
	}
}

// gainingBases finds the bases that gain, in this plan, a host that the Gateway gains from them.
func gainingBases(gateway *manifest.Gateway, step *Step, shared map[manifest.Key]*Step) (bases []*Step, giveAll bool) {
	giveAll = true
	for _, target := range step.Change.Egress.Added {
		var giver *Step
		for _, origin := range gateway.OriginsOf(target) {
			for _, place := range append([]manifest.Place{origin.Place}, origin.Through...) {
				base := shared[place.Key]
				if giver == nil && base != nil && base != step && slices.Contains(base.Change.Egress.Added, target) {
					giver = base
				}
			}
		}
		giveAll = giveAll && giver != nil
		if giver != nil && !slices.Contains(bases, giver) {
			bases = append(bases, giver)
		}
	}
	return bases, giveAll
}

// onlyGains reports whether the step adds nothing but some of the targets.
func (s *Step) onlyGains(targets []string) bool {
	change := s.Change
	return change.Action == Update && len(change.Fields)+len(change.Egress.CredentialsAdded) == 0 &&
		!slices.ContainsFunc(change.Egress.Added, func(target string) bool { return !slices.Contains(targets, target) })
}
