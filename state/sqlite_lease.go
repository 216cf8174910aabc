package state

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

type sqliteLease struct {
	store *sqliteStore
	owner Owner
	lock  *flock.Flock
	// writing makes Release wait for a write, and queues writes faster than SQLite's polling.
	writing sync.Mutex
}

func (s *sqliteStore) lockDir() string { return s.path + ".locks" }

// inTurn runs a short step that no other process runs at the same time.
func (s *sqliteStore) inTurn(ctx context.Context, step func() error) error {
	if err := os.MkdirAll(s.lockDir(), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, busyTimeout)
	defer cancel()
	turn := flock.New(filepath.Join(s.lockDir(), "turn"))
	if _, err := turn.TryLockContext(ctx, time.Millisecond); err != nil {
		return fmt.Errorf("waiting for the lock %s: %w", turn.Path(), err)
	}
	defer turn.Close()
	return step()
}

func (s *sqliteStore) Acquire(ctx context.Context, owner Owner, holder string) (Lease, error) {
	lock := flock.New(filepath.Join(s.lockDir(), fmt.Sprintf("%x", sha256.Sum256([]byte(owner)))))
	var locked bool
	var other []byte
	// Taking turns means that whoever finds the file locked also finds the holder's name in it.
	err := s.inTurn(ctx, func() (err error) {
		if locked, err = lock.TryLock(); err != nil {
			return err
		}
		if locked {
			return os.WriteFile(lock.Path(), []byte(holder), 0o600)
		}
		other, err = os.ReadFile(lock.Path())
		return err
	})
	if err != nil {
		_ = lock.Close()
		return nil, s.failure(err)
	}
	if !locked {
		return nil, &HeldError{Owner: owner, Holder: string(other)}
	}
	return &sqliteLease{store: s, owner: owner, lock: lock}, nil
}

func (l *sqliteLease) Check() error {
	if !l.lock.Locked() {
		return ErrLeaseLost
	}
	return nil
}

func (l *sqliteLease) Release(context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.store.failure(l.lock.Unlock())
}

func (l *sqliteLease) Write(ctx context.Context, batch Batch) error {
	encoded, err := encodeBatch(batch)
	if err != nil {
		return err
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.Check(); err != nil {
		return err
	}
	return l.store.failure(l.store.transact(ctx, func(tx *sql.Tx) error {
		version, err := sqliteFormat(tx.QueryRow(`PRAGMA user_version`))
		if err == nil && version < FormatVersion {
			_, err = tx.Exec(fmt.Sprintf("PRAGMA user_version = %d", FormatVersion))
		}
		if err != nil {
			return err
		}
		return writeBatch(tx, string(l.owner), encoded)
	}))
}

func (l *sqliteLease) Erase(ctx context.Context) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if err := l.Check(); err != nil {
		return err
	}
	return l.store.failure(l.store.transact(ctx, func(tx *sql.Tx) error {
		for _, table := range []string{"records", "heads", "history", "followers", "sweeps", "notes"} {
			if _, err := tx.Exec("DELETE FROM "+table+" WHERE owner = ?", string(l.owner)); err != nil {
				return err
			}
		}
		return nil
	}))
}

// writeBatch takes no context: the transaction ends with its own, and one for each statement
// would cost a goroutine each.
func writeBatch(tx *sql.Tx, owner string, batch encodedBatch) error {
	const put = `INSERT INTO records VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data`
	if err := execEach(tx, put, batch.put, func(r row) []any { return []any{owner, r.key, r.data} }); err != nil {
		return err
	}
	const remove = `DELETE FROM records WHERE owner = ? AND key = ?`
	if err := execEach(tx, remove, batch.remove, func(key string) []any { return []any{owner, key} }); err != nil {
		return err
	}
	if batch.head != nil {
		if _, err := tx.Exec(`REPLACE INTO heads VALUES (?, ?)`, owner, batch.head); err != nil {
			return err
		}
	}
	if batch.apply != nil {
		return appendHistory(tx, owner, batch.apply)
	}
	return nil
}

func execEach[T any](tx *sql.Tx, query string, items []T, args func(T) []any) error {
	statement, err := tx.Prepare(query)
	if err != nil {
		return err
	}
	defer statement.Close()
	for _, item := range items {
		if _, err := statement.Exec(args(item)...); err != nil {
			return err
		}
	}
	return nil
}

func appendHistory(tx *sql.Tx, owner string, apply []byte) error {
	var number int
	if err := tx.QueryRow(`SELECT coalesce(max(number), 0) + 1 FROM history WHERE owner = ?`, owner).Scan(&number); err != nil {
		return err
	}
	if _, err := tx.Exec(`INSERT INTO history VALUES (?, ?, ?)`, owner, number, apply); err != nil {
		return err
	}
	_, err := tx.Exec(`DELETE FROM history WHERE owner = ? AND number <= ?`, owner, number-keptHistory)
	return err
}
