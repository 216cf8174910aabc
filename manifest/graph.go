package manifest

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
)

// node is one identity: an object, or a name that something refers to.
type node struct {
	key Key
	// documents has one entry in a valid revision.
	documents []*document
	// uses leads to what it refers to. Back from there lead extenders to Gateways, and users to the rest.
	uses             []*node
	users, extenders set[*node]
	// seen is the document that the graph's indexes have, and passed what users were resolved against.
	seen   *document
	passed influence
	// task or gateway is what it resolves to, unless an error is in the way.
	task     *Task
	gateway  *Gateway
	problems []problem
	meets    []*claim
	// publishedIn is its file in the last valid revision.
	publishedIn string
	// stale and pending say that the node is in the graph's list of that name.
	stale, pending bool
	refreshing     bool
}

// problem is an error found while resolving.
type problem struct {
	Diagnostic
	// missing is the object that a reference did not find, if that is the error.
	missing Key
	// leavesReach says that the task's policy is known all the same, so that what it loses can be revoked.
	leavesReach bool
}

// graph holds the current revision's objects and who refers to whom, so that a change is
// followed only to the objects it can affect.
type graph struct {
	nodes map[Key]*node
	// members lists the objects under their group's key, and tasks also under their matrix's.
	members index[Key, *node]
	// stale nodes need resolving; pending ones await a valid revision to be published.
	stale, pending []*node
	invalid        set[*node]
	layers         layers
	dependencies   *dependencies
	// circular has each Gateway that extends its way into a cycle, with its first base that does.
	circular map[*node]base
}

func newGraph() *graph {
	g := &graph{
		nodes: map[Key]*node{}, members: index[Key, *node]{}, invalid: set[*node]{}, layers: layers{claims: newClaims()}, circular: map[*node]base{},
	}
	g.dependencies = newDependencies(g)
	return g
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

func (n *node) sortDocuments() {
	slices.SortFunc(n.documents, func(a, b *document) int { return ComparePositions(a.Position, b.Position) })
}

// called yields the object with a key, and the members of the matrix or group that it names.
func (g *graph) called(key Key) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		if n := g.nodes[key]; n != nil && n.document() != nil && !yield(n) {
			return
		}
		g.members.at(key)(yield)
	}
}

// groups lists the keys under which the graph's members have the document, which may be nil.
func (doc *document) groups() []Key {
	switch {
	case doc == nil:
		return nil
	case doc.Matrix != "":
		return []Key{doc.group(), {doc.Kind, doc.Atespace, doc.Matrix}}
	}
	return []Key{doc.group()}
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
		// They carry its lines, which may move while its meaning stays.
		for extender := range n.extenders {
			g.invalidate(extender)
		}
	}
}

func (g *graph) invalidateUsers(n *node) {
	for user := range n.users {
		g.invalidate(user)
	}
}

// use records that n depends on whatever has the key, now or later, and returns it.
func (g *graph) use(n *node, key Key) *node {
	used := g.node(key)
	dependents := &used.users
	if n.key.Kind == KindGateway {
		dependents = &used.extenders
	}
	if *dependents == nil {
		*dependents = set[*node]{}
	}
	dependents.add(n)
	n.uses = append(n.uses, used)
	return used
}

// forget drops a node that nothing needs any more.
func (g *graph) forget(n *node) {
	if len(n.documents) == 0 && len(n.users) == 0 && len(n.extenders) == 0 && !n.stale && !n.pending {
		delete(g.nodes, n.key)
	}
}

// resolve brings every stale node up to date, and returns the warnings that this gave.
func (g *graph) resolve(c *config) []Diagnostic {
	// The nodes that this adds to the list have no changed documents, so they need no visit here.
	var relayered layer
	for _, n := range g.stale {
		n.sortDocuments()
		before, now := n.seen, n.document()
		n.seen = now
		g.regroup(n, before.groups(), now.groups())
		if n.key.Kind == KindSettings && before != now {
			g.layers.swap(before.settingsLayer(), now.settingsLayer())
			for _, l := range []layer{orZero(before.settingsLayer()), orZero(now.settingsLayer())} {
				relayered.tasks, relayered.gateways = append(relayered.tasks, l.tasks...), append(relayered.gateways, l.gateways...)
			}
		}
	}
	invalidateMatches(g, KindTask, relayered.tasks)
	invalidateMatches(g, KindGateway, relayered.gateways)

	r := newResolver(g, c)
	// Each kind comes before those that use it, which it may make stale.
	for _, kind := range []Kind{KindSettings, KindGateway, KindModel, KindWorkspace, KindTask} {
		for _, n := range g.stale {
			if n.key.Kind == kind && n.stale && !c.scope.allowance.IsSpent() {
				g.refresh(n, r)
			}
		}
	}
	g.measure(r.unmeasured)
	g.stale = nil
	return r.warnings
}

// regroup notes that an object has come, gone or changed its matrix, and invalidates those that care.
func (g *graph) regroup(n *node, before, now []Key) {
	if slices.Equal(before, now) {
		return
	}
	for _, key := range before {
		g.members.remove(key, n)
	}
	for _, key := range now {
		g.members.add(key, n)
	}
	if n.key.Kind == KindTask {
		g.dependencies.track(n, slices.Concat([]Key{n.key}, before, now))
	} else if group := g.nodes[n.key.group()]; group != nil {
		g.invalidateUsers(group)
	}
}

// influence is all that a shared object passes on to the tasks that use it.
type influence struct {
	digest            string
	broken, sensitive bool
	// guessed has a byte for each of a Gateway's rules.
	guessed string
}

func (n *node) influence() influence {
	doc := n.document()
	if doc == nil {
		return influence{}
	}
	i := influence{broken: n.isBroken(), sensitive: doc.sensitive}
	switch {
	case doc.workspace != nil:
		i.digest = doc.workspace.Digest
	case doc.model != nil:
		i.digest = doc.model.Digest
	case n.gateway != nil:
		guessed := make([]byte, len(n.gateway.Egress))
		for at, rule := range n.gateway.Egress {
			if n.gateway.guessed.has(targetOf(rule)) {
				guessed[at] = 1
			}
		}
		i.digest, i.guessed = n.gateway.Digest, string(guessed)
	}
	return i
}

// isBroken reports whether an error keeps others from using the object, which has a document.
func (n *node) isBroken() bool {
	return n.document().broken || n.key.Kind == KindGateway && n.gateway == nil
}

func (g *graph) refresh(n *node, r *resolver) {
	previous := n.uses
	for _, used := range previous {
		delete(used.users, n)
		delete(used.extenders, n)
	}
	g.layers.claims.count(n.meets, -1)
	delete(g.circular, n)
	n.uses, n.task, n.gateway, n.problems, n.meets = nil, nil, nil, nil, nil
	n.refreshing = true
	if doc := n.document(); doc != nil {
		for _, repeat := range n.documents[1:] {
			fix := "rename or remove one"
			if matrix := cmp.Or(doc.Matrix, repeat.Matrix); matrix != "" {
				fix += "; the matrix of " + quote(matrix) + " gives a member this name"
			}
			n.fail(errorAt(repeat.Position, fmt.Sprintf("%s is already defined at %s", n.key, doc.location()), fix))
		}
		r.resolve(n, doc)
		r.config.scope.allowance.spendOnNode(n)
	} else {
		g.dependencies.assign(n, nil)
	}
	n.refreshing = false
	g.layers.claims.count(n.meets, +1)
	if now := n.influence(); now != n.passed {
		n.passed = now
		g.invalidateUsers(n)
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
		names := set[string]{}
		for n := range g.members.at(key.group()) {
			names.add(cmp.Or(n.document().Matrix, n.key.Name))
		}
		suggestions[key] = DidYouMean(key.Name, slices.Collect(maps.Keys(names)))
	}
	errs := append(g.extendsCycles(), g.dependencies.findCycles()...)
	for _, p := range problems {
		p.Fix = cmp.Or(suggestions[p.missing], p.Fix)
		errs = append(errs, p.Diagnostic)
	}
	return errs
}
