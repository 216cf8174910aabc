// Package ledger keeps what tasks did at the gateway: a bounded log of requests, exact sums of
// traffic by day, and the tokens that they spent.
//
// A request changes only its task's account in memory. One transaction saves all accounts a
// moment later, and nothing runs while nothing happens.
package ledger

import (
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/charmbracelet/log"
	_ "modernc.org/sqlite" // registers the driver
)

const (
	formatVersion = 1
	fileName      = "ledger.db"

	day = 24 * time.Hour
	// trafficDays is for how long entries and sums of traffic are kept, and usageDays sums of tokens.
	trafficDays = 31
	usageDays   = 400
)

// A day is a count of days since 1970, and a time one of nanoseconds. A chunk has the entries of
// one task that were saved together, and a batch is all the chunks of one save.
const schema = `
CREATE TABLE facts (since INTEGER NOT NULL, batch INTEGER NOT NULL);
CREATE TABLE chunks (batch INTEGER, task TEXT, last INTEGER, size INTEGER, entries BLOB, PRIMARY KEY (batch, task));
CREATE INDEX chunks_by_task ON chunks (task, batch, size);
CREATE TABLE hosts (task TEXT, day INTEGER, host TEXT, port INTEGER, tls INTEGER,
	requests INTEGER, connections INTEGER, last INTEGER, cut INTEGER, PRIMARY KEY (task, day, host, port, tls)) WITHOUT ROWID;
CREATE TABLE uses (task TEXT, day INTEGER, host TEXT, port INTEGER, tls INTEGER, method TEXT, path TEXT, action TEXT,
	count INTEGER, last INTEGER, PRIMARY KEY (task, day, host, port, tls, method, path, action)) WITHOUT ROWID;
CREATE TABLE usage (task TEXT, day INTEGER, run_id TEXT, model TEXT, run INTEGER, calls INTEGER,
	input INTEGER, cache_read INTEGER, cache_write INTEGER, output INTEGER, reasoning INTEGER, estimated INTEGER,
	open_calls INTEGER, open_tokens INTEGER, refused INTEGER, spent TEXT, last INTEGER, PRIMARY KEY (task, day, run_id, model)) WITHOUT ROWID;`

// Ledger is the one of a runtime. It is safe for concurrent use.
type Ledger struct {
	dir    string
	db     *sql.DB
	logger *log.Logger
	now    func() time.Time
	since  int64

	trajectories trajectories

	mu       sync.Mutex
	accounts map[string]*account
	unsaved  []*account
	timer    *time.Timer
	closed   bool
	// saved is closed, and replaced, when a batch has been written.
	saved chan struct{}

	// saving guards the rest, and lets one transaction write at a time.
	saving    sync.Mutex
	batch     int64
	sizes     sizes
	prunedDay int64
	failing   bool
}

// Open opens or creates the ledger in dir.
func Open(dir string, logger *log.Logger) (*Ledger, error) { return open(dir, logger, time.Now) }

func open(dir string, logger *log.Logger, now func() time.Time) (*Ledger, error) {
	path := filepath.Join(dir, fileName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// A commit outlives the process without a sync. A power cut may take the last ones.
	options := url.Values{"_pragma": {"busy_timeout(10000)", "journal_mode(WAL)", "synchronous(NORMAL)", "journal_size_limit(4194304)"}}
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options.Encode()}).String())
	if err != nil {
		return nil, err
	}
	l := &Ledger{
		dir: dir, db: db, logger: logger, now: now, accounts: map[string]*account{}, saved: make(chan struct{}),
		trajectories: trajectories{
			dir: filepath.Join(dir, "trajectories"), maxRun: maxRunTrajectoryBytes, maxTask: maxTaskTrajectoryBytes, maxAll: maxTrajectoryBytes,
		},
		sizes: sizes{maxTask: maxTaskLogBytes, maxAll: maxLogBytes, byTask: map[string]int64{}},
	}
	if err := l.prepare(); err != nil {
		return nil, errors.Join(fmt.Errorf("reading %s: %w; if it is damaged, move %s away, which starts the request log and every budget from nothing", path, err, dir), db.Close())
	}
	return l, nil
}

func (l *Ledger) prepare() error {
	var version int
	if err := l.db.QueryRow(`PRAGMA user_version`).Scan(&version); err != nil {
		return err
	}
	if version > formatVersion {
		return fmt.Errorf("a newer axsync wrote it, in format %d", version)
	}
	// Calls that were in flight when the runtime was killed are charged their estimates.
	statements := `UPDATE usage SET calls = calls + open_calls, estimated = estimated + open_tokens, open_calls = 0, open_tokens = 0 WHERE open_calls > 0`
	if version == 0 {
		statements = fmt.Sprintf(`BEGIN; %s INSERT INTO facts VALUES (%d, 1); PRAGMA user_version = %d; COMMIT`, schema, l.now().UnixNano(), formatVersion)
	}
	if _, err := l.db.Exec(statements); err != nil {
		return err
	}
	if err := l.db.QueryRow(`SELECT since, batch FROM facts`).Scan(&l.since, &l.batch); err != nil {
		return err
	}
	return l.sizes.load(l.db)
}

// Close saves what is left. What is recorded later is dropped.
func (l *Ledger) Close() error {
	l.touchOpen()
	l.save()
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.timer != nil {
		l.timer.Stop()
	}
	return l.db.Close()
}

func dayOf(nanoseconds int64) int64 { return nanoseconds / int64(day) }

type querier interface {
	Query(query string, args ...any) (*sql.Rows, error)
}

// eachRow scans each row into the same fields, and then calls do, which returns false to stop.
func eachRow(db querier, query string, args, fields []any, do func() bool) error {
	rows, err := db.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		if !do() {
			break
		}
	}
	return rows.Err()
}
