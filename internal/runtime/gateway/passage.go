package gateway

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/meter"
	"github.com/axsync/axsync/substrate/extras"
)

// passage is a request or a connection on its way into the log.
type passage struct {
	run   *ledger.Run
	entry extras.Request
	start time.Time
	// sent and received are bytes, as the task sees it.
	sent, received atomic.Int64
	counted        bool
}

func (p *passage) open(run *ledger.Run, t target) {
	p.run, p.start = run, time.Now()
	p.entry.Time, p.entry.Host, p.entry.Port, p.entry.Tls = p.start.UnixNano(), t.host, int32(t.port), t.tls
}

// allow counts the passage as traffic. The entry's Actions must be set by then.
func (p *passage) allow() {
	p.counted = true
	p.run.Begin(&p.entry)
}

func (p *passage) end() {
	p.entry.Duration, p.entry.SentBytes, p.entry.ReceivedBytes = int64(time.Since(p.start)), p.sent.Load(), p.received.Load()
	if p.counted {
		p.run.End(&p.entry)
	} else {
		p.run.Log(&p.entry)
	}
}

// noteCut marks a passage that ends under a policy which no longer allows it.
func (l *Link) noteCut(p *passage, holds func(egress.Policy) bool) {
	p.entry.Cut = !holds(l.actor.currentPolicy())
}

// allowConnection counts a connection that the gateway does not read. The caller ends it.
func (l *Link) allowConnection(t target) *passage {
	p := &passage{}
	p.open(l.run, t)
	p.allow()
	return p
}

// deny records the refusal of something that is not a request.
func (a *actor) deny(t target, refused *refusal) {
	a.noteDenial(t, refused)
	var p passage
	p.open(a.run.Load(), t)
	p.entry.Refused = string(refused.reason)
	p.end()
}

// loggedRequest is a request's ResponseWriter, which notes what passes.
type loggedRequest struct {
	http.ResponseWriter
	passage
	body countedBody
	// trip is nil unless the request is metered.
	trip *meter.Trip
}

func (l *Link) logRequest(w http.ResponseWriter, r *http.Request, t target) *loggedRequest {
	x := &loggedRequest{ResponseWriter: w}
	x.open(l.run, t)
	x.entry.Method, x.entry.Path = r.Method, egress.MaskPath(r.URL.EscapedPath())
	return x
}

func (l *Link) noteRefusal(w *loggedRequest, t target, refused *refusal) {
	if refused.byRules == nil || !refused.byRules.IsRoutine {
		l.actor.noteDenial(t, refused)
	}
	w.entry.Refused = string(refused.reason)
}

// watchBody must not be given the server's own request, whose body the server looks at again.
func (x *loggedRequest) watchBody(r *http.Request) {
	if r.Body != http.NoBody {
		x.body = countedBody{r.Body, &x.sent}
		r.Body = &x.body
	}
}

func (x *loggedRequest) Unwrap() http.ResponseWriter { return x.ResponseWriter }

func (x *loggedRequest) WriteHeader(status int) {
	x.entry.Status = int32(status)
	x.ResponseWriter.WriteHeader(status)
}

func (x *loggedRequest) Write(p []byte) (int, error) {
	n, err := x.ResponseWriter.Write(p)
	x.received.Add(int64(n))
	return n, err
}

// Hijack is how a WebSocket begins.
func (x *loggedRequest) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	socket, buffered, err := http.NewResponseController(x.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	x.entry.Status = http.StatusSwitchingProtocols
	return countedConn{socket, &x.passage}, buffered, nil
}

type countedBody struct {
	io.ReadCloser
	count *atomic.Int64
}

func (b *countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.count.Add(int64(n))
	return n, err
}

// countedConn is the task's end of a WebSocket.
type countedConn struct {
	net.Conn
	passage *passage
}

func (c countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.passage.sent.Add(int64(n))
	return n, err
}

func (c countedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.passage.received.Add(int64(n))
	return n, err
}

func (c countedConn) CloseWrite() error {
	if half, ok := c.Conn.(halfCloser); ok {
		return half.CloseWrite()
	}
	return c.Close()
}
