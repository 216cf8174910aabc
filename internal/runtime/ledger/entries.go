package ledger

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/extras"
)

const (
	maxTextBytes   = 512
	maxMethodBytes = 32
	maxActions     = 32
	cutMark        = "..."

	// A task's entries are saved at once when this much waits, and dropped past the second bound.
	hurryBytes      = 256 << 10
	maxWaitingBytes = 4 << 20

	maxListed = 100_000
	// followWait is how long a call with a cursor waits for an entry.
	followWait = 10 * time.Second
)

// printable escapes all but printable ASCII, and marks a text that it has to cut.
func printable(text string, limit int) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		quoted := strconv.QuoteToASCII(text[:min(len(text), limit+1)])
		text = quoted[1 : len(quoted)-1]
	}
	if len(text) > limit {
		return text[:limit-len(cutMark)] + cutMark
	}
	return text
}

// Log adds an entry, and fills in its run. It keeps no reference to the entry, whose path and actions are masked already.
func (r *Run) Log(entry *extras.Request) {
	entry.Run = r.number
	entry.Host, entry.Model = printable(entry.Host, maxTextBytes), printable(entry.Model, maxModelBytes)
	entry.Method, entry.Path = printable(entry.Method, maxMethodBytes), printable(entry.Path, maxTextBytes)
	actions := entry.Actions
	entry.Actions = nil
	for _, action := range actions[:min(len(actions), maxActions)] {
		entry.Actions = append(entry.Actions, printable(action, maxTextBytes))
	}
	if len(actions) > maxActions {
		entry.Actions = append(entry.Actions, cutMark)
	}
	size := proto.Size(entry)

	a := r.account
	a.mu.Lock()
	defer a.mu.Unlock()
	before := len(a.entries)
	if before > maxWaitingBytes {
		return
	}
	// Only a text that is not UTF-8 could fail.
	a.entries, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(protowire.AppendVarint(a.entries, uint64(size)), entry)
	a.last = max(a.last, entry.Time)
	a.queue()
	if before < hurryBytes && len(a.entries) >= hurryBytes {
		a.ledger.hurry()
	}
}

// Requests answers ListRequests.
func (l *Ledger) Requests(ctx context.Context, query *extras.ListRequestsRequest) (*extras.Requests, error) {
	if query.Cursor == 0 {
		l.save()
		return l.readEntries(query, 0)
	}
	ctx, cancel := context.WithTimeout(ctx, followWait)
	defer cancel()
	for cursor := query.Cursor; ; {
		l.mu.Lock()
		saved := l.saved
		l.mu.Unlock()
		found, err := l.readEntries(query, cursor)
		if err != nil || len(found.Requests) > 0 {
			return found, err
		}
		cursor = found.Cursor
		select {
		case <-saved:
		case <-ctx.Done():
			return found, nil
		}
	}
}

// readEntries reads whole batches: back from the last, or else on from a cursor.
func (l *Ledger) readEntries(query *extras.ListRequestsRequest, cursor int64) (*extras.Requests, error) {
	found := &extras.Requests{}
	if err := l.db.QueryRow(`SELECT batch FROM facts`).Scan(&found.Cursor); err != nil {
		return nil, err
	}
	order, wanted := "ASC", maxListed
	if cursor == 0 {
		order, wanted = "DESC", min(max(int(query.Last), 0), maxListed)
	}
	var batch, lastBatch int64
	var task string
	var entries []byte
	var damage error
	err := eachRow(l.db, `SELECT batch, task, entries FROM chunks WHERE `+inScopeByBatch(query.Scope)+` AND batch > ?3 AND batch <= ?4 AND last >= ?5 ORDER BY batch `+order,
		scopeArgs(query.Scope, cursor, found.Cursor, query.Scope.GetSince()), []any{&batch, &task, &entries}, func() bool {
			if len(found.Requests) >= wanted && batch != lastBatch {
				if cursor != 0 {
					found.Cursor = lastBatch
				}
				return false
			}
			lastBatch = batch
			found.Requests, damage = appendMatches(found.Requests, task, entries, query)
			return damage == nil
		})
	slices.SortStableFunc(found.Requests, func(a, b *extras.Request) int { return cmp.Compare(a.Time, b.Time) })
	if cursor == 0 {
		found.Requests = found.Requests[max(0, len(found.Requests)-wanted):]
	}
	return found, errors.Join(err, damage)
}

func appendMatches(found []*extras.Request, task string, entries []byte, query *extras.ListRequestsRequest) ([]*extras.Request, error) {
	for len(entries) > 0 {
		encoded, size := protowire.ConsumeBytes(entries)
		if size < 0 {
			return found, protowire.ParseError(size)
		}
		entries = entries[size:]
		entry := &extras.Request{}
		if err := proto.Unmarshal(encoded, entry); err != nil {
			return found, err
		}
		if matches(entry, query) {
			entry.Task = task
			found = append(found, entry)
		}
	}
	return found, nil
}

func matches(entry *extras.Request, query *extras.ListRequestsRequest) bool {
	switch {
	case entry.Time < query.Scope.GetSince(), query.Run != 0 && entry.Run != query.Run, query.OnlyRefused && entry.Refused == "":
		return false
	case query.Host == "":
		return true
	}
	return slices.Contains(egress.PatternsCovering(entry.Host), query.Host)
}
