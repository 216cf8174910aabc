package ledger

import (
	"errors"
	"fmt"
	"sync"

	"github.com/axsync/axsync/substrate/extras"
)

// account is what one task did. Its rows hold whole sums, so a save may be repeated.
type account struct {
	ledger *Ledger
	task   string

	mu sync.Mutex
	// day is that of the rows in hosts, uses and usage.
	day   int64
	hosts map[endpoint]*hostRow
	uses  map[use]*useRow
	usage map[spender]*usageRow
	// models counts the rows of usage for each run.
	models     map[string]int
	spentToday int64
	// open counts the requests and connections that have not ended.
	open map[endpoint]int

	// latest is the run that was asked for last.
	latest *Run
	// held is the tokens that the open model calls may yet cost.
	held      int64
	openCalls int
	// settled is closed when one of those ends. It is nil while nobody waits.
	settled chan struct{}

	// These wait for the next save.
	entries []byte
	last    int64
	changed []row
	queued  bool
}

// row is a line of a table.
type row interface {
	// statement writes the row as it is now.
	statement(task string) statement
	flag() *changeFlag
}

// changeFlag is set while a row is among its account's changed ones.
type changeFlag bool

func (c *changeFlag) flag() *changeFlag { return c }

func (a *account) change(r row) {
	if flag := r.flag(); !*flag {
		*flag = true
		a.changed = append(a.changed, r)
	}
	a.queue()
}

func (a *account) queue() {
	if !a.queued {
		a.queued = true
		a.ledger.queue(a)
	}
}

// turnTo starts new rows when the day has changed. Those that wait for a save are still saved.
// A clock that is set back stays in the later day, whose sums must not be started again.
func (a *account) turnTo(today int64) {
	if today > a.day {
		a.day, a.hosts, a.uses = today, map[endpoint]*hostRow{}, map[use]*useRow{}
		a.usage, a.models, a.spentToday = map[spender]*usageRow{}, map[string]int{}, 0
	}
}

// Run records for one run of a task.
type Run struct {
	account *account
	id      string
	number  int32

	// The account's lock guards these.
	tokens  *extras.Tokens
	spent   Spent
	context int64
}

// RunID says which run a sandbox is for. It comes from outside the sandbox.
type RunID struct {
	// Key differs between any two runs. It starts with the actor's uid.
	Key    string
	Number int
}

// Run returns the recorder for a run of a task, which is ATESPACE/NAME.
func (l *Ledger) Run(task string, id RunID) (*Run, error) {
	l.mu.Lock()
	a := l.accounts[task]
	if a == nil {
		a = &account{ledger: l, task: task, open: map[endpoint]int{}}
		l.accounts[task] = a
	}
	l.mu.Unlock()
	run, err := a.run(id)
	if err != nil {
		return nil, fmt.Errorf("reading what %s has used: %w", task, err)
	}
	return run, nil
}

// run gives a task that is resumed the Run that it had. An earlier one is read from the file.
func (a *account) run(id RunID) (*Run, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latest == nil {
		a.turnTo(dayOf(a.ledger.now().UnixNano()))
		if err := errors.Join(a.loadTraffic(), a.loadUsage()); err != nil {
			return nil, err
		}
	}
	if a.latest == nil || a.latest.id != id.Key {
		run := &Run{account: a, id: id.Key, number: int32(id.Number)}
		if err := run.load(); err != nil {
			return nil, err
		}
		a.latest = run
	}
	return a.latest, nil
}
