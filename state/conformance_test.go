package state

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		testbed.Check(t, err)
		return value
	}
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func openTarget(ctx context.Context, target string) (Store, error) {
	if strings.Contains(target, "://") {
		return Redis{URL: target}.Open(ctx)
	}
	return OpenSQLite(ctx, target)
}

func open(t testing.TB, target string) Store {
	t.Helper()
	store := must(openTarget(t.Context(), target))(t)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func acquire(t testing.TB, store Store, owner Owner) Lease {
	t.Helper()
	lease := must(store.Acquire(t.Context(), owner, "the test"))(t)
	t.Cleanup(func() { _ = lease.Release(t.Context()) })
	return lease
}

func sqlitePath(t testing.TB) string { return filepath.Join(t.TempDir(), "state.db") }

func taskRecords(count int) []*Record {
	records := make([]*Record, count)
	for i := range records {
		name := fmt.Sprintf("task-%06d", i)
		records[i] = &Record{
			Key:  manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: name},
			File: "tasks/" + name + ".yaml", Commit: strings.Repeat("c", 40), Created: time.Unix(1e9, 0).UTC(),
			Task: &Task{UID: strings.Repeat("u", 36), Template: name + "-0123456789", OwnHash: "0123456789abcdef", Gateway: "web", EgressDigest: "0123456789abcdef"},
		}
	}
	return records
}

func byKey(records ...*Record) map[manifest.Key]*Record {
	result := map[manifest.Key]*Record{}
	for _, record := range records {
		result[record.Key] = record
	}
	return result
}

func keysOfRecords(records []*Record) (keys []manifest.Key) {
	for _, record := range records {
		keys = append(keys, record.Key)
	}
	return keys
}

var backends = map[string]func(testing.TB) string{"SQLite": sqlitePath, "Redis": testbed.Redis, "ACL": redisWithACL, "Cluster": redisCluster}

// Each behaviour gets two connections to one store, and an owner of its own.
var behaviours = map[string]func(t *testing.T, writer, reader Store, owner Owner){
	"an unknown owner has nothing": func(t *testing.T, _, reader Store, owner Owner) {
		same(t, must(reader.Head(t.Context(), owner))(t), Head{})
		same(t, must(reader.Records(t.Context(), owner))(t), nil)
		same(t, must(reader.Lookup(t.Context(), owner, nil))(t), nil)
		same(t, must(reader.History(t.Context(), owner, 5))(t), nil)
		same(t, must(reader.Follower(t.Context(), owner))(t), "")
	},
	"a large batch puts, then deletes, for its owner alone": func(t *testing.T, writer, reader Store, owner Owner) {
		records := taskRecords(pageSize*partsPerPipeline + 701)
		testbed.Check(t, acquire(t, writer, owner+"/other").Write(t.Context(), Batch{Put: records[:1]}))
		testbed.Check(t, acquire(t, writer, owner).Write(t.Context(), Batch{Put: records, Delete: keysOfRecords(records[:700]), Head: &Head{Stamp: "a"}}))
		same(t, len(must(reader.Records(t.Context(), owner))(t)), len(records)-700)
		same(t, must(reader.Lookup(t.Context(), owner, keysOfRecords(records[:1100])))(t), byKey(records[700:1100]...))
		same(t, must(reader.Records(t.Context(), owner+"/other"))(t), byKey(records[0]))
		same(t, must(reader.Head(t.Context(), owner))(t), Head{Stamp: "a"})
	},
	"a put replaces a record and keeps the head": func(t *testing.T, writer, reader Store, owner Owner) {
		lease, records := acquire(t, writer, owner), taskRecords(2)
		testbed.Check(t, lease.Write(t.Context(), Batch{Put: records, Head: &Head{Stamp: "a"}}))
		records[0].Task = &Task{Error: "é \x00 <'\">"}
		testbed.Check(t, lease.Write(t.Context(), Batch{Put: records[:1]}))
		testbed.Check(t, lease.Write(t.Context(), Batch{}))
		same(t, must(reader.Records(t.Context(), owner))(t), byKey(records...))
		same(t, must(reader.Head(t.Context(), owner))(t), Head{Stamp: "a"})
	},
	"a search goes on past an order that was recorded late": func(t *testing.T, writer, reader Store, owner Owner) {
		lease := acquire(t, writer, owner)
		for _, hour := range []int64{1, 4, 2} {
			testbed.Check(t, lease.Write(t.Context(), Batch{Apply: &Apply{Time: time.Unix(hour*3600, 0).UTC()}}))
		}
		for _, limit := range []int{1, MaxHistory} {
			found, _, err := Query{Since: time.Unix(3*3600, 0)}.Search(t.Context(), reader, owner, limit)
			testbed.Check(t, err)
			same(t, found, []Apply{{Time: time.Unix(4*3600, 0).UTC()}})
		}
	},
	"history is bounded and newest first": func(t *testing.T, writer, reader Store, owner Owner) {
		lease := acquire(t, writer, owner)
		for i := range keptHistory + 2 {
			testbed.Check(t, lease.Write(t.Context(), Batch{Apply: &Apply{Failed: i}}))
		}
		same(t, must(reader.History(t.Context(), owner, 2))(t), []Apply{{Failed: keptHistory + 1}, {Failed: keptHistory}})
		same(t, len(must(reader.History(t.Context(), owner, 2*keptHistory))(t)), keptHistory)
		same(t, must(reader.History(t.Context(), owner, 0))(t), nil)
	},
	"a released lease neither writes nor frees the next": func(t *testing.T, writer, reader Store, owner Owner) {
		old := acquire(t, writer, owner)
		testbed.Check(t, old.Check())
		testbed.Check(t, old.Release(t.Context()))
		acquire(t, reader, owner)
		testbed.Check(t, old.Release(t.Context()))
		wantLost(t, old.Check())
		wantLost(t, old.Write(t.Context(), Batch{Head: &Head{Stamp: "late"}}))
		same(t, must(reader.Head(t.Context(), owner))(t), Head{})
		wantHeld(t, writer, owner, "the test")
	},
	"one of many racers gets the lease, and the rest learn its name": func(t *testing.T, writer, _ Store, owner Owner) {
		var group sync.WaitGroup
		var winners atomic.Int32
		names := make([]string, 16)
		for i := range names {
			group.Go(func() {
				lease, err := writer.Acquire(t.Context(), owner, strconv.Itoa(i))
				if held, ok := errors.AsType[*HeldError](err); ok {
					names[i] = held.Holder
				} else if err == nil {
					t.Cleanup(func() { _ = lease.Release(t.Context()) })
					names[i] = strconv.Itoa(i)
					winners.Add(1)
				}
			})
		}
		group.Wait()
		same(t, winners.Load(), 1)
		for _, name := range names {
			wantHeld(t, writer, owner, name)
		}
	},
	"an announcement is withdrawn or expires": func(t *testing.T, writer, reader Store, owner Owner) {
		testbed.Check(t, writer.Announce(t.Context(), owner, "loop", time.Hour))
		same(t, must(reader.Follower(t.Context(), owner))(t), "loop")
		testbed.Check(t, writer.Announce(t.Context(), owner, "", time.Hour))
		same(t, must(reader.Follower(t.Context(), owner))(t), "")
		testbed.Check(t, writer.Announce(t.Context(), owner, "loop", 20*time.Millisecond))
		testbed.Eventually(t, func() error {
			if must(reader.Follower(t.Context(), owner))(t) != "" {
				return errors.New("still announced")
			}
			return nil
		})
	},
}

func wantLost(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrLeaseLost) {
		t.Fatalf("got %v, want ErrLeaseLost", err)
	}
}

func wantHeld(t *testing.T, store Store, owner Owner, holder string) {
	t.Helper()
	_, err := store.Acquire(t.Context(), owner, "a latecomer")
	held, _ := errors.AsType[*HeldError](err)
	same(t, held, &HeldError{Owner: owner, Holder: holder})
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, start := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			target := start(t)
			writer, reader := open(t, target), open(t, target)
			t.Run("owners are those with a head, sorted", func(t *testing.T) {
				for owner, head := range map[Owner]*Head{"b": {}, "a/prod": {}, "a": {}, "headless": nil} {
					testbed.Check(t, acquire(t, writer, owner).Write(t.Context(), Batch{Put: taskRecords(1), Head: head}))
				}
				same(t, must(reader.Owners(t.Context()))(t), []Owner{"a", "a/prod", "b"})
			})
			t.Run("an erased owner has nothing left, and its neighbour has all", func(t *testing.T) {
				ctx, lease := t.Context(), acquire(t, writer, "a")
				testbed.Check(t, errors.Join(lease.Write(ctx, Batch{Apply: &Apply{By: "someone"}}), writer.Post(ctx, "a", "note"), lease.Erase(ctx)))
				same(t, must(reader.Owners(ctx))(t), []Owner{"a/prod", "b"})
				same(t, len(must(reader.Records(ctx, "a"))(t))+len(must(reader.History(ctx, "a", 1))(t))+len(must(reader.TakeNotes(ctx, "a"))(t)), 0)
				same(t, len(must(reader.Records(ctx, "a/prod"))(t)), 1)
				testbed.Check(t, lease.Release(ctx))
				same(t, errors.Is(lease.Erase(ctx), ErrLeaseLost), true)
			})
			for behaviour, test := range behaviours {
				t.Run(behaviour, func(t *testing.T) { test(t, writer, reader, Owner(behaviour)) })
			}
		})
	}
}

func init() { keptHistory = 100 }
