package store

import (
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/tidwall/btree"
	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
)

// Kind tells one table's rows from another's in the file.
type Kind byte

// Table maps keys of at most 255 bytes to messages, which nobody edits once they are in it.
// The caller keeps a write from overlapping any other use. A write is durable after Store.Sync.
type Table[M proto.Message] struct {
	store   *Store
	kind    Kind
	entries btree.Map[string, entry]
}

// entry is not generic, so that the map is compiled once for all tables.
type entry struct {
	row     uint64
	message proto.Message
}

// Load reads the table of one kind.
func Load[M proto.Message](s *Store, kind Kind) (*Table[M], error) {
	table := &Table[M]{store: s, kind: kind}
	err := s.db.View(func(tx *bolt.Tx) error { return tx.Bucket(rowsBucket).ForEach(table.load) })
	if err != nil {
		return nil, fmt.Errorf("%s %w: %w", s.db.Path(), ErrDamaged, err)
	}
	return table, nil
}

func (t *Table[M]) load(row, value []byte) error {
	if len(value) < 2 || len(value) < 2+int(value[1]) {
		return fmt.Errorf("row %x is cut short", row)
	}
	if Kind(value[0]) != t.kind {
		return nil
	}
	var zero M
	message := zero.ProtoReflect().New().Interface().(M)
	keyEnd := 2 + int(value[1])
	if err := proto.Unmarshal(value[keyEnd:], message); err != nil {
		return fmt.Errorf("row %x: %w", row, err)
	}
	t.entries.Set(string(value[2:keyEnd]), entry{binary.BigEndian.Uint64(row), message})
	return nil
}

// Kind is what the table was loaded with.
func (t *Table[M]) Kind() Kind { return t.kind }

// Get returns the message under key.
func (t *Table[M]) Get(key string) (M, bool) {
	found, _ := t.entries.Get(key)
	message, ok := found.message.(M)
	return message, ok
}

// Put adds or replaces the message under key.
func (t *Table[M]) Put(key string, message M) {
	old, _ := t.entries.Get(key)
	t.entries.Set(key, entry{t.store.enqueue(old.row, change{t.kind, key, message}), message})
}

// Delete removes key, if it is there.
func (t *Table[M]) Delete(key string) {
	if old, ok := t.entries.Delete(key); ok {
		t.store.enqueue(old.row, change{})
	}
}

// From yields the entries at and after key, in order.
func (t *Table[M]) From(key string) iter.Seq2[string, M] {
	return func(yield func(string, M) bool) {
		t.entries.Ascend(key, func(key string, e entry) bool { return yield(key, e.message.(M)) })
	}
}
