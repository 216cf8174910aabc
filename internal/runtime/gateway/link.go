package gateway

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/judge"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/sandbox"
)

const acceptPause = 50 * time.Millisecond

var nameServer = netip.AddrPortFrom(netip.MustParseAddr(sandbox.DNSAddress), 53)

// Link is the sandbox.Egress of one run of an actor. Links share no connection.
type Link struct {
	gateway  *Gateway
	actor    *actor
	atespace string
	run      *ledger.Run
	judge    *judge.Judge
	// names are the latest that DNS answered for. They serve only to word a denial.
	names *lru.Cache[netip.Addr, string]

	clients, requests, upstreams *semaphore.Weighted

	// ServeTCP sets these.
	life       context.Context
	toServer   handoff
	transports map[bool]*http.Transport // by target.tls
}

// Link returns the way out for an actor that is about to start.
func (g *Gateway) Link(uid, atespace, name string, id ledger.RunID) (*Link, error) {
	run, err := g.Ledger.Run(atespace+"/"+name, id)
	if err != nil {
		return nil, err
	}
	a := g.actor(uid)
	a.run.Store(run)
	a.mu.Lock()
	a.atespace, a.name = atespace, name
	a.mu.Unlock()
	names, _ := lru.New[netip.Addr, string](maxNames) // fails only for a size below 1
	return &Link{
		gateway: g, actor: a, atespace: atespace, run: run, judge: judge.New(), names: names,
		clients: semaphore.NewWeighted(maxConnections), requests: semaphore.NewWeighted(maxConnections),
		upstreams: semaphore.NewWeighted(maxConnections + 2*maxIdleUpstreams),
	}, nil
}

// ServeTCP serves until the listener is closed, and then closes every connection.
func (l *Link) ServeTCP(listener net.Listener) {
	life, end := context.WithCancel(context.Background())
	defer end()
	l.life, l.toServer = life, handoff{make(chan net.Conn), life}
	l.transports = map[bool]*http.Transport{false: l.newTransport(false), true: l.newTransport(true)}
	go func() { _ = l.newServer().Serve(l.toServer) }()
	for {
		raw, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause) // out of descriptors
		case l.clients.TryAcquire(1):
			go l.serve(l.adopt(raw, l.clients))
		default:
			l.actor.deny(l.guessTarget(raw), &refusal{reason: TooManyConnections})
			_ = raw.Close()
		}
	}
}

func dialled(c net.Conn) netip.AddrPort {
	address := c.LocalAddr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// guessTarget is for a connection that names no host.
func (l *Link) guessTarget(c net.Conn) target {
	address := dialled(c)
	name, known := l.names.Get(address.Addr())
	if !known {
		// The book also has other tasks' hosts, which this one must not learn.
		name = l.gateway.Addresses.nameAt(address.Addr())
		known = slices.ContainsFunc(l.actor.currentPolicy(), func(rule egress.Rule) bool { return rule.Host == name })
	}
	if !known {
		name = address.Addr().String()
	}
	return target{host: name, port: int(address.Port())}
}

func (l *Link) serve(client *conn) {
	if dialled(client) == nameServer {
		l.serveDNSStream(client)
		return
	}
	if t, ok := l.tcpTarget(client); ok {
		l.serveTCPRule(client, t)
		return
	}
	_ = client.SetDeadline(time.Now().Add(handshakeTimeout))
	opening := sniff(client.Conn)
	client.unread = opening.bytes
	switch opening.kind {
	case opensHTTP:
		_ = client.SetDeadline(time.Time{})
		l.toServer.give(client)
		return
	case opensTLS:
		l.serveTLS(client, opening.serverName)
		return
	case opensOther:
		l.actor.deny(l.guessTarget(client), plainTCP)
	}
	_ = client.Close()
}
