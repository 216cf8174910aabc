package state

import (
	"context"
	"errors"

	"modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"
)

const wayBack = "stop any loop, move the file and its -wal and -shm away, and run `axsync apply`, which rebuilds " +
	"the records with no restart; the history, a freeze and unused approvals are lost"

var errUnsound = errors.New("its integrity check fails")

func isDamage(err error) bool {
	failure, fromSQLite := errors.AsType[*sqlite.Error](err)
	if !fromSQLite {
		return errors.Is(err, errUnsound)
	}
	primary := failure.Code() & 0xff
	return primary == codes.SQLITE_CORRUPT || primary == codes.SQLITE_NOTADB
}

// CheckSQLite reads every page of the database at path.
func CheckSQLite(ctx context.Context, path string) error {
	opened, err := OpenSQLite(ctx, path)
	if err != nil {
		return err
	}
	defer opened.Close()
	store := opened.(*sqliteStore)
	findings, err := column[string](ctx, store, `PRAGMA quick_check(1)`)
	if err == nil && findings[0] != "ok" {
		return store.failure(errUnsound)
	}
	return err
}
