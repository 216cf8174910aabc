package manifest

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"
)

// KindSettings is axsync's own kind: the settings that a team keeps beside its manifests.
// A Fleet has no such objects, since they are folded into its Tasks and Gateways.
const KindSettings Kind = "Settings"

const (
	settingsGroup   = "axsync.io"
	settingsVersion = settingsGroup + "/v1"
	// defaultSettingsName is that of a Settings document which gives none.
	defaultSettingsName = "settings"
)

func (v value) settingsLayer(source Key) *layer {
	f := v.fields("tasks", "gateways")
	l := &layer{source: source}
	l.readTasks(f.get("tasks"))
	l.readGateways(f.get("gateways"))
	return l
}

func (doc *document) settingsLayer() *layer {
	if doc == nil {
		return nil
	}
	return doc.layer
}

// lostSettings has an error for each Settings document of the last valid revision that is gone
// with no proof of its removal. Nothing refers to one, so nothing else would miss it.
func (l *Loader) lostSettings(fsys fs.FS) map[Key]Diagnostic {
	lost := map[Key]Diagnostic{}
	unread := sync.OnceValue(func() *passedOver { return l.passedOver(fsys) })
	for _, n := range l.graph.pending {
		isGone := n.key.Kind == KindSettings && n.publishedIn != "" && n.document() == nil
		if !isGone || l.config.unusable || len(l.tree.invalid) > 0 || unread() == nil {
			continue
		}
		if err := unread().proveAbsent(n.key, n.publishedIn); err != nil {
			lost[n.key] = errorAt(Position{File: n.publishedIn}, n.key.String()+" is gone, and "+err.Error(), "")
		}
	}
	return lost
}

// proveMatrixGone is for a task that may have been a member of a matrix, whose Task now stands
// alone in file: the matrix may be in a Settings document that was not read.
func (p *passedOver) proveMatrixGone(key Key, file string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.search == nil {
		p.search = newSearch(p)
	}
	places := slices.DeleteFunc(slices.Clone(p.search.blindSpots), func(spot unreadPlace) bool { return path.Dir(spot.path) != path.Dir(file) })
	for defined, place := range p.search.defined {
		if defined.group() == (Key{Kind: KindSettings, Atespace: key.Atespace}) {
			places = append(places, *place)
		}
	}
	if len(places) == 0 {
		return nil
	}
	first := slices.MinFunc(places, func(a, b unreadPlace) int { return cmp.Compare(a.path, b.path) })
	return fmt.Errorf("its matrix may be in %s, which is not read: %s; %s", first.path, first.cause, removalFix)
}

// outranked warns of each value that can never count, because the defaults give that setting.
func (l *layer) outranked(defaults assignments) []Diagnostic {
	var warnings []Diagnostic
	for _, entry := range l.tasks {
		for _, own := range entry.gives {
			if slices.ContainsFunc(defaults, func(other assignment) bool { return other.setting == own.setting }) {
				warnings = append(warnings, warningAt(own.at, own.setting+" has no effect: "+ConfigFile+" outranks a Settings document, and its defaults give one",
					"change it there, or leave it to the teams"))
			}
		}
	}
	return warnings
}

// invalidateMatches invalidates the objects of a kind that any of the entries matches.
// They are from Settings documents, so each names its atespace.
func invalidateMatches[T any](g *graph, kind Kind, entries []*layerEntry[T]) {
	var changed entryIndex[T]
	// A group is searched once, however many globs it has.
	searches := set[Key]{}
	for _, entry := range entries {
		changed.add(entry)
		key := Key{kind, entry.Atespace, entry.Name}
		if _, isWhole := literalPrefix(entry.Name); !isWhole {
			key = key.group()
		}
		searches.add(key)
	}
	for key := range searches {
		for n := range g.called(key) {
			if !n.stale && changed.matching(n.document().Object) != nil {
				g.invalidate(n)
			}
		}
	}
}

// rematrix reads again the files with Tasks whose matrix a Settings document has changed. It
// takes the warnings so far, and returns those that hold now.
func (l *Loader) rematrix(fsys fs.FS, warnings []Diagnostic) []Diagnostic {
	var changed entryIndex[*matrix]
	for _, n := range l.graph.stale {
		if n.key.Kind != KindSettings {
			continue
		}
		n.sortDocuments()
		now := orZero(n.document().settingsLayer())
		for _, entry := range l.config.scope.matrices.replace(n.key, now.matrices()) {
			// A member's labels may differ from its Task's, so the name alone decides.
			changed.add(&layerEntry[*matrix]{Selector: Selector{Kind: KindTask, Name: entry.Name, Atespace: entry.Atespace}})
		}
	}
	if len(changed.placed) == 0 {
		return warnings
	}
	var outdated, current []*file
	paths := set[string]{}
	for _, f := range l.tree.files {
		isMatched := slices.ContainsFunc(f.documents, func(doc *document) bool { return changed.matching(doc.Object) != nil })
		if f.source != "" && (isMatched || f.templates != nil || f.errors != nil) {
			again := new(*f)
			again.parsed = parsed{}
			outdated, current = append(outdated, f), append(current, again)
			paths.add(f.path)
		}
	}
	readAll(fsys, current, nil, l.config.scope)
	warnings = slices.DeleteFunc(warnings, func(warning Diagnostic) bool { return paths.has(warning.File) })
	return append(warnings, l.replace(outdated, current)...)
}
