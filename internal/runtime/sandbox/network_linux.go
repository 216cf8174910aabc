package sandbox

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	// egressPort is the one port that an Egress takes from the task. It is above the ephemeral range.
	egressPort = 61953
	dnsPort    = 53
	// loopbackIndex is the same in every network namespace.
	loopbackIndex = 1
)

// buildNetwork returns the TCP listener and the DNS socket of a sandbox that has an Egress.
func buildNetwork(egress bool) ([]*os.File, error) {
	if err := writeSysctl("net.ipv4.ip_unprivileged_port_start", "0"); err != nil {
		return nil, err
	}
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	if err := netlink.LinkSetUp(loopback); err != nil {
		return nil, fmt.Errorf("bringing loopback up: %w", err)
	}
	if !egress {
		return nil, nil
	}
	own := net.ParseIP(OwnAddress).To4()
	if err := netlink.AddrAdd(loopback, &netlink.Addr{IPNet: netlink.NewIPNet(own)}); err != nil {
		return nil, fmt.Errorf("adding the sandbox's address: %w", err)
	}
	everywhere := &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)}
	if err := netlink.RouteAdd(&netlink.Route{LinkIndex: loopbackIndex, Dst: everywhere, Src: own}); err != nil {
		return nil, fmt.Errorf("adding the default route: %w", err)
	}
	if err := redirectOutside(own); err != nil {
		return nil, fmt.Errorf("redirecting traffic to the gateway, which needs the kernel modules "+
			"nf_tables, nft_chain_nat and nft_redir: %w", err)
	}
	return egressSockets()
}

// redirectOutside sends TCP and DNS for every address but the sandbox's own to egressPort.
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
	redirect := []expr.Any{&expr.Immediate{Register: 1, Data: port(egressPort)}, &expr.Redir{RegisterProtoMin: 1}}
	for _, rule := range [][]expr.Any{
		slices.Concat(outside, protocol(unix.IPPROTO_TCP), redirect),
		slices.Concat(outside, protocol(unix.IPPROTO_UDP), toDNS, redirect),
		slices.Concat(outside, []expr.Any{&expr.Verdict{Kind: expr.VerdictDrop}}),
	} {
		conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
	}
	return conn.Flush()
}

func egressSockets() ([]*os.File, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // such a socket does not tell its original destination
	listener, err := config.Listen(context.Background(), "tcp4", fmt.Sprint("127.0.0.1:", egressPort))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	packets, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: egressPort})
	if err != nil {
		return nil, err
	}
	defer packets.Close()
	tcp, tcpErr := listener.(*net.TCPListener).File()
	udp, udpErr := packets.File()
	return []*os.File{tcp, udp}, errors.Join(tcpErr, udpErr)
}
