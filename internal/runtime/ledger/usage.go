package ledger

import (
	"github.com/axsync/axsync/substrate/extras"
)

const (
	maxModelBytes = 128
	// maxModels is for each run and day. Further ones are counted with no name.
	maxModels = 64
)

// spender has no model for what belongs to none: refusals, and calls in flight.
type spender struct{ runID, model string }

type usageRow struct {
	changeFlag
	spender
	day, calls, last int64
	run              int32
	// tokens is replaced, and never changed.
	tokens                         *extras.Tokens
	openCalls, openTokens, refused int64
	spent                          Spent
}

func (u *usageRow) statement(task string) statement {
	t := u.tokens
	return statement{`REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, []any{
		task, u.day, u.runID, u.model, u.run, u.calls, t.GetInput(), t.GetCacheRead(), t.GetCacheWrite(), t.GetOutput(), t.GetReasoning(), t.GetEstimated(),
		u.openCalls, u.openTokens, u.refused, string(u.spent), u.last,
	}}
}

// changeRow returns today's row for a model, which the caller is about to change.
func (r *Run) changeRow(model string) *usageRow {
	a, now := r.account, r.account.ledger.now().UnixNano()
	a.turnTo(dayOf(now))
	if a.usage[spender{r.id, model}] == nil && a.models[r.id] >= maxModels {
		model = ""
	}
	key := spender{r.id, model}
	row := a.usage[key]
	if row == nil {
		row = &usageRow{spender: key, day: a.day, run: r.number}
		if model == "" {
			row.spent = r.spent
		}
		a.usage[key] = row
		a.models[r.id]++
	}
	row.last = now
	a.change(row)
	return row
}

// eachUsage visits the rows that a condition chooses, the oldest first.
func (l *Ledger) eachUsage(condition string, args []any, visit func(task string, row *usageRow)) error {
	var task string
	var u usageRow
	t := &extras.Tokens{}
	return eachRow(l.db, `SELECT task, day, run_id, model, run, calls, input, cache_read, cache_write, output, reasoning, estimated,
		open_calls, open_tokens, refused, spent, last FROM usage WHERE `+condition+` ORDER BY task, day, run, model`, args, []any{
		&task, &u.day, &u.runID, &u.model, &u.run, &u.calls, &t.Input, &t.CacheRead, &t.CacheWrite, &t.Output, &t.Reasoning, &t.Estimated,
		&u.openCalls, &u.openTokens, &u.refused, &u.spent, &u.last,
	}, func() bool {
		u.tokens = t.Plus(nil)
		visit(task, new(u))
		return true
	})
}

func (a *account) loadUsage() error {
	a.spentToday = 0
	return a.ledger.eachUsage(`task = ? AND day = ?`, []any{a.task, a.day}, func(_ string, row *usageRow) {
		a.usage[row.spender] = row
		a.models[row.runID]++
		a.spentToday += row.tokens.Total()
	})
}

func (r *Run) load() error {
	return r.account.ledger.eachUsage(`task = ? AND run_id = ?`, []any{r.account.task, r.id}, func(_ string, row *usageRow) {
		r.tokens = r.tokens.Plus(row.tokens)
		if row.model == "" {
			r.spent = row.spent
		}
	})
}

// Usage answers ListUsage.
func (l *Ledger) Usage(query *extras.ListUsageRequest) (*extras.Usage, error) {
	l.save()
	usage := &extras.Usage{}
	args := scopeArgs(query.Scope, dayOf(query.Scope.GetSince()), query.ActorUid)
	return usage, l.eachUsage(inScope(query.Scope)+` AND day >= ?3 AND substr(run_id, 1, length(?4)) = ?4 AND calls + refused > 0`, args, func(task string, row *usageRow) {
		usage.Spendings = append(usage.Spendings, &extras.Spending{
			Task: task, Run: row.run, Day: row.day * int64(day), Model: row.model, Calls: row.calls, Tokens: row.tokens, Refused: row.refused,
		})
	})
}
