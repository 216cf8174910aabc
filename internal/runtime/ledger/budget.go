package ledger

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/extras"
)

// MaxOpenCalls bounds the calls that a task with a budget or a trajectory has in flight.
const MaxOpenCalls = 16

// Spent says which budget is used up.
type Spent string

func (s Spent) Error() string { return string(s) }

// Charge is a model call in flight. It holds tokens of the budget until it is settled.
type Charge struct {
	run  *Run
	held int64
	// followsRefusal says that the call was let through after one was not.
	followsRefusal bool
	// row has the estimate of a call that was sent, for the case that the runtime is killed.
	row      *usageRow
	estimate int64
}

// Admit returns Spent past a budget. It waits while the calls in flight may use up what is left,
// since a refusal would end an agent that may yet have tokens.
func (r *Run) Admit(ctx context.Context, limits func() egress.Meter, hold int64) (*Charge, error) {
	for {
		charge, settled, err := r.tryToAdmit(limits(), hold)
		if settled == nil {
			return charge, err
		}
		select {
		case <-settled:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (r *Run) tryToAdmit(limits egress.Meter, hold int64) (_ *Charge, settled <-chan struct{}, _ error) {
	a := r.account
	a.mu.Lock()
	defer a.mu.Unlock()
	a.turnTo(dayOf(a.ledger.now().UnixNano()))
	if spent := r.spentWith(0, limits); spent != "" {
		r.noteSpent(spent).refused++
		return nil, nil, spent
	}
	if r.spentWith(a.held, limits) != "" || limits != (egress.Meter{}) && a.openCalls >= MaxOpenCalls {
		if a.settled == nil {
			a.settled = make(chan struct{})
		}
		return nil, a.settled, nil
	}
	if !limits.HasBudget() {
		hold = 0
	}
	return r.open(hold), nil, nil
}

func (r *Run) spentWith(more int64, limits egress.Meter) Spent {
	switch ofRun, ofDay := r.tokens.Total(), r.account.spentToday; {
	case limits.TokensPerRun > 0 && ofRun+more >= limits.TokensPerRun:
		return Spent(fmt.Sprintf("the run's budget of %s tokens is spent (%s used); raise budget.tokensPerRun, or start a new run",
			humanize.Comma(limits.TokensPerRun), humanize.Comma(ofRun)))
	case limits.TokensPerDay > 0 && ofDay+more >= limits.TokensPerDay:
		return Spent(fmt.Sprintf("the day's budget of %s tokens is spent (%s used); raise budget.tokensPerDay, or wait for 00:00 UTC",
			humanize.Comma(limits.TokensPerDay), humanize.Comma(ofDay)))
	}
	return ""
}

func (r *Run) noteSpent(spent Spent) *usageRow {
	row := r.changeRow("")
	r.spent, row.spent = spent, spent
	return row
}

// Charge is for a call that has begun without leave. With Spent, it must be cut.
func (r *Run) Charge(limits egress.Meter) (*Charge, Spent) {
	r.account.mu.Lock()
	defer r.account.mu.Unlock()
	charge, spent := r.open(0), r.spentWith(0, limits)
	if spent != "" {
		charge.followsRefusal = false
		r.noteSpent(spent).refused++
	}
	return charge, spent
}

func (r *Run) open(hold int64) *Charge {
	r.account.held += hold
	r.account.openCalls++
	return &Charge{run: r, held: hold, followsRefusal: r.spent != ""}
}

// Hold raises what the call holds.
func (c *Charge) Hold(tokens int64) {
	a := c.run.account
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held += max(0, tokens-c.held)
	c.held = max(c.held, tokens)
}

// Sent saves the estimate that is charged if the call is never settled. It may be called once.
func (c *Charge) Sent(estimate int64) {
	a := c.run.account
	a.mu.Lock()
	a.held += estimate - c.held
	c.row, c.estimate, c.held = c.run.changeRow(""), estimate, estimate
	c.row.openCalls++
	c.row.openTokens += estimate
	a.mu.Unlock()
	a.ledger.save()
}

// Settle ends the call, and saves its tokens, which are nil if it was free.
func (c *Charge) Settle(model string, tokens *extras.Tokens) {
	r, a := c.run, c.run.account
	a.mu.Lock()
	a.held -= c.held
	a.openCalls--
	if c.row != nil {
		c.row.openCalls--
		c.row.openTokens -= c.estimate
		a.change(c.row)
	}
	if tokens != nil {
		row := r.changeRow(printable(model, maxModelBytes))
		row.calls++
		row.tokens, r.tokens = row.tokens.Plus(tokens), r.tokens.Plus(tokens)
		a.spentToday += tokens.Total()
		r.context = max(r.context, tokens.Total()-tokens.Estimated)
	}
	if tokens != nil && c.followsRefusal {
		r.noteSpent("")
	}
	if a.settled != nil {
		close(a.settled)
		a.settled = nil
	}
	a.mu.Unlock()
	if c.row != nil || tokens != nil {
		a.ledger.save()
	}
}

// Context is the most tokens that were reported for one call of the run, since the runtime started.
func (r *Run) Context() int64 {
	r.account.mu.Lock()
	defer r.account.mu.Unlock()
	return r.context
}

// Standing gives the run's tokens, and why its last call was refused, if it was.
func (r *Run) Standing() (*extras.Tokens, Spent) {
	r.account.mu.Lock()
	defer r.account.mu.Unlock()
	return r.tokens, r.spent
}

// StillSpent says which budget a call would be refused for now, if any.
func (r *Run) StillSpent(limits egress.Meter) Spent {
	r.account.mu.Lock()
	defer r.account.mu.Unlock()
	r.account.turnTo(dayOf(r.account.ledger.now().UnixNano()))
	return r.spentWith(0, limits)
}
