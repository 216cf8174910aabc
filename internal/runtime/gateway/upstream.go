package gateway

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
)

const dialTimeout = 30 * time.Second

var errRevoked = errors.New("the policy has changed")

// dial connects to t, which the policy allows. A name is resolved once, and the address that
// passed the guard is the one dialled. The error may be a *refusal.
func (l *Link) dial(t target) (*conn, error) {
	if !l.upstreams.TryAcquire(1) {
		return nil, &refusal{reason: TooManyConnections}
	}
	routes := l.gateway.routes.Load()
	raw, address, own, err := l.connect(t, routes)
	if err != nil {
		l.upstreams.Release(1)
		return nil, err
	}
	upstream := l.adopt(raw, l.upstreams)
	mapped, _ := routes.mapping(t)
	if !upstream.lease(l.actor, func(policy egress.Policy) bool {
		routes := l.gateway.routes.Load()
		mappedNow, _ := routes.mapping(t)
		_, allowed := t.match(policy)
		return allowed && mappedNow == mapped && routes.permits(t, address, own)
	}) {
		return nil, errors.Join(errRevoked, upstream.Close())
	}
	return upstream, nil
}

func (l *Link) connect(t target, routes *routes) (raw net.Conn, address netip.AddrPort, own []net.Addr, err error) {
	ctx, cancel := context.WithTimeout(l.life, dialTimeout)
	defer cancel()
	network := l.gateway.network
	candidates, err := network.resolve(ctx, t, routes)
	if err == nil {
		own, err = network.ownAddresses()
	}
	if err != nil {
		return nil, address, nil, err
	}
	err = &refusal{reason: PrivateAddress}
	for _, address = range candidates {
		if !routes.permits(t, address, own) {
			continue
		}
		if raw, err = network.dial(ctx, "tcp", address.String()); err == nil {
			break
		}
	}
	return raw, address, own, err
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
