package gateway

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
)

const dialTimeout = 30 * time.Second

var errRevoked = errors.New("the policy has changed")

// way is how a target was reached.
type way struct {
	// address is not valid if the proxy was given the name.
	address netip.AddrPort
	// own are this machine's addresses.
	own []net.Addr
}

// dial connects to t, which the policy allows. A name is resolved once, and the address that
// passed the guard is the one dialled, or asked of the proxy. The error may be a *refusal.
func (l *Link) dial(t target) (*conn, error) {
	if !l.upstreams.TryAcquire(1) {
		return nil, &refusal{reason: TooManyConnections}
	}
	routes := l.gateway.routes.Load()
	raw, taken, err := l.connect(t, routes)
	if err != nil {
		l.upstreams.Release(1)
		return nil, err
	}
	upstream := l.adopt(raw, l.upstreams)
	if !upstream.lease(l.actor, func(policy egress.Policy) bool {
		_, allowed := t.match(policy)
		return allowed && l.gateway.routes.Load().keeps(t, taken, routes)
	}) {
		return nil, errors.Join(errRevoked, upstream.Close())
	}
	return upstream, nil
}

// keeps reports whether r would take the way to t that earlier took.
func (r *routes) keeps(t target, taken way, earlier *routes) bool {
	if r == earlier {
		return true
	}
	mapped, _ := earlier.mapping(t)
	mappedNow, _ := r.mapping(t)
	if mapped != mappedNow || hostOf(r.proxyOn(t, taken)) != hostOf(earlier.proxyOn(t, taken)) {
		return false
	}
	if !taken.address.IsValid() {
		return r.proxyResolves(t)
	}
	return r.permits(t, taken.address, taken.own)
}

func hostOf(proxy *url.URL) string {
	if proxy == nil {
		return ""
	}
	return proxy.Host
}

// proxyOn returns nil if --no-proxy lists the name or the address.
func (r *routes) proxyOn(t target, taken way) *url.URL {
	if taken.address.IsValid() && r.proxyFor(taken.address.String()) == nil {
		return nil
	}
	return r.proxyFor(t.address())
}

// proxyResolves reports whether the proxy gets t's name, whose address the guard then never sees.
func (r *routes) proxyResolves(t target) bool {
	_, isMapped := r.mapping(t)
	_, isName := canonicalName(t.host)
	return isName && !isMapped && r.proxyNames.Names(t.host) && r.proxyFor(t.address()) != nil
}

func (l *Link) connect(t target, routes *routes) (raw net.Conn, taken way, err error) {
	ctx, cancel := context.WithTimeout(l.life, dialTimeout)
	defer cancel()
	if routes.proxyResolves(t) {
		raw, err = l.gateway.dialThrough(ctx, routes.proxyFor(t.address()), t.address())
		return raw, taken, err
	}
	network := l.gateway.network
	candidates, err := network.resolve(ctx, t, routes)
	if err != nil && routes.proxyFor(t.address()) != nil {
		err = &refusal{reason: ProxyFailed, detail: "the name does not resolve on this side of it", fix: "if the proxy keeps tasks from private addresses, give the runtime --proxy-resolves"}
	}
	if err == nil {
		taken.own, err = network.ownAddresses()
	}
	if err != nil {
		return nil, taken, err
	}
	err = &refusal{reason: PrivateAddress}
	for _, taken.address = range candidates {
		if !routes.permits(t, taken.address, taken.own) {
			continue
		}
		if proxy := routes.proxyOn(t, taken); proxy != nil {
			raw, err = l.gateway.dialThrough(ctx, proxy, taken.address.String())
		} else {
			raw, err = network.dial(ctx, "tcp", taken.address.String())
		}
		if err == nil {
			break
		}
	}
	return raw, taken, err
}

func (n network) resolve(ctx context.Context, t target, routes *routes) ([]netip.AddrPort, error) {
	if mapped, ok := routes.mapping(t); ok {
		return []netip.AddrPort{mapped}, nil
	}
	if literal, err := netip.ParseAddr(t.host); err == nil {
		return []netip.AddrPort{netip.AddrPortFrom(literal, uint16(t.port))}, nil
	}
	name := t.host
	if strings.Contains(name, ".") {
		name += "." // or a search domain could turn it into a name that no rule allows
	}
	addresses, err := n.lookUp(ctx, "ip", name)
	candidates := make([]netip.AddrPort, len(addresses))
	for i, address := range addresses {
		candidates[i] = netip.AddrPortFrom(address.Unmap(), uint16(t.port))
	}
	// IPv4 goes first, since a broken IPv6 route costs a timeout for each address.
	slices.SortStableFunc(candidates, func(a, b netip.AddrPort) int { return cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()) })
	return candidates, err
}
