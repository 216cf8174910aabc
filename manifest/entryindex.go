package manifest

import (
	"slices"
	"strings"
)

// entryIndex finds the entries that match an object without trying the rest. The zero value is empty.
type entryIndex[T any] struct {
	shelves index[shelf, *layerEntry[T]]
	placed  map[*layerEntry[T]]shelf
	// prefixes counts the entries by the length of their shelf's prefix.
	prefixes [maxNameLength + 1]int
}

// shelf is one thing that is true of all objects that an entry matches. The zero shelf says nothing.
type shelf struct {
	// atespace is empty for a glob. Of the rest, at most one is set.
	atespace, name, prefix string
	label                  [2]string
}

// literalPrefix returns what a glob starts with, and whether that is all of it.
func literalPrefix(pattern string) (prefix string, isWhole bool) {
	if end := strings.IndexAny(pattern, `*?[{\`); end >= 0 {
		return pattern[:min(end, maxNameLength)], false
	}
	return pattern, true
}

// shelfFor chooses the emptiest of the shelves that would do.
func (x *entryIndex[T]) shelfFor(s Selector) shelf {
	var general shelf
	if atespace, isWhole := literalPrefix(s.Atespace); isWhole {
		general.atespace = atespace
	}
	prefix, isWhole := literalPrefix(s.Name)
	if isWhole {
		return shelf{atespace: general.atespace, name: prefix}
	}
	best := shelf{atespace: general.atespace, prefix: prefix}
	for key, value := range s.Labels {
		byLabel := shelf{atespace: general.atespace, label: [2]string{key, value}}
		if best == general || len(x.shelves[byLabel]) < len(x.shelves[best]) {
			best = byLabel
		}
	}
	return best
}

func (x *entryIndex[T]) add(entry *layerEntry[T]) {
	if x.placed == nil {
		x.shelves, x.placed = index[shelf, *layerEntry[T]]{}, map[*layerEntry[T]]shelf{}
	}
	at := x.shelfFor(entry.Selector)
	x.shelves.add(at, entry)
	x.placed[entry] = at
	x.prefixes[len(at.prefix)]++
}

func (x *entryIndex[T]) remove(entry *layerEntry[T]) {
	at := x.placed[entry]
	x.shelves.remove(at, entry)
	delete(x.placed, entry)
	x.prefixes[len(at.prefix)]--
}

// matching lists the entries that match, the one that outranks last.
func (x *entryIndex[T]) matching(object Object) []*layerEntry[T] {
	if len(x.placed) == 0 {
		return nil
	}
	var found []*layerEntry[T]
	search := func(at shelf) {
		for _, atespace := range [...]string{"", object.Atespace} {
			at.atespace = atespace
			for entry := range x.shelves[at] {
				if entry.Matches(object) {
					found = append(found, entry)
				}
			}
		}
	}
	search(shelf{})
	for _, name := range [...]string{object.Name, object.Matrix} {
		for length := 1; length <= min(len(name), maxNameLength); length++ {
			if x.prefixes[length] > 0 {
				search(shelf{prefix: name[:length]})
			}
		}
		if name != "" {
			search(shelf{name: name})
		}
	}
	for key, value := range object.Labels {
		search(shelf{label: [2]string{key, value}})
	}
	slices.SortFunc(found, func(a, b *layerEntry[T]) int { return a.compare(b.rank) })
	return slices.Compact(found)
}
