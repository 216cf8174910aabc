package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/launch"
)

// Until is what a task waits for in another.
type Until string

// The states to wait for.
const (
	UntilReady     Until = "Ready"
	UntilSucceeded Until = "Succeeded"
)

// Dependency is a task that must come first.
type Dependency struct {
	Key
	Until Until `json:"until"`
}

// dependsOn is one list as it is written.
type dependsOn struct {
	// wishes have a name or a glob, and no atespace where it is the dependent's own.
	wishes []Dependency
	places []Position
}

func (v value) dependsOn() *dependsOn {
	if !v.isSet() {
		return nil
	}
	list := &dependsOn{}
	for _, item := range v.list() {
		task, until := item, ""
		if item.is(yaml.MappingNode) {
			f := item.fields("task", "until")
			task, until = f.get("task"), f.get("until").oneOf(string(UntilReady), string(UntilSucceeded))
		}
		key := Key{Kind: KindTask, Name: task.required().word()}
		atespace, name, qualified := strings.Cut(key.Name, "/")
		if qualified {
			key.Atespace, key.Name = atespace, name
		}
		if isNamePattern(key.Name) && (!qualified || egress.IsLabel(atespace)) {
			list.wishes = append(list.wishes, Dependency{key, cmp.Or(Until(until), UntilReady)})
			list.places = append(list.places, task.position())
		} else if task.isSet() {
			task.fail("must name a task", "write NAME, a glob, or ATESPACE/NAME")
		}
	}
	return list
}

// prerequisites is what one list of wishes comes to. All tasks with those wishes share it.
type prerequisites struct {
	// text is its key in byWishes.
	text   string
	wishes []Dependency
	// matches holds the tasks that each wish names.
	matches []set[*node]
	users   set[*node]
	// tasks, list and hash follow from matches, unless outdated.
	tasks    []*node
	list     []Dependency
	hash     string
	outdated bool
}

// dependencies tracks who waits for whom.
type dependencies struct {
	graph    *graph
	byWishes map[string]*prerequisites
	// searching leads to the lists from the keys under which their wishes are looked up.
	searching index[Key, *prerequisites]
	waiting   map[*node]waiter
	// cycles is up to date unless rewired.
	cycles  []Diagnostic
	rewired bool
}

type waiter struct {
	*prerequisites
	source *dependsOn
}

func newDependencies(g *graph) *dependencies {
	return &dependencies{graph: g, byWishes: map[string]*prerequisites{}, searching: index[Key, *prerequisites]{}, waiting: map[*node]waiter{}}
}

// track invalidates the tasks that wait for one which came or went under the given keys.
func (d *dependencies) track(n *node, keys []Key) {
	for _, key := range keys {
		for p := range d.searching.at(key) {
			if p.rematch(n) && !p.outdated {
				p.outdated, d.rewired = true, true
				for user := range p.users {
					d.graph.invalidate(user)
				}
			}
		}
	}
}

// searchKey is the key under which the graph has all tasks that a wish may name.
func (wish Dependency) searchKey() Key {
	if egress.IsLabel(wish.Name) {
		return wish.Key
	}
	return wish.group()
}

// rematch reports whether the task is, or was, one of those waited for.
func (p *prerequisites) rematch(n *node) (concerned bool) {
	for i, wish := range p.wishes {
		concerned = concerned || p.matches[i].has(n)
		delete(p.matches[i], n)
		if doc := n.document(); doc != nil && doc.Atespace == wish.Atespace && doc.answersTo(wish.Name) {
			p.matches[i].add(n)
			concerned = true
		}
	}
	return concerned
}

// assign makes the task wait for what source lists, and returns that. Source may be nil.
func (d *dependencies) assign(n *node, source *dependsOn) *prerequisites {
	if orZero(source).wishes == nil {
		source = nil
	}
	current := d.waiting[n]
	if current.source != source {
		current = d.rewire(n, current, source)
	}
	if source == nil {
		return nil
	}
	current.refresh()
	for i, wish := range current.wishes {
		if len(current.matches[i]) == 0 {
			n.problems = append(n.problems, problem{Diagnostic: errorAt(source.places[i],
				fmt.Sprintf("dependsOn names no task: nothing in the atespace %s matches %s", wish.Atespace, quote(wish.Name)),
				"define it, or correct the name"), missing: wish.Key})
		}
	}
	return current.prerequisites
}

func (d *dependencies) rewire(n *node, before waiter, source *dependsOn) waiter {
	var now waiter
	delete(d.waiting, n)
	if source != nil {
		now = waiter{d.prerequisitesOf(source, n.key.Atespace), source}
		now.users.add(n)
		d.waiting[n] = now
	}
	if now.prerequisites == before.prerequisites {
		// The same wishes may stand on another line, which the error for a cycle names.
		d.rewired = d.rewired || d.cycles != nil
		return now
	}
	d.rewired = true
	if before.source == nil {
		return now
	}
	delete(before.users, n)
	if len(before.users) == 0 {
		delete(d.byWishes, before.text)
		for _, wish := range before.wishes {
			d.searching.remove(wish.searchKey(), before.prerequisites)
		}
	}
	return now
}

func (d *dependencies) prerequisitesOf(source *dependsOn, atespace string) *prerequisites {
	wishes := slices.Clone(source.wishes)
	for i := range wishes {
		wishes[i].Atespace = cmp.Or(wishes[i].Atespace, atespace)
	}
	text := string(mustMarshal(wishes))
	if p := d.byWishes[text]; p != nil {
		return p
	}
	p := &prerequisites{text: text, wishes: wishes, users: set[*node]{}, outdated: true}
	for _, wish := range wishes {
		d.searching.add(wish.searchKey(), p)
		matches := set[*node]{}
		for n := range d.graph.called(wish.searchKey()) {
			if n.document().answersTo(wish.Name) {
				matches.add(n)
			}
		}
		p.matches = append(p.matches, matches)
	}
	d.byWishes[text] = p
	return p
}

func (p *prerequisites) refresh() {
	if !p.outdated {
		return
	}
	until := map[*node]Until{}
	for i, wish := range p.wishes {
		for n := range p.matches[i] {
			if until[n] != UntilSucceeded {
				until[n] = wish.Until
			}
		}
	}
	p.tasks = slices.SortedFunc(maps.Keys(until), compareNodes)
	p.list = make([]Dependency, len(p.tasks))
	for i, n := range p.tasks {
		p.list[i] = Dependency{n.key, until[n]}
	}
	p.hash, p.outdated = launch.Digest(mustMarshal(p.list)), false
}

func compareNodes(a, b *node) int { return a.key.Compare(b.key) }
