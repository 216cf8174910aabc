package gateway

import (
	"errors"
	"hash/crc32"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"

	"github.com/axsync/axsync/egress"
)

const (
	maxNames     = 1024
	maxNameBytes = 253
	// answerSeconds is short so that a caching client soon sees a revocation as NXDOMAIN.
	answerSeconds = 1
)

// canonicalName reports whether text is a host's name: no address and no pattern. Names in
// use have underscores, which only a wildcard can cover.
func canonicalName(text string) (string, bool) {
	name := dns.CanonicalName(text)
	name = name[:len(name)-1]
	return name, !strings.Contains(name, "*") && egress.CheckHost(strings.ReplaceAll(name, "_", "x")) == nil
}

// fakeAddress lies in 198.18.0.0/15, which is reserved for tests. Two names may share one.
func fakeAddress(name string) netip.Addr {
	sum := crc32.ChecksumIEEE([]byte(name))
	return netip.AddrFrom4([4]byte{198, 18 + byte(sum>>24)%2, byte(sum >> 16), 1 + byte(sum%254)})
}

// ServeDNS answers from the policy alone, one query at a time, until packets is closed.
func (l *Link) ServeDNS(packets net.PacketConn) {
	query := make([]byte, dns.DefaultMsgSize)
	for {
		n, from, err := packets.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if reply := l.answer(query[:n]); reply != nil {
			_, _ = packets.WriteTo(reply, from)
		}
	}
}

func (l *Link) serveDNSStream(client *conn) {
	defer client.Close()
	stream := dns.Conn{Conn: client}
	for {
		_ = client.SetDeadline(time.Now().Add(handshakeTimeout))
		query, err := stream.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		reply := l.answer(query)
		if reply == nil {
			return
		}
		if _, err := stream.Write(reply); err != nil {
			return
		}
	}
}

// answer returns nil for what is no query.
func (l *Link) answer(packet []byte) []byte {
	var query, reply dns.Msg
	if query.Unpack(packet) != nil || query.Response {
		return nil
	}
	reply.SetReply(&query)
	reply.Authoritative, reply.RecursionAvailable, reply.Compress = true, true, true
	if query.Opcode != dns.OpcodeQuery || len(query.Question) != 1 || query.Question[0].Qclass != dns.ClassINET {
		reply.Rcode = dns.RcodeNotImplemented
	} else {
		reply.Answer, reply.Rcode = l.lookUp(query.Question[0])
	}
	packed, err := reply.Pack()
	if err != nil {
		return nil
	}
	return packed
}

func (l *Link) lookUp(question dns.Question) (records []dns.RR, code int) {
	name, isName := canonicalName(question.Name)
	policy := l.actor.currentPolicy()
	if !isName || !policy.Names(name) {
		switch question.Qtype {
		case dns.TypeA:
			l.actor.deny(target{host: name}, &refusal{reason: NotInPolicy})
		case dns.TypeAAAA, dns.TypeHTTPS: // asked beside A, and counted there
		default:
			l.actor.deny(target{host: name}, unsupported("DNS gives addresses only"))
		}
		return nil, dns.RcodeNameError
	}
	if question.Qtype != dns.TypeA {
		return nil, dns.RcodeSuccess
	}
	address := l.addressFor(name, policy)
	l.names.Add(address, name)
	header := dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: answerSeconds}
	return []dns.RR{&dns.A{Hdr: header, A: address.AsSlice()}}, dns.RcodeSuccess
}
