package ledger

import (
	"database/sql"
	"errors"
	"time"
)

// saveDelay is what a killed runtime may lose of the log and of the counts of requests.
const saveDelay = time.Second

type statement struct {
	query string
	args  []any
}

// unsavedPart is what one save takes from an account.
type unsavedPart struct {
	account    *account
	entries    []byte
	last       int64
	rows       []row
	statements []statement
}

func (l *Ledger) queue(a *account) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unsaved = append(l.unsaved, a)
	if l.timer == nil && !l.closed {
		l.timer = time.AfterFunc(saveDelay, l.save)
	}
}

// hurry brings the next save forward.
func (l *Ledger) hurry() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Reset(0)
	}
}

// save returns once all that was recorded before is written. A failure stops no task: it costs
// the entries, while the sums stay in memory and are tried again.
func (l *Ledger) save() {
	l.saving.Lock()
	defer l.saving.Unlock()
	parts := l.takeUnsaved()
	if len(parts) == 0 {
		return
	}
	err := l.write(parts)
	if err != nil && !l.failing {
		l.logger.Warn("could not save the request log and usage", "err", err)
	}
	l.failing = err != nil
	if err != nil {
		_ = l.sizes.load(l.db) // if it fails, the log is only trimmed too soon
		for _, part := range parts {
			part.giveBack()
		}
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.saved)
	l.saved = make(chan struct{})
}

func (l *Ledger) takeUnsaved() []unsavedPart {
	l.mu.Lock()
	accounts, closed := l.unsaved, l.closed
	if l.timer != nil {
		l.timer.Stop()
	}
	l.unsaved, l.timer = nil, nil
	l.mu.Unlock()
	if closed {
		return nil
	}
	parts := make([]unsavedPart, len(accounts))
	for i, a := range accounts {
		parts[i] = a.takeUnsaved()
	}
	return parts
}

func (a *account) takeUnsaved() unsavedPart {
	a.mu.Lock()
	defer a.mu.Unlock()
	part := unsavedPart{account: a, entries: a.entries, last: a.last, rows: a.changed}
	for _, r := range a.changed {
		*r.flag() = false
		part.statements = append(part.statements, r.statement(a.task))
	}
	a.entries, a.changed, a.queued = nil, nil, false
	return part
}

func (p unsavedPart) giveBack() {
	p.account.mu.Lock()
	defer p.account.mu.Unlock()
	for _, r := range p.rows {
		p.account.change(r)
	}
}

// transaction prepares each query once, and does nothing more after an error.
type transaction struct {
	*sql.Tx
	prepared map[string]*sql.Stmt
	err      error
}

func (t *transaction) do(query string, args ...any) {
	if t.err == nil && t.prepared[query] == nil {
		t.prepared[query], t.err = t.Prepare(query)
	}
	if t.err == nil {
		_, t.err = t.prepared[query].Exec(args...)
	}
}

func (l *Ledger) write(parts []unsavedPart) error {
	begun, err := l.db.Begin()
	if err != nil {
		return err
	}
	tx := &transaction{Tx: begun, prepared: map[string]*sql.Stmt{}}
	l.batch++
	tx.do(`UPDATE facts SET batch = ?`, l.batch)
	for _, part := range parts {
		for _, s := range part.statements {
			tx.do(s.query, s.args...)
		}
		if len(part.entries) > 0 {
			l.sizes.add(tx, l.batch, part)
		}
	}
	l.prune(tx)
	if tx.err != nil {
		return errors.Join(tx.err, tx.Rollback())
	}
	return tx.Commit()
}

// prune drops what is too old, with the first save of each day.
func (l *Ledger) prune(tx *transaction) {
	today := dayOf(l.now().UnixNano())
	if today == l.prunedDay {
		return
	}
	l.prunedDay = today
	tx.do(`DELETE FROM chunks WHERE last < ?`, (today-trafficDays)*int64(day))
	tx.do(`DELETE FROM hosts WHERE day < ?`, today-trafficDays)
	tx.do(`DELETE FROM uses WHERE day < ?`, today-trafficDays)
	tx.do(`DELETE FROM usage WHERE day < ?`, today-usageDays)
	if tx.err == nil {
		tx.err = l.sizes.load(tx)
	}
	for _, a := range l.allAccounts() {
		a.mu.Lock()
		a.turnTo(today) // frees the rows of tasks that are gone
		a.mu.Unlock()
	}
}

func (l *Ledger) allAccounts() []*account {
	l.mu.Lock()
	defer l.mu.Unlock()
	accounts := make([]*account, 0, len(l.accounts))
	for _, a := range l.accounts {
		accounts = append(accounts, a)
	}
	return accounts
}
