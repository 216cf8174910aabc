package state

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"sync"

	fastjson "github.com/segmentio/encoding/json"
	"golang.org/x/sync/errgroup"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/manifest"
)

// pageSize is how many records go in one Redis command, or to one goroutine.
const pageSize = 500

// row is a record as both stores keep it.
type row struct {
	key  string
	data []byte
}

func storedKey(key manifest.Key) string {
	return string(key.Kind) + "/" + key.Atespace + "/" + key.Name
}

func storedKeys(keys []manifest.Key) []string {
	stored := make([]string, len(keys))
	for i, key := range keys {
		stored[i] = storedKey(key)
	}
	return stored
}

func checkFormat(version int) error {
	if version > FormatVersion {
		return fmt.Errorf("the state has format %d, and this axsync reads up to format %d: upgrade axsync", version, FormatVersion)
	}
	return nil
}

// encodedBatch is made whole before anything is written, so a bad record stores nothing.
type encodedBatch struct {
	put         []row
	remove      []string
	head, apply []byte
}

func encodeBatch(batch Batch) (encoded encodedBatch, err error) {
	encoded.remove = storedKeys(batch.Delete)
	if encoded.head, err = encodeOptional(batch.Head); err != nil {
		return encoded, err
	}
	if encoded.apply, err = encodeOptional(batch.Apply); err != nil {
		return encoded, err
	}
	encoded.put, err = encodeRecords(batch.Put)
	return encoded, err
}

func encodeOptional[T any](value *T) ([]byte, error) {
	if value == nil {
		return nil, nil
	}
	return json.Marshal(value)
}

func encodeRecords(records []*Record) ([]row, error) {
	rows := make([]row, len(records))
	pages := (len(records) + pageSize - 1) / pageSize
	err := parallel.Each(context.Background(), pages, runtime.GOMAXPROCS(0), func(page int) error {
		start := page * pageSize
		for i, record := range records[start:min(start+pageSize, len(records))] {
			data, err := json.Marshal(record)
			if err != nil {
				return fmt.Errorf("the record of %s cannot be stored: %w", record.Key, err)
			}
			rows[start+i] = row{storedKey(record.Key), data}
		}
		return nil
	})
	return rows, err
}

// decodeRecords decodes the pages that fetch emits, in parallel, while it fetches the next.
func decodeRecords(owner Owner, fetch func(emit func([]row)) error) (map[manifest.Key]*Record, error) {
	var (
		group errgroup.Group
		mutex sync.Mutex
		pages [][]*Record
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	fetchErr := fetch(func(rows []row) {
		group.Go(func() error {
			page, err := decodePage(owner, rows)
			mutex.Lock()
			defer mutex.Unlock()
			pages = append(pages, page)
			return err
		})
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if fetchErr != nil {
		return nil, fetchErr
	}
	all := slices.Concat(pages...)
	records := make(map[manifest.Key]*Record, len(all))
	for _, record := range all {
		records[record.Key] = record
	}
	return records, nil
}

func decodePage(owner Owner, rows []row) ([]*Record, error) {
	records, common := make([]*Record, len(rows)), texts{}
	var stored storedRecord
	for i, row := range rows {
		stored = storedRecord{}
		// Each plan reads every record, and the standard decoder takes three times as long.
		if err := fastjson.Unmarshal(row.data, &stored); err != nil {
			return nil, damaged(owner, "record "+row.key, err)
		}
		record := stored.current()
		if storedKey(record.Key) != row.key {
			return nil, damaged(owner, "record "+row.key, fmt.Errorf("it describes %q", storedKey(record.Key)))
		}
		common.share(&record.Atespace, &record.Commit, &record.Checked)
		if task := record.Task; task != nil {
			common.share(&task.Image, &task.Pinned, &task.Gateway, &task.EgressDigest)
		}
		records[i] = record
	}
	return records, nil
}

// texts keeps one copy of what many records repeat.
type texts map[string]string

func (t texts) share(fields ...*string) {
	for _, field := range fields {
		if known, isKnown := t[*field]; isKnown {
			*field = known
		} else {
			t[*field] = *field
		}
	}
}

func decodeHead(owner Owner, data string) (Head, error) {
	var head storedHead
	if err := json.Unmarshal([]byte(data), &head); err != nil {
		return Head{}, damaged(owner, "head", err)
	}
	return head.current(), nil
}

func decodeHistory(owner Owner, entries []string) ([]Apply, error) {
	applies := make([]Apply, len(entries))
	for i, entry := range entries {
		if err := json.Unmarshal([]byte(entry), &applies[i]); err != nil {
			return nil, damaged(owner, fmt.Sprintf("history entry %d", i+1), err)
		}
	}
	return applies, nil
}

func damaged(owner Owner, what string, cause error) error {
	return fmt.Errorf("the stored %s of fleet %s is damaged: %w", what, owner, cause)
}
