package gateway

import (
	"net/http"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/echo"
	"github.com/axsync/axsync/internal/runtime/judge"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/meter"
)

// transportFor counts the tokens of a model call, and holds any request to its host's budget.
func (l *Link) transportFor(w *loggedRequest, r *http.Request, t target, added credentials) http.RoundTripper {
	upstream := echo.Guard(l.transports[t.tls], added.keys)
	if l.meterOf(t) == (egress.Meter{}) && !meter.LooksLikeCall(r) {
		return upstream
	}
	w.trip = &meter.Trip{Next: upstream, Run: l.run, Credentials: added.header, Limits: func() egress.Meter { return l.meterOf(t) }}
	return w.trip
}

func (l *Link) meterOf(t target) egress.Meter {
	rule, _ := t.match(l.actor.currentPolicy())
	return rule.Meter
}

// isUnmeteredSocket reports whether r opens a socket that must end if its host gets a budget.
func isUnmeteredSocket(r *http.Request, rule egress.Rule) bool {
	return judge.IsWebSocket(r) && !rule.Meter.HasBudget() && !meter.LooksLikeCall(r)
}

// endRequest settles the request's model calls, and logs it.
func (l *Link) endRequest(w *loggedRequest, t target) {
	defer w.end()
	if w.trip == nil {
		return
	}
	result := w.trip.End()
	w.entry.Model, w.entry.Tokens = result.Model, result.Tokens
	if result.Refusal == nil {
		return
	}
	refused := &refusal{reason: Uncountable, detail: result.Refusal.Message}
	if result.Refusal.Spent {
		refused.reason = BudgetSpent
	}
	if !result.Refusal.Spent && w.entry.Status != http.StatusSwitchingProtocols {
		l.run.Withdraw(&w.entry)
	}
	l.noteRefusal(w, t, refused)
}

// Meter is the task's budget as it is now.
func (l *Link) Meter() egress.Meter { return l.actor.currentPolicy().Meter() }

// Run is the record of the link's run.
func (l *Link) Run() *ledger.Run { return l.run }
