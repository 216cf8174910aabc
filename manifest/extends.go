package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// base is a Gateway that another extends, with the line that says so.
type base struct {
	*node
	at Position
}

// gateway lays the entries of gateways over a Gateway's manifest. It returns nil if the result
// is not known, in which case there is an error somewhere.
func (r *resolver) gateway(n *node, doc *document) *Gateway {
	entries := r.graph.layers.gateways.matching(doc.Object)
	bases, complete := r.bases(n, entries)
	if !complete || doc.broken {
		for _, entry := range entries {
			n.meets = append(n.meets, entry.gives.claims()...)
		}
		return nil
	}
	if entries == nil {
		return doc.gateway
	}
	d := newDerivation(doc.gateway)
	for _, b := range bases {
		if !r.config.scope.allowance.spend(gatewayHostCost * (len(b.gateway.Egress) + len(b.gateway.requests))) {
			return nil
		}
		d.inherit(b.gateway, b.at)
	}
	for _, entry := range entries {
		n.meets = append(n.meets, d.apply(entry)...)
	}
	for _, entry := range entries {
		n.meets = append(n.meets, d.reached(entry.gives)...)
	}
	gateway := d.finish()
	for _, problem := range d.errors {
		n.fail(problem)
	}
	if !fitsSubstrate(gateway.Egress) {
		n.fail(errorAt(doc.Position, n.key.String()+" with its layers "+tooManyRules, ""))
		return nil
	}
	return gateway
}

// bases resolves the Gateways that n extends, and reports whether all are known.
func (r *resolver) bases(n *node, entries []*layerEntry[gatewayEdit]) (bases []base, complete bool) {
	complete = true
	for _, entry := range entries {
		for _, e := range basesOf(entry, n.key) {
			b := base{r.graph.use(n, e.base), e.at}
			if b.stale && !b.refreshing {
				r.graph.refresh(b.node, r)
			}
			_, leadsToCycle := r.graph.circular[b.node]
			switch {
			case b.refreshing || leadsToCycle:
				if _, known := r.graph.circular[n]; !known {
					r.graph.circular[n] = b
				}
			case b.document() == nil:
				n.problems = append(n.problems, problem{Diagnostic: errorAt(e.at, e.base.String()+" does not exist",
					"define it, or correct the name; one of another atespace is ATESPACE/NAME"), missing: e.base})
			case b.gateway == nil:
			case b.gateway.depth == maxExtendsDepth:
				n.fail(errorAt(e.at, fmt.Sprintf("%s extends more than %d Gateways in a row", n.key, maxExtendsDepth), "extend them side by side"))
			default:
				bases = append(bases, b)
				continue
			}
			complete = false
		}
	}
	return bases, complete
}

// extendsCycles gives one error for each cycle, in whatever order the Gateways came.
func (g *graph) extendsCycles() []Diagnostic {
	var errs []Diagnostic
	visited := set[*node]{}
	for _, n := range slices.SortedFunc(maps.Keys(g.circular), compareNodes) {
		var path []*node
		for ; !visited.has(n); n = g.circular[n].node {
			visited.add(n)
			path = append(path, n)
		}
		if start := slices.Index(path, n); start >= 0 {
			names := cycleNames(path[start:])
			errs = append(errs, errorAt(g.circular[path[len(path)-1]].at, "extends makes a cycle: "+strings.Join(names, " extends "),
				"narrow the match, so that it leaves out the base"))
		}
	}
	return errs
}
