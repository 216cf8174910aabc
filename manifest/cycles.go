package manifest

import (
	"maps"
	"slices"
	"strings"
)

// cycleSearch walks lists and not tasks, so N tasks that wait for M cost N + M.
type cycleSearch struct {
	*dependencies
	path []*node
	// depths says where in path a list is being walked, and is -1 for one that is done.
	depths map[*prerequisites]int
}

// findCycles gives the same errors in whatever order the tasks came.
func (d *dependencies) findCycles() []Diagnostic {
	if !d.rewired {
		return d.cycles
	}
	d.cycles, d.rewired = nil, false
	search := cycleSearch{dependencies: d, depths: map[*prerequisites]int{}}
	for _, text := range slices.Sorted(maps.Keys(d.byWishes)) {
		if p := d.byWishes[text]; search.depths[p] == 0 {
			search.walk(p)
		}
	}
	return d.cycles
}

func (s *cycleSearch) walk(p *prerequisites) {
	s.depths[p] = len(s.path)
	reported := false
	for _, n := range p.tasks {
		next := s.waiting[n].prerequisites
		if next == nil {
			continue
		}
		s.path = append(s.path, n)
		if depth, seen := s.depths[next]; !seen {
			s.walk(next)
		} else if depth >= 0 && !reported {
			s.report(s.path[depth:])
			reported = true
		}
		s.path = s.path[:len(s.path)-1]
	}
	s.depths[p] = -1
}

// cycleNames names a cycle from its last node round to it again.
func cycleNames(cycle []*node) []string {
	const maxShown = 10
	names := []string{cycle[len(cycle)-1].key.FullName()}
	for _, n := range cycle[:min(len(cycle), maxShown)] {
		names = append(names, n.key.FullName())
	}
	if len(cycle) > maxShown {
		names = append(names, "…")
	}
	return names
}

// report takes tasks of which each waits for the next, and the last for the first.
func (s *cycleSearch) report(cycle []*node) {
	last, names := cycle[len(cycle)-1], cycleNames(cycle)
	waiter := s.waiting[last]
	wish := slices.IndexFunc(waiter.matches, func(matches set[*node]) bool { return matches.has(cycle[0]) })
	s.cycles = append(s.cycles, errorAt(waiter.source.places[wish], "dependsOn makes a cycle: "+strings.Join(names, " waits for "),
		"narrow the match, or give one of them dependsOn: [] in a later entry"))
}
