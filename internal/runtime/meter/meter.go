// Package meter counts the tokens of model calls as they pass, and refuses them past a budget.
//
// It reads Anthropic's Messages, OpenAI's Responses and Chat Completions, and Google's
// generateContent. No body is held back, and none is kept unless a trajectory is asked for.
package meter

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/substrate/extras"
)

// Trip is the http.RoundTripper for one request, which may be a WebSocket with many calls.
type Trip struct {
	Next http.RoundTripper
	Run  *ledger.Run
	// Limits are those of the request's host, as they are now.
	Limits func() egress.Meter
	// Credentials are the headers that the gateway has added.
	Credentials http.Header

	request *http.Request

	// mu guards the rest, and every call.
	mu     sync.Mutex
	calls  []*call // the oldest first
	result Result
	ended  bool
}

// Result is what a Trip has come to.
type Result struct {
	Model string
	// Tokens is nil if nothing was charged.
	Tokens  *extras.Tokens
	Refusal *Refusal
}

// RoundTrip answers a request that it refuses in the provider's own format.
func (t *Trip) RoundTrip(r *http.Request) (*http.Response, error) {
	t.request = r
	response, err := t.send(r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		t.result.Refusal = refusal
	}
	if t.result.Refusal == nil {
		return response, err
	}
	if response != nil {
		_ = response.Body.Close()
	}
	return t.result.Refusal.responseTo(r), nil
}

func (t *Trip) send(r *http.Request) (*http.Response, error) {
	switch {
	case t.Limits().HasBudget() && !isCountable(r):
		return nil, errUncountable
	case !LooksLikeCall(r):
		return t.Next.RoundTrip(r)
	case isSocket(r):
		return t.openSocket(r)
	}
	return t.post(r)
}

// End charges the calls that are still open as cut.
func (t *Trip) End() Result {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	for len(t.calls) > 0 {
		t.settle(t.calls[0])
	}
	return t.result
}

// admit waits for the budget's leave to send a request of about this size.
func (t *Trip) admit(bytes int64) (*ledger.Charge, error) {
	charge, err := t.Run.Admit(t.request.Context(), t.Limits, tokensIn(min(max(bytes, 0), maxCount))+defaultOutputLimit)
	if spent, isSpent := errors.AsType[ledger.Spent](err); isSpent {
		return nil, &Refusal{Spent: true, Message: string(spent)}
	}
	return charge, err
}

// call is one request to a model, and its reply.
type call struct {
	charge *ledger.Charge
	start  time.Time
	asked  request
	got    reply
	// sent says that the provider may have got the request, and answered that it has begun a reply.
	sent, answered bool
	// expected is set for a host that is known to serve models.
	expected bool
	status   int
	// The transcripts are nil without a trajectory.
	requestText, replyText *transcript
	streamed, settled      bool
	decoders               []*decoder
}

// begin needs mu. If the trip has ended meanwhile, the call is settled from the start.
func (t *Trip) begin(charge *ledger.Charge) *call {
	limits := t.Limits()
	c := &call{charge: charge, start: time.Now(), expected: limits != egress.Meter{}}
	c.asked.model = modelInPath(t.request)
	if limits.Trajectory {
		c.requestText, c.replyText = &transcript{}, &transcript{}
	}
	t.calls = append(t.calls, c)
	if t.ended {
		t.settle(c)
	}
	return c
}

// isModelCall tells a call from a request that only has such a path, as a chat service's has.
func (c *call) isModelCall() bool {
	return c.expected || c.asked.model != "" || c.got.reported().Total() > 0
}

// markSent makes sure that the call is charged even if the runtime is killed.
func (t *Trip) markSent(c *call) {
	c.sent = true
	if c.isModelCall() {
		c.charge.Sent(c.asked.input(t.Run.Context()) + c.asked.mostOutput())
	}
}

// take adds a document of the reply. The next call may begin as soon as the task has seen it.
func (c *call) take(d document) {
	c.got.add(d, c.asked.choices)
	if d.counts != [counters]int64{} {
		c.charge.Hold(c.got.reported().Total())
	}
}

func (t *Trip) settle(c *call) {
	if c.settled {
		return
	}
	for _, d := range c.decoders {
		d.close()
	}
	c.settled = true
	t.calls = slices.DeleteFunc(t.calls, func(other *call) bool { return other == c })
	var tokens *extras.Tokens
	if c.sent && c.isModelCall() {
		tokens = cost(&c.asked, &c.got, t.Run.Context(), time.Since(c.start))
	}
	model := cmp.Or(c.got.model, c.asked.model)
	if c.sent && c.requestText != nil {
		t.keepCall(c, model, tokens)
	}
	c.requestText.release()
	c.replyText.release()
	c.charge.Settle(model, tokens)
	if tokens != nil {
		t.result.Model, t.result.Tokens = model, t.result.Tokens.Plus(tokens)
	}
}
