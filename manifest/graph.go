package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// node is one identity: an object, or a name that something refers to.
type node struct {
	key Key
	// documents has one entry in a valid revision.
	documents []*document
	// uses and users are the two directions of references.
	uses  []*node
	users set[*node]
	// seen is the document that users were last resolved against.
	seen     *document
	task     *Task
	problems []problem
	// stale and pending say that the node is in the graph's list of that name.
	stale, pending bool
}

// problem is an error found while resolving.
type problem struct {
	Diagnostic
	// missing is the object that a reference did not find, if that is the error.
	missing Key
}

// graph holds the current revision's objects and who refers to whom, so that a change is
// followed only to the objects it can affect.
type graph struct {
	nodes map[Key]*node
	// names lists the objects other than Tasks under their group's key.
	names index[Key, string]
	// stale nodes need resolving; pending ones await a valid revision to be published.
	stale, pending []*node
	invalid        set[*node]
	// dependencies starts anew with each axsync.yaml, which also makes every node stale.
	dependencies *dependencies
}

func newGraph() *graph {
	return &graph{nodes: map[Key]*node{}, names: index[Key, string]{}, invalid: set[*node]{}}
}

// group stands for all objects of the key's kind in its atespace.
func (k Key) group() Key { return Key{Kind: k.Kind, Atespace: k.Atespace} }

func (g *graph) node(key Key) *node {
	n := g.nodes[key]
	if n == nil {
		n = &node{key: key}
		g.nodes[key] = n
	}
	return n
}

func (n *node) document() *document {
	if len(n.documents) == 0 {
		return nil
	}
	return n.documents[0]
}

func (g *graph) add(doc *document) {
	n := g.node(doc.Key)
	n.documents = append(n.documents, doc)
	g.invalidate(n)
}

// remove drops the documents that doc's file has for its key.
func (g *graph) remove(doc *document) {
	n := g.node(doc.Key)
	n.documents = slices.DeleteFunc(n.documents, func(other *document) bool { return other.File == doc.File })
	g.invalidate(n)
}

func (g *graph) invalidate(n *node) {
	if !n.stale {
		n.stale = true
		g.stale = append(g.stale, n)
	}
}

func (g *graph) invalidateUsers(n *node) {
	for user := range n.users {
		g.invalidate(user)
	}
}

// use records that n depends on whatever has the key, now or later, and returns it.
func (g *graph) use(n *node, key Key) *document {
	used := g.node(key)
	if used.users == nil {
		used.users = set[*node]{}
	}
	used.users.add(n)
	n.uses = append(n.uses, used)
	return used.document()
}

// forget drops a node that nothing needs any more.
func (g *graph) forget(n *node) {
	if len(n.documents) == 0 && len(n.users) == 0 && !n.stale && !n.pending {
		delete(g.nodes, n.key)
	}
}

// resolve brings every stale node up to date, and returns the warnings that this gave.
func (g *graph) resolve(c *config) []Diagnostic {
	// Users that this adds to the list have no changed documents, so they need no visit here.
	for _, n := range g.stale {
		slices.SortFunc(n.documents, func(a, b *document) int { return ComparePositions(a.Position, b.Position) })
		if n.key.Kind != KindTask {
			g.propagate(n)
		} else if c.hasDependencies {
			g.dependencies.track(n, g)
		}
	}
	r := newResolver(g, c)
	for _, n := range g.stale {
		g.refresh(n, r)
	}
	g.stale = nil
	return r.warnings
}

// propagate invalidates the users of a shared object, unless it still means the same to them.
func (g *graph) propagate(n *node) {
	before, now := n.seen, n.document()
	n.seen = now
	if now.influence() != before.influence() {
		g.invalidateUsers(n)
	}
	if (before == nil) == (now == nil) {
		return
	}
	if now == nil {
		g.names.remove(n.key.group(), n.key.Name)
	} else {
		g.names.add(n.key.group(), n.key.Name)
	}
	if group := g.nodes[n.key.group()]; group != nil {
		g.invalidateUsers(group)
	}
}

// influence is all that a shared object passes on to the tasks that use it.
type influence struct {
	digest                              string
	broken, sensitive, guessesProtocols bool
}

func (doc *document) influence() influence {
	if doc == nil {
		return influence{}
	}
	i := influence{broken: doc.broken, sensitive: doc.sensitive}
	switch doc.Kind {
	case KindWorkspace:
		i.digest = doc.workspace.Digest
	case KindGateway:
		i.digest, i.guessesProtocols = doc.gateway.Digest, doc.gateway.guessesProtocols
	case KindModel:
		i.digest = doc.model.Digest
	}
	return i
}

func (g *graph) refresh(n *node, r *resolver) {
	previous := n.uses
	for _, used := range previous {
		delete(used.users, n)
	}
	n.uses, n.task, n.problems = nil, nil, nil
	if doc := n.document(); doc != nil {
		for _, repeat := range n.documents[1:] {
			fix := "rename or remove one"
			if matrix := cmp.Or(doc.Matrix, repeat.Matrix); matrix != "" {
				fix += "; the matrix of " + quote(matrix) + " gives a member this name"
			}
			n.fail(errorAt(repeat.Position, fmt.Sprintf("%s is already defined at %s", n.key, doc.location()), fix))
		}
		r.resolve(n, doc)
	} else {
		g.dependencies.assign(n, nil)
	}
	for _, used := range previous {
		g.forget(used)
	}
	if len(n.problems) > 0 {
		g.invalid.add(n)
	} else {
		delete(g.invalid, n)
	}
	if !n.pending {
		g.pending = append(g.pending, n)
	}
	n.stale, n.pending = false, true
}

func (n *node) fail(d Diagnostic) { n.problems = append(n.problems, problem{Diagnostic: d}) }

// errors lists the problems of all nodes. Near spellings are found only now, because they
// depend on objects that a node does not use.
func (g *graph) errors() []Diagnostic {
	const maxSuggestions = 100
	missing := set[Key]{}
	var problems []problem
	for n := range g.invalid {
		problems = append(problems, n.problems...)
		for _, p := range n.problems {
			missing.add(p.missing)
		}
	}
	keys := slices.SortedFunc(maps.Keys(missing), Key.Compare)
	suggestions := map[Key]string{}
	for _, key := range keys[:min(len(keys), maxSuggestions)] {
		names := slices.Collect(g.names.at(key.group()))
		if key.Kind == KindTask {
			names = g.dependencies.names(key.group())
		}
		suggestions[key] = DidYouMean(key.Name, names)
	}
	errs := slices.Clone(g.dependencies.findCycles())
	for _, p := range problems {
		p.Fix = cmp.Or(suggestions[p.missing], p.Fix)
		errs = append(errs, p.Diagnostic)
	}
	return errs
}
