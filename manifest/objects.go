package manifest

import (
	"iter"

	"github.com/tidwall/btree"
)

// Objects are those of one kind, by key. They never change, so any goroutine may read them.
// The next revision's share all that it does not edit. The zero value is empty.
type Objects[T any] struct{ tree *btree.BTreeG[keyed[T]] }

type keyed[T any] struct {
	key    Key
	object *T
}

// Get returns nil for a key that names no object.
func (o Objects[T]) Get(key Key) *T {
	if o.tree == nil {
		return nil
	}
	found, _ := o.tree.Get(keyed[T]{key: key})
	if found.key.Kind != key.Kind {
		return nil
	}
	return found.object
}

// Len counts the objects.
func (o Objects[T]) Len() int {
	if o.tree == nil {
		return 0
	}
	return o.tree.Len()
}

// All yields the objects in the order of their keys.
func (o Objects[T]) All() iter.Seq2[Key, *T] {
	return func(yield func(Key, *T) bool) {
		if o.tree != nil {
			o.tree.Scan(func(e keyed[T]) bool { return yield(e.key, e.object) })
		}
	}
}

// Keys lists the keys in their order.
func (o Objects[T]) Keys() []Key {
	keys := make([]Key, 0, o.Len())
	for key := range o.All() {
		keys = append(keys, key)
	}
	return keys
}

// draft returns a copy that put may edit, until it is shown to anyone.
func (o Objects[T]) draft() Objects[T] {
	if o.tree != nil {
		return Objects[T]{o.tree.Copy()}
	}
	less := func(a, b keyed[T]) bool {
		if a.key.Atespace != b.key.Atespace {
			return a.key.Atespace < b.key.Atespace
		}
		return a.key.Name < b.key.Name
	}
	return Objects[T]{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

// put stores next, or nothing if it is nil, and reports whether that is a change.
func (o Objects[T]) put(key Key, next *T, same func(a, b *T) bool) bool {
	if next == nil {
		_, existed := o.tree.Delete(keyed[T]{key: key})
		return existed
	}
	previous, existed := o.tree.Set(keyed[T]{key, next})
	return !existed || !same(previous.object, next)
}
