package gateway

import (
	"net"
	"net/netip"
	"slices"
)

var (
	// privateRanges lead to this machine, its networks or its cloud's services, or nowhere.
	privateRanges = prefixes(
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
		"192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15",
		"198.51.100.0/24", "203.0.113.0/24", "224.0.0.0/3",
		"168.63.129.16/32", // Azure's host agent
		"2001::/32",        // Teredo, which wraps any IPv4 address
		"2002::/16",        // 6to4, likewise
		"2001:db8::/32",
	)
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
)

func prefixes(texts ...string) []netip.Prefix {
	parsed := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		parsed[i] = netip.MustParsePrefix(text)
	}
	return parsed
}

func within(ranges []netip.Prefix, address netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(address) })
}

// unwrap returns the IPv4 address for which an IPv6 one stands, if it does.
func unwrap(address netip.Addr) netip.Addr {
	address = address.WithZone("").Unmap()
	if nat64.Contains(address) {
		return netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	return address
}

func isPrivate(address netip.Addr, own []net.Addr) bool {
	isOwn := func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	}
	return !address.Is4() && !globalIPv6.Contains(address) || within(privateRanges, address) || slices.ContainsFunc(own, isOwn)
}

// permits reports whether the gateway may dial address for t. own are this machine's addresses.
func (r *routes) permits(t target, address netip.AddrPort, own []net.Addr) bool {
	if mapped, ok := r.mapping(t); ok {
		return address == mapped
	}
	ip := unwrap(address.Addr())
	return !isPrivate(ip, own) || within(r.privateRanges, ip) || r.privateHosts.Names(t.host)
}
