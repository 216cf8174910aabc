package state

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/axsync/axsync/manifest"
)

type sqliteStore struct {
	db   *sql.DB
	path string
}

// failure names the file in an error, and passes nil through.
func (s *sqliteStore) failure(err error) error {
	if err == nil {
		return nil
	}
	if isDamage(err) {
		return fmt.Errorf("state in %s is damaged: %w; %s", s.path, err, wayBack)
	}
	return fmt.Errorf("state in %s: %w", s.path, err)
}

// column returns the only column of a query's rows.
func column[T any](ctx context.Context, s *sqliteStore, query string, args ...any) ([]T, error) {
	rows, err := s.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, s.failure(err)
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, s.failure(err)
		}
		values = append(values, value)
	}
	return values, s.failure(rows.Err())
}

func (s *sqliteStore) Owners(ctx context.Context) ([]Owner, error) {
	return column[Owner](ctx, s, `SELECT owner FROM heads ORDER BY owner`)
}

func (s *sqliteStore) Head(ctx context.Context, owner Owner) (Head, error) {
	heads, err := column[string](ctx, s, `SELECT data FROM heads WHERE owner = ?`, owner)
	if err != nil || len(heads) == 0 {
		return Head{}, err
	}
	return decodeHead(owner, heads[0])
}

func (s *sqliteStore) Records(ctx context.Context, owner Owner) (map[manifest.Key]*Record, error) {
	return s.queryRecords(ctx, owner, `SELECT key, data FROM records WHERE owner = ?`, owner)
}

func (s *sqliteStore) Lookup(ctx context.Context, owner Owner, keys []manifest.Key) (map[manifest.Key]*Record, error) {
	list, err := json.Marshal(storedKeys(keys))
	if err != nil {
		return nil, err
	}
	const query = `SELECT key, data FROM records WHERE owner = ? AND key IN (SELECT value FROM json_each(?))`
	return s.queryRecords(ctx, owner, query, owner, string(list))
}

func (s *sqliteStore) queryRecords(ctx context.Context, owner Owner, query string, args ...any) (map[manifest.Key]*Record, error) {
	records, err := decodeRecords(owner, func(emit func([]row)) error {
		rows, err := s.db.QueryContext(ctx, query, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		var page []row
		var next row
		for rows.Next() {
			if err := rows.Scan(&next.key, &next.data); err != nil {
				return err
			}
			if page = append(page, next); len(page) == pageSize {
				emit(page)
				page = make([]row, 0, pageSize)
			}
		}
		emit(page)
		return rows.Err()
	})
	return records, s.failure(err)
}

func (s *sqliteStore) History(ctx context.Context, owner Owner, limit int) ([]Apply, error) {
	entries, err := column[string](ctx, s, `SELECT data FROM history WHERE owner = ? ORDER BY number DESC LIMIT ?`, owner, max(limit, 0))
	if err != nil {
		return nil, err
	}
	return decodeHistory(owner, entries)
}

func (s *sqliteStore) Announce(ctx context.Context, owner Owner, follower string, ttl time.Duration) error {
	_, err := s.db.ExecContext(ctx, `REPLACE INTO followers VALUES (?, ?, ?)`, owner, follower, time.Now().Add(ttl).UnixMilli())
	return s.failure(err)
}

func (s *sqliteStore) Follower(ctx context.Context, owner Owner) (string, error) {
	followers, err := column[string](ctx, s, `SELECT follower FROM followers WHERE owner = ? AND expires_ms > ?`, owner, time.Now().UnixMilli())
	if err != nil || len(followers) == 0 {
		return "", err
	}
	return followers[0], nil
}

func (s *sqliteStore) Close() error { return s.db.Close() }
