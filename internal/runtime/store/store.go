// Package store keeps the embedded runtime's objects: ordered tables in memory, and a
// bbolt file that follows them. Writes that arrive together share one sync.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
)

// formatVersion covers the layout: in the bucket "rows", a big-endian row number maps to
// a Kind, the length of the key in one byte, the key, and the protobuf message.
// Numbered rows put a burst of writes on a few neighbouring pages, whatever the names are.
const formatVersion = "1"

const retryInterval = time.Second

var (
	rowsBucket     = []byte("rows")
	settingsBucket = []byte("settings")
	formatSetting  = []byte("format")
)

// Store is one open file.
type Store struct {
	db      *bolt.DB
	wake    chan struct{}
	stopped chan struct{}

	mu      sync.Mutex
	lastRow uint64
	pending *batch
	latest  *batch // the last that was handed to the disk
	// failure is that of the last batch, whose changes then go with the next.
	failure error
	// promised says that the mark of behind.go is set; lost, that the last process left it so.
	promised, lost bool
	closed         bool
}

// A change without a message deletes its row.
type change struct {
	kind    Kind
	key     string
	message proto.Message
}

type batch struct {
	changes map[uint64]change
	written chan struct{}
	err     error
}

// Open opens or creates the file at path.
func Open(path string) (*Store, error) {
	if err := Check(path); err != nil {
		return nil, err
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		Timeout: time.Second, NoFreelistSync: true, FreelistType: bolt.FreelistMapType, InitialMmapSize: 64 << 20,
	})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	db.AllocSize = 1 << 20
	s := &Store{db: db, wake: make(chan struct{}, 1), stopped: make(chan struct{})}
	if err := errors.Join(db.Update(s.initialize), s.openMark()); err != nil {
		return nil, errors.Join(fmt.Errorf("opening %s: %w", path, err), db.Close())
	}
	go s.writeBatches()
	return s, nil
}

func (s *Store) initialize(tx *bolt.Tx) error {
	settings, err := tx.CreateBucketIfNotExists(settingsBucket)
	if err != nil {
		return err
	}
	if format := settings.Get(formatSetting); format != nil && string(format) != formatVersion {
		return fmt.Errorf("it has format %s, and this release reads format %s: use a newer axsync", format, formatVersion)
	}
	rows, err := tx.CreateBucketIfNotExists(rowsBucket)
	if err != nil {
		return err
	}
	if last, _ := rows.Cursor().Last(); last != nil {
		s.lastRow = binary.BigEndian.Uint64(last)
	}
	return settings.Put(formatSetting, []byte(formatVersion))
}

// Setting returns what SetSetting stored, or "".
func (s *Store) Setting(name string) (value string, err error) {
	err = s.db.View(func(tx *bolt.Tx) error {
		value = string(tx.Bucket(settingsBucket).Get([]byte(name)))
		return nil
	})
	return value, err
}

// SetSetting returns once the value is on disk.
func (s *Store) SetSetting(name, value string) error {
	return s.db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket(settingsBucket).Put([]byte(name), []byte(value))
	})
}

// IsFailing reports whether the last write failed. Its changes are tried again until they are stored.
func (s *Store) IsFailing() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure != nil
}

// Sync waits until every change made so far is on disk, or a new try has failed.
func (s *Store) Sync() error {
	s.mu.Lock()
	if s.failure != nil && !s.closed {
		s.openBatch()
	}
	last := s.pending
	if last == nil {
		last = s.latest
	}
	s.mu.Unlock()
	if last == nil {
		return nil
	}
	<-last.written
	return last.err
}

// Close writes what is left. No table may change during or after it.
func (s *Store) Close() error {
	err := s.Sync()
	s.mu.Lock()
	s.closed = true
	close(s.wake)
	s.mu.Unlock()
	<-s.stopped
	return errors.Join(err, s.db.Close())
}

// enqueue gives a change with row 0 a new row, and returns the row.
func (s *Store) enqueue(row uint64, c change) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if row == 0 {
		s.lastRow++
		row = s.lastRow
	}
	s.openBatch()
	s.pending.changes[row] = c
	return row
}

// openBatch needs s.mu.
func (s *Store) openBatch() {
	if s.pending == nil {
		s.pending = &batch{changes: map[uint64]change{}, written: make(chan struct{})}
		s.wake <- struct{}{}
	}
}

func (s *Store) writeBatches() {
	defer close(s.stopped)
	retry := time.AfterFunc(retryInterval, func() { _ = s.Sync() })
	defer retry.Stop()
	var unwritten map[uint64]change
	for range s.wake {
		s.mu.Lock()
		next := s.pending
		s.pending, s.latest = nil, next
		s.mu.Unlock()
		// Later changes may build on those that failed, so they are written together.
		if unwritten != nil {
			maps.Copy(unwritten, next.changes)
			next.changes, unwritten = unwritten, nil
		}
		if err := s.db.Update(next.write); err != nil {
			next.err, unwritten = fmt.Errorf("writing %s: %w", s.db.Path(), err), next.changes
			retry.Reset(retryInterval)
		}
		s.mu.Lock()
		s.failure = next.err
		if s.failure == nil && s.promised {
			s.promised = s.renameMark(behindSuffix, levelSuffix) != nil
		}
		s.mu.Unlock()
		close(next.written)
	}
}

func (b *batch) write(tx *bolt.Tx) error {
	rows := tx.Bucket(rowsBucket)
	rows.FillPercent = 0.9
	for _, row := range slices.Sorted(maps.Keys(b.changes)) {
		if err := b.changes[row].write(rows, binary.BigEndian.AppendUint64(nil, row)); err != nil {
			return err
		}
	}
	return nil
}

func (c change) write(rows *bolt.Bucket, row []byte) error {
	if c.message == nil {
		return rows.Delete(row)
	}
	value := make([]byte, 0, 2+len(c.key)+proto.Size(c.message))
	value = append(append(value, byte(c.kind), byte(len(c.key))), c.key...)
	value, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(value, c.message)
	if err != nil {
		return err
	}
	return rows.Put(row, value)
}
