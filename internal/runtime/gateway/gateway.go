// Package gateway is a sandbox's only way out. It enforces an actor's egress policy as
// Substrate's gateway does.
//
// The address that a task dials means nothing. The name in its request or its TLS hello is
// checked against the policy, and the gateway resolves and dials that name itself. Only under
// a tcp rule does the address stand for a name.
package gateway

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/identity"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/secrets"
)

// The limits of one sandbox.
const (
	// maxConnections also bounds the requests in flight.
	maxConnections   = 1024
	maxHeaderBytes   = 64 << 10
	handshakeTimeout = 10 * time.Second
	idleTimeout      = 90 * time.Second
)

// Config is what a Gateway needs of its runtime.
type Config struct {
	// DenialsDir keeps what tasks were refused.
	DenialsDir string
	Ledger     *ledger.Ledger
	Addresses  AddressBook
	Secrets    secrets.Store
	SigningKey identity.KeyFile
	Logger     *log.Logger
}

// Gateway serves all the sandboxes of a runtime.
type Gateway struct {
	Config
	authority *authority
	secrets   *secrets.Cache
	roots     func() roots
	network   network
	routes    atomic.Pointer[routes]

	mu     sync.Mutex
	actors map[string]*actor // by uid

	// saving keeps a record from being written twice at once, or after its removal.
	saving     sync.Mutex
	stopSaving context.CancelFunc
}

// network is the world outside.
type network struct {
	lookUp       func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial         func(ctx context.Context, network, address string) (net.Conn, error)
	ownAddresses func() ([]net.Addr, error)
}

// Open returns a Gateway that denies everything and has no Settings.
func Open(config Config) (*Gateway, error) {
	authority, err := newAuthority()
	if err != nil {
		return nil, err
	}
	g := &Gateway{
		Config: config, authority: authority, secrets: &secrets.Cache{Store: config.Secrets}, actors: map[string]*actor{},
		roots:   sync.OnceValue(func() roots { return loadRoots(config.Logger) }),
		network: network{net.DefaultResolver.LookupNetIP, (&net.Dialer{Timeout: handshakeTimeout}).DialContext, net.InterfaceAddrs},
	}
	g.routes.Store(&routes{issuer: defaultIssuer})
	g.restoreDenials()
	var saving context.Context
	saving, g.stopSaving = context.WithCancel(context.Background())
	go g.keepSaving(saving)
	return g, nil
}

// Close saves the denials. The sandboxes have ended by then.
func (g *Gateway) Close() {
	g.stopSaving()
	g.SaveDenials()
}

// Configure replaces the settings, and closes what they no longer allow.
func (g *Gateway) Configure(settings Settings) error {
	routes, err := settings.parse()
	if err != nil {
		return err
	}
	g.routes.Store(routes)
	for _, a := range g.allActors() {
		a.review()
	}
	return nil
}

// Issuer signs tasks' identity tokens.
func (g *Gateway) Issuer() identity.Issuer {
	return identity.Issuer{URL: g.routes.Load().issuer, Key: g.SigningKey}
}

// SetPolicy returns once the policy holds and all that it no longer allows is closed.
func (g *Gateway) SetPolicy(uid string, policy egress.Policy) {
	a := g.actor(uid)
	a.mu.Lock()
	a.policy = policy
	a.unsaved = len(a.denials) > 0 // their advice depends on the policy
	a.mu.Unlock()
	a.review()
}

func (g *Gateway) actor(uid string) *actor {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.actors[uid] == nil {
		g.actors[uid] = &actor{uid: uid, leases: map[*lease]struct{}{}}
	}
	return g.actors[uid]
}

func (g *Gateway) allActors() []*actor {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.actors))
}

// actor is what outlasts one run of a sandbox.
type actor struct {
	uid string
	// run is that of its latest Link.
	run atomic.Pointer[ledger.Run]

	mu             sync.Mutex
	atespace, name string
	policy         egress.Policy
	leases         map[*lease]struct{}
	denials        []Denial // the latest is last
	unsaved        bool
}

// lease is a connection or request that goes on only while it is valid.
type lease struct {
	valid func(egress.Policy) bool
	cut   func()
}

func (a *actor) currentPolicy() egress.Policy {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.policy
}

// lease checks and registers in one step, so that no change of policy slips between.
func (a *actor) lease(valid func(egress.Policy) bool, cut func()) (release func(), ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !valid(a.policy) {
		return nil, false
	}
	l := &lease{valid, cut}
	a.leases[l] = struct{}{}
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.leases, l)
	}, true
}

func (a *actor) review() {
	var lapsed []*lease
	a.mu.Lock()
	for l := range a.leases {
		if !l.valid(a.policy) {
			lapsed = append(lapsed, l)
		}
	}
	a.mu.Unlock()
	for _, l := range lapsed {
		l.cut()
	}
}

// target is where a task wants to go. The port is the one it dialled.
type target struct {
	host string
	port int
	tls  bool
}

func (t target) match(policy egress.Policy) (egress.Rule, bool) {
	return policy.Match(t.host, t.port, t.tls)
}

// treatedAs reports whether policy allows t with the protocol and credentials of rule.
func (t target) treatedAs(rule egress.Rule, policy egress.Policy) bool {
	now, ok := t.match(policy)
	return ok && now.Protocol == rule.Protocol && slices.EqualFunc(now.Headers, rule.Headers, egress.Header.Equal)
}
