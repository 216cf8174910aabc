package manifest

import (
	"cmp"
	"slices"
)

// layer is what axsync.yaml, or one Settings document, lays over the manifests.
type layer struct {
	// source is the Settings document, and zero for axsync.yaml.
	source   Key
	tasks    []*layerEntry[assignments]
	gateways []*layerEntry[gatewayEdit]
}

// layerEntry is one item of tasks or gateways, or the defaults.
type layerEntry[T any] struct {
	Selector
	rank
	at    Position
	gives T
}

// rank places an entry among those that match an object.
type rank struct {
	source Key
	order  int
}

func (r rank) isInSettings() bool { return r.source.Kind == KindSettings }

// compare puts last the entry that outranks: Settings documents by name, and then axsync.yaml.
func (r rank) compare(other rank) int {
	switch {
	case r.isInSettings() == other.isInSettings():
		return cmp.Or(r.source.Compare(other.source), cmp.Compare(r.order, other.order))
	case r.isInSettings():
		return -1
	}
	return +1
}

func (l *layer) readDefaults(v value) assignments {
	given := readTaskSettings(v.fields(settingNames("")...))
	l.addTaskEntry(Selector{Name: "*", Atespace: "*"}, v, given)
	return given
}

func (l *layer) readTasks(v value) {
	known := append([]string{"match"}, settingNames("")...)
	for _, item := range v.list() {
		f := item.fields(known...)
		l.addTaskEntry(l.selector(f.get("match")), item, readTaskSettings(f))
	}
}

func (l *layer) addTaskEntry(selector Selector, v value, given assignments) {
	l.tasks = append(l.tasks, &layerEntry[assignments]{selector, rank{l.source, len(l.tasks)}, v.position(), given})
}

func (l *layer) readGateways(v value) {
	for _, item := range v.list() {
		f := item.fields("match", "extends", "add", "remove", "tcp", "requests")
		l.gateways = append(l.gateways,
			&layerEntry[gatewayEdit]{l.selector(f.get("match")), rank{l.source, len(l.gateways)}, item.position(), readGatewayEdit(f)})
	}
}

// selector confines a Settings document to its own atespace.
func (l *layer) selector(match value) Selector {
	f := match.required().fields("name", "atespace", "labels")
	selector := selectorIn(f)
	if l.source.Kind != KindSettings {
		return selector
	}
	if f.get("atespace").isSet() && selector.Atespace != l.source.Atespace {
		f.get("atespace").fail("reaches beyond "+quote(l.source.Atespace)+", and a Settings document holds for its own atespace only",
			"leave it out, or move the entry to "+ConfigFile)
	}
	selector.Atespace = l.source.Atespace
	return selector
}

// matrices lists the entries that give a matrix, without their places, which no member depends on.
func (l *layer) matrices() []*layerEntry[*matrix] {
	var entries []*layerEntry[*matrix]
	for _, entry := range l.tasks {
		var given choices
		entry.gives.applyTo(&given)
		if given.matrix != nil {
			entries = append(entries, &layerEntry[*matrix]{Selector: entry.Selector, rank: rank{l.source, len(entries)}, gives: given.matrix})
		}
	}
	return entries
}

// layers holds the entries of all layers in force.
type layers struct {
	tasks    entryIndex[assignments]
	gateways entryIndex[gatewayEdit]
	claims   claims
}

// swap takes one layer out and puts another in. Either may be nil.
func (l *layers) swap(before, now *layer) {
	for _, entry := range orZero(before).tasks {
		l.tasks.remove(entry)
		l.claims.withdraw(entry.gives.claims())
	}
	for _, entry := range orZero(before).gateways {
		l.gateways.remove(entry)
		l.claims.withdraw(entry.gives.claims())
	}
	for _, entry := range orZero(now).tasks {
		l.tasks.add(entry)
		l.claims.make(entry.gives.claims())
	}
	for _, entry := range orZero(now).gateways {
		l.gateways.add(entry)
		l.claims.make(entry.gives.claims())
	}
}

// choose applies the entries that match a task, the one that outranks last.
func (l *layers) choose(chosen *choices) {
	for _, entry := range l.tasks.matching(chosen.Object) {
		entry.gives.applyTo(chosen)
		if entry.isInSettings() && !slices.Contains(chosen.layerFiles, entry.at.File) {
			chosen.layerFiles = append(chosen.layerFiles, entry.at.File)
		}
	}
}
