package meter

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/runtime/ledger"
)

const extensionsHeader = "Sec-Websocket-Extensions"

// openSocket carries the Responses API over a WebSocket. It offers the server no extension,
// since compression would hide the messages.
func (t *Trip) openSocket(r *http.Request) (*http.Response, error) {
	r.Header.Del(extensionsHeader)
	response, err := t.Next.RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusSwitchingProtocols {
		return response, err
	}
	upstream, isSocket := response.Body.(io.ReadWriteCloser)
	if !isSocket || response.Header.Get(extensionsHeader) != "" {
		return nil, errors.Join(errBadFrame, response.Body.Close())
	}
	s := &socket{ReadWriteCloser: upstream, trip: t}
	s.fromTask.to, s.fromServer.to = &questions{socket: s}, &answers{socket: s}
	response.Body = s
	return response, nil
}

// socket is the provider's end. One goroutine writes, and another reads.
type socket struct {
	io.ReadWriteCloser
	trip                 *Trip
	fromTask, fromServer frames
	// last is what the task still has to read after a refusal.
	last io.Reader
}

// stop cuts the provider off. The task hears why from Read. It needs the trip's lock.
func (s *socket) stop(refusal *Refusal) {
	s.trip.result.Refusal = refusal
	_ = s.Close()
}

func (s *socket) refusal() *Refusal {
	s.trip.mu.Lock()
	defer s.trip.mu.Unlock()
	return s.trip.result.Refusal
}

// Write drops all after a refusal: an error would reset the connection before the task has read why.
func (s *socket) Write(p []byte) (int, error) {
	if s.refusal() != nil {
		return len(p), nil
	}
	err := s.fromTask.feed(p)
	if refusal, refused := errors.AsType[*Refusal](err); refused {
		s.trip.mu.Lock()
		defer s.trip.mu.Unlock()
		s.stop(refusal)
		return len(p), nil
	}
	if err != nil {
		return 0, err
	}
	return s.ReadWriteCloser.Write(p)
}

func (s *socket) Read(p []byte) (int, error) {
	if s.last != nil {
		return s.last.Read(p)
	}
	n, err := s.ReadWriteCloser.Read(p)
	if err := s.fromServer.feed(p[:n]); err != nil {
		return 0, err
	}
	if refusal := s.refusal(); err != nil && refusal != nil && s.fromServer.isIdle() {
		_, event := refusal.errorFor(s.trip.request)
		s.last = bytes.NewReader(farewell(event))
		return n, nil
	}
	return n, err
}

// questions are the task's messages. Each needs the budget's leave, as any may start a reply.
type questions struct {
	*socket
	call    *call
	scanner scanner
}

func (q *questions) beginMessage(size int64) error {
	charge, err := q.trip.admit(size)
	if err != nil {
		return err
	}
	q.trip.mu.Lock()
	defer q.trip.mu.Unlock()
	q.call = q.trip.begin(charge)
	q.call.streamed, q.scanner = true, scanner{listener: &q.call.asked}
	return nil
}

func (q *questions) feedMessage(p []byte) error {
	q.trip.mu.Lock()
	defer q.trip.mu.Unlock()
	if q.call.settled {
		return net.ErrClosed
	}
	q.call.ask(&q.scanner, p)
	refusal := q.call.objection(q.scanner.broken)
	if refusal != nil && q.trip.Limits().HasBudget() {
		return refusal
	}
	return nil
}

func (q *questions) endMessage() error {
	q.trip.mu.Lock()
	defer q.trip.mu.Unlock()
	switch c := q.call; {
	case c.settled:
		return net.ErrClosed
	case c.asked.creates:
		q.trip.markSent(c)
	default:
		q.trip.settle(c) // if it starts a reply after all, answers sees to that
	}
	return nil
}

// answers are the provider's messages, each one event.
type answers struct {
	*socket
	scanner scanner
	document
	text *transcript
}

func (a *answers) beginMessage(int64) error {
	a.scanner.listener, a.document, a.text = a, document{}, nil
	a.scanner.reset()
	if a.trip.Limits().Trajectory {
		a.text = &transcript{unshared: true}
	}
	return nil
}

func (a *answers) feedMessage(p []byte) error {
	a.scanner.feed(p)
	a.text.add(p)
	return nil
}

func (*answers) endObject() {}

func (a *answers) endMessage() error {
	t := a.trip
	t.mu.Lock()
	defer t.mu.Unlock()
	c, err := a.callOfEvent()
	if c == nil {
		return err
	}
	c.answered = true
	c.take(a.document)
	c.replyText.addAll(a.text)
	if c.got.final || c.got.failed {
		t.settle(c)
	}
	return nil
}

// callOfEvent takes replies to come in the order of their requests. Where they do not, the
// sums are right all the same, since one event has all the usage of its reply.
func (a *answers) callOfEvent() (*call, error) {
	t := a.trip
	isError := a.kind == "error"
	if !isError && !strings.HasPrefix(a.kind, "response.") {
		return nil, nil
	}
	// An error that a task provokes with another message must not end a reply that goes on.
	wantsNew := isError || a.kind == "response.created"
	i := slices.IndexFunc(t.calls, func(c *call) bool { return c.sent && c.answered != wantsNew })
	if i < 0 && !wantsNew {
		i = slices.IndexFunc(t.calls, func(c *call) bool { return c.sent })
	}
	if i >= 0 {
		return t.calls[i], nil
	}
	if a.kind != "response.created" && a.counts == [counters]int64{} {
		return nil, nil
	}
	// The provider has begun a reply of its own accord, as it may after a message that steers.
	if len(t.calls) >= ledger.MaxOpenCalls {
		return nil, errBadFrame
	}
	charge, spent := t.Run.Charge(t.Limits())
	if spent != "" {
		a.stop(&Refusal{Spent: true, Message: string(spent)})
	}
	c := t.begin(charge)
	if c.settled {
		return nil, net.ErrClosed
	}
	c.streamed, c.expected, c.asked.continues = true, true, true
	t.markSent(c)
	return c, nil
}
