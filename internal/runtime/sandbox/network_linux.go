package sandbox

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/internal/runtime/sandbox/inside"
)

const (
	dnsPort = 53
	// loopbackIndex is the same in every network namespace.
	loopbackIndex = 1
)

// buildNetwork works on the namespace of this thread.
func buildNetwork(egress bool) error {
	if err := writeSysctl("net.ipv4.ip_unprivileged_port_start", "0"); err != nil {
		return err
	}
	routing, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer routing.Close()
	if err := configure(routing, unix.RTM_NEWLINK, unix.IfInfomsg{Index: loopbackIndex, Flags: unix.IFF_UP, Change: unix.IFF_UP}); err != nil {
		return fmt.Errorf("bringing loopback up: %w", err)
	}
	if !egress {
		return nil
	}
	own := net.ParseIP(OwnAddress).To4()
	err = configure(routing, unix.RTM_NEWADDR, unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 32, Index: loopbackIndex},
		netlink.Attribute{Type: unix.IFA_LOCAL, Data: own}, netlink.Attribute{Type: unix.IFA_ADDRESS, Data: own})
	if err != nil {
		return fmt.Errorf("adding the sandbox's address: %w", err)
	}
	everywhere := unix.RtMsg{Family: unix.AF_INET, Table: unix.RT_TABLE_MAIN, Protocol: unix.RTPROT_BOOT, Type: unix.RTN_UNICAST}
	err = configure(routing, unix.RTM_NEWROUTE, everywhere, netlink.Attribute{Type: unix.RTA_PREFSRC, Data: own},
		netlink.Attribute{Type: unix.RTA_OIF, Data: binary.NativeEndian.AppendUint32(nil, loopbackIndex)})
	if err != nil {
		return fmt.Errorf("adding the default route: %w", err)
	}
	if err := redirectOutside(own); err != nil {
		return fmt.Errorf("redirecting traffic to the gateway, which needs the kernel modules "+
			"nf_tables, nft_chain_nat and nft_redir: %w", err)
	}
	return nil
}

// configure makes one request of rtnetlink. header is the structure that its kind begins with.
func configure(routing *netlink.Conn, kind netlink.HeaderType, header any, attributes ...netlink.Attribute) error {
	fixed, headerErr := binary.Append(nil, binary.NativeEndian, header)
	rest, err := netlink.MarshalAttributes(attributes)
	if err := errors.Join(headerErr, err); err != nil {
		return err
	}
	_, err = routing.Execute(netlink.Message{
		Header: netlink.Header{Type: kind, Flags: netlink.Request | netlink.Acknowledge | netlink.Create}, Data: append(fixed, rest...),
	})
	return err
}

// redirectOutside sends TCP and DNS for every address but the sandbox's own to inside.EgressPort.
// Sending anything else to such an address fails.
func redirectOutside(own net.IP) error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "axsync"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "egress", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	const addressOffset, portOffset, loopbackNetwork = 16, 2, 127
	port := func(number uint16) []byte { return binary.BigEndian.AppendUint16(nil, number) }
	protocol := func(number byte) []expr.Any {
		return []expr.Any{
			&expr.Meta{Register: 1, Key: expr.MetaKeyL4PROTO},
			&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: []byte{number}},
		}
	}
	outside := []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: addressOffset, Len: 4},
		&expr.Cmp{Register: 1, Op: expr.CmpOpNeq, Data: []byte{loopbackNetwork}},
		&expr.Cmp{Register: 1, Op: expr.CmpOpNeq, Data: own},
	}
	toDNS := []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2},
		&expr.Cmp{Register: 1, Op: expr.CmpOpEq, Data: port(dnsPort)},
	}
	redirect := []expr.Any{&expr.Immediate{Register: 1, Data: port(inside.EgressPort)}, &expr.Redir{RegisterProtoMin: 1}}
	for _, rule := range [][]expr.Any{
		slices.Concat(outside, protocol(unix.IPPROTO_TCP), redirect),
		slices.Concat(outside, protocol(unix.IPPROTO_UDP), toDNS, redirect),
		slices.Concat(outside, []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}),
	} {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
	return conn.Flush()
}
