package manifest

import (
	"iter"

	"github.com/tidwall/btree"
)

// Objects are those of one kind, by key. They never change, so any goroutine may read them.
// The next revision's share all that it does not edit. The zero value is empty.
type Objects[T any] struct{ tree objectTree }

// Get returns nil for a key that names no object.
func (o Objects[T]) Get(key Key) *T {
	if o.tree == nil {
		return nil
	}
	object, _ := o.tree.get(key).(*T)
	return object
}

// Len counts the objects.
func (o Objects[T]) Len() int {
	if o.tree == nil {
		return 0
	}
	return o.tree.len()
}

// All yields the objects in the order of their keys.
func (o Objects[T]) All() iter.Seq2[Key, *T] {
	return func(yield func(Key, *T) bool) {
		if o.tree != nil {
			o.tree.scan(func(key Key, object any) bool { return yield(key, object.(*T)) })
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
		return Objects[T]{o.tree.copy()}
	}
	return Objects[T]{newObjectTree()}
}

// put stores next, or nothing if it is nil, and reports whether that is a change.
func (o Objects[T]) put(key Key, next *T, same func(a, b *T) bool) bool {
	if next == nil {
		return o.tree.delete(key)
	}
	previous, existed := o.tree.set(key, next).(*T)
	return !existed || !same(previous, next)
}

// objectTree hides the generic tree. Each package that imports this one would otherwise
// compile it again for each kind, which takes seconds.
type objectTree interface {
	get(Key) any
	set(key Key, object any) (previous any)
	delete(Key) (existed bool)
	scan(yield func(Key, any) bool)
	len() int
	copy() objectTree
}

type keyed struct {
	key    Key
	object any
}

type keyedTree struct{ tree *btree.BTreeG[keyed] }

//go:noinline
func newObjectTree() objectTree {
	less := func(a, b keyed) bool {
		if a.key.Atespace != b.key.Atespace {
			return a.key.Atespace < b.key.Atespace
		}
		return a.key.Name < b.key.Name
	}
	return keyedTree{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

func (t keyedTree) get(key Key) any {
	found, _ := t.tree.Get(keyed{key: key})
	if found.key.Kind != key.Kind {
		return nil
	}
	return found.object
}

func (t keyedTree) set(key Key, object any) any {
	previous, _ := t.tree.Set(keyed{key, object})
	return previous.object
}

func (t keyedTree) delete(key Key) bool {
	_, existed := t.tree.Delete(keyed{key: key})
	return existed
}

func (t keyedTree) scan(yield func(Key, any) bool) {
	t.tree.Scan(func(e keyed) bool { return yield(e.key, e.object) })
}

func (t keyedTree) len() int         { return t.tree.Len() }
func (t keyedTree) copy() objectTree { return keyedTree{t.tree.Copy()} }
