package manifest

import (
	"iter"
	"maps"
)

type set[T comparable] map[T]struct{}

func (s set[T]) add(item T) { s[item] = struct{}{} }

func (s set[T]) has(item T) bool {
	_, ok := s[item]
	return ok
}

// index maps a key to a set, and keeps no empty set.
type index[K, V comparable] map[K]set[V]

func (x index[K, V]) add(key K, item V) {
	items := x[key]
	if items == nil {
		items = set[V]{}
		x[key] = items
	}
	items.add(item)
}

func (x index[K, V]) remove(key K, item V) {
	delete(x[key], item)
	if len(x[key]) == 0 {
		delete(x, key)
	}
}

func (x index[K, V]) at(key K) iter.Seq[V] { return maps.Keys(x[key]) }

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}
