package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/echo"
	"github.com/axsync/axsync/internal/runtime/judge"
)

const (
	maxIdleUpstreams = 32
	maxStreams       = 100
	// streamWindow bounds the request bytes that one HTTP/2 connection leaves in memory.
	streamWindow      = 256 << 10
	maxResponseHeader = 1 << 20
	copyBufferBytes   = 32 << 10
	// flushDelay lets the head and body of a reply of known length go out in one write. A stream is never held.
	flushDelay = 2 * time.Millisecond
)

// What an untrusted task gets wrong does not fill the runtime's log.
var quiet = log.New(io.Discard, "", 0)

// forwardingHeaders are the task's to send, though ReverseProxy drops them.
var forwardingHeaders = []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"}

type clientKey struct{}

func (l *Link) newServer() *http.Server {
	return &http.Server{
		Handler:  http.HandlerFunc(l.serveRequest),
		ErrorLog: quiet, DisableGeneralOptionsHandler: true,
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: handshakeTimeout, IdleTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, MaxReadFrameSize: copyBufferBytes,
			MaxReceiveBufferPerConnection: streamWindow, MaxReceiveBufferPerStream: streamWindow,
		},
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			if decrypted, ok := c.(*tls.Conn); ok {
				c = decrypted.NetConn()
			}
			return context.WithValue(ctx, clientKey{}, c)
		},
	}
}

func (l *Link) newTransport(overTLS bool) *http.Transport {
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: l.gateway.roots().pool}, TLSHandshakeTimeout: handshakeTimeout,
		ForceAttemptHTTP2: overTLS, DisableCompression: true, MaxResponseHeaderBytes: maxResponseHeader,
		MaxIdleConns: maxIdleUpstreams, MaxIdleConnsPerHost: maxIdleUpstreams, IdleConnTimeout: idleTimeout,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 4 * streamWindow},
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			host, portText, _ := net.SplitHostPort(address)
			port, _ := strconv.Atoi(portText)
			upstream, err := l.dial(target{host, port, overTLS})
			if err != nil {
				return nil, err
			}
			return upstream, nil
		},
	}
}

func (t target) address() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }

func (l *Link) serveRequest(w http.ResponseWriter, r *http.Request) {
	client := r.Context().Value(clientKey{}).(*conn)
	t, refused := l.targetOf(r, client)
	x := l.logRequest(w, r, t)
	defer l.endRequest(x, t)
	if refused == nil {
		refused = l.admit(x, r, client, t)
	}
	if refused != nil {
		l.refuse(x, t, refused)
	}
}

func (l *Link) refuse(w *loggedRequest, t target, refused *refusal) {
	l.noteRefusal(w, t, refused)
	message := fmt.Sprintf("axsync's egress gateway refused %s: %v", t.address(), refused)
	if refused.byRules != nil {
		refused.byRules.Answer(w, message)
		return
	}
	http.Error(w, message, refused.reason.status())
}

func (l *Link) targetOf(r *http.Request, client *conn) (target, *refusal) {
	given := (&url.URL{Host: r.Host}).Hostname()
	host, valid := canonicalName(given)
	valid = valid && !strings.HasPrefix(r.Host, "[") // brackets are for addresses
	if literal, err := netip.ParseAddr(given); err == nil && literal.Zone() == "" {
		host, valid = literal.String(), true
	}
	t := target{host, int(dialled(client).Port()), r.TLS != nil}
	switch upgrade := r.Header.Get("Upgrade"); {
	case !valid:
		return l.guessTarget(client), unsupported("the request names no valid host")
	case r.Method == http.MethodConnect || upgrade != "" && upgrade != "h2c" && !judge.IsWebSocket(r):
		return t, unsupported("CONNECT, and upgrades other than to WebSocket, pass only inside TLS that a tlsPassthrough rule allows")
	case r.URL.Opaque != "":
		// It would be sent as it stands, and could name another host to the upstream.
		return t, unsupported("the request's target is no path")
	case t.tls:
		if serverName, _ := canonicalName(r.TLS.ServerName); serverName != host {
			return t, unsupported("the Host header differs from the TLS server name")
		}
	}
	return t, nil
}

// admit forwards the request, unless it returns a refusal.
func (l *Link) admit(w *loggedRequest, r *http.Request, client *conn, t target) *refusal {
	rule, refused := l.decide(t)
	if refused != nil {
		return refused
	}
	added, refused := l.credentialsFor(r, rule)
	if refused != nil {
		return refused
	}
	if !l.requests.TryAcquire(1) {
		return &refusal{reason: TooManyConnections}
	}
	defer l.requests.Release(1)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	r = r.WithContext(ctx)
	verdict := l.judge.Judge(r, rule.Requests)
	defer verdict.Close()
	w.entry.Actions = verdict.Actions()
	if verdict.Refusal != nil {
		return refusalByRules(verdict.Refusal)
	}
	cut := func() {
		client.abort()
		cancel()
	}
	isUnmetered := isUnmeteredSocket(r, rule)
	holds := func(policy egress.Policy) bool {
		now, _ := t.match(policy)
		return t.treatedAs(rule, policy) && verdict.HoldsUnder(now.Requests) && (!isUnmetered || !now.Meter.HasBudget()) &&
			!slices.ContainsFunc(added.namespaces, l.lacksGrant)
	}
	defer l.noteCut(&w.passage, holds)
	release, ok := l.actor.lease(holds, cut)
	if !ok {
		cut()
		return nil
	}
	defer release()
	// A revocation may close the upstream before it cuts the request, so the policy is asked too.
	isOver := func() bool { return ctx.Err() != nil || !holds(l.actor.currentPolicy()) }
	l.forward(w, r, t, added, verdict.Review, isOver)
	return nil
}

func (l *Link) forward(w *loggedRequest, r *http.Request, t target, added credentials, review func(*http.Response) error, isOver func() bool) {
	if !judge.IsWebSocket(r) {
		r.Header.Del("Upgrade") // an offer to switch to HTTP/2 is declined, as most servers do
	}
	// Otherwise the reply's first byte would close a request body that is still being sent.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer r.Body.Close()
	w.allow()
	w.watchBody(r)
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", t.address(), p.In.URL.RawQuery
			if t.tls {
				p.Out.URL.Scheme = "https"
			}
			for _, name := range forwardingHeaders {
				if values, sent := p.In.Header[name]; sent {
					p.Out.Header[name] = values
				}
			}
			maps.Copy(p.Out.Header, added.header)
		},
		Transport: l.transportFor(w, r, t, added), FlushInterval: flushDelay, BufferPool: &buffers, ErrorLog: quiet, ModifyResponse: review,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { l.fail(w, t, err, isOver()) },
	}
	proxy.ServeHTTP(w, r)
}

// fail keeps the cause from the task, since it can tell of the machine's own network.
func (l *Link) fail(w *loggedRequest, t target, err error, isOver bool) {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = &refusal{reason: UntrustedServer}
	}
	if errors.Is(err, echo.ErrCompressed) {
		err = &refusal{reason: UnreadableReply, detail: echo.ErrCompressed.Error(), fix: "have the server obey Accept-Encoding, or use gzip"}
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		l.refuse(w, t, refused)
		return
	}
	if isOver {
		panic(http.ErrAbortHandler) // The task has left or was cut off, so the log must show no reply.
	}
	http.Error(w, "axsync's egress gateway got no answer from "+t.address(), http.StatusBadGateway)
}

type bufferPool struct{ pool sync.Pool }

var buffers = bufferPool{sync.Pool{New: func() any { return new([copyBufferBytes]byte) }}}

func (b *bufferPool) Get() []byte       { return b.pool.Get().(*[copyBufferBytes]byte)[:] }
func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[copyBufferBytes]byte)(buffer)) }
