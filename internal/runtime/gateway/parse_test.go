package gateway

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/miekg/dns"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

func query(name string, kind uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, kind) }

func TestDNSAnswersFromThePolicyAlone(t *testing.T) {
	w := newWorld(t, rule(egress.Passthrough, "*.x.test", 443))
	stream := dns.Conn{Conn: w.connect(nameServer.String())}
	for _, c := range []struct {
		name          string
		kind          uint16
		code, answers int
	}{
		{"A.x.Test.", dns.TypeA, dns.RcodeSuccess, 1}, {"a_b.x.test.", dns.TypeA, dns.RcodeSuccess, 1},
		{"a.x.test.", dns.TypeAAAA, dns.RcodeSuccess, 0}, {"a.x.test.", dns.TypeTXT, dns.RcodeSuccess, 0},
		{"x.test.", dns.TypeA, dns.RcodeNameError, 0}, {"a.b.x.test.", dns.TypeA, dns.RcodeNameError, 0},
		{"*.x.test.", dns.TypeA, dns.RcodeNameError, 0}, {".", dns.TypeNS, dns.RcodeNameError, 0},
	} {
		testbed.Check(t, stream.WriteMsg(query(c.name, c.kind)))
		reply, err := stream.ReadMsg()
		testbed.Check(t, err)
		if reply.Rcode != c.code || len(reply.Answer) != c.answers {
			t.Errorf("%+v got %v", c, reply)
		}
	}
	lookups, dials := w.outside()
	wantStart(t, lookups+dials, "")
}

func TestMemoryIsBounded(t *testing.T) {
	w := newWorld(t)
	for _, rules := range [][]egress.Rule{nil, {rule(egress.HTTP, "*", 80)}} {
		w.allow(rules...)
		for i := range 3 * maxNames {
			w.link.lookUp(dns.Question{Name: fmt.Sprintf("n%d.test.", i), Qtype: dns.TypeA})
		}
	}
	if names, denials := w.link.names.Len(), len(w.denials()); names != maxNames || denials != maxDenials {
		t.Errorf("kept %d names and %d denials", names, denials)
	}
}

func FuzzDNS(f *testing.F) {
	for _, name := range []string{"a.x.test.", `\027[2J.test.`, `a\.x.test.`, "."} {
		packet, err := query(name, dns.TypeA).Pack()
		testbed.Check(f, err)
		f.Add(packet)
	}
	w := newWorld(f, rule(egress.HTTP, "a.x.test", 80))
	f.Fuzz(func(t *testing.T, packet []byte) {
		var reply dns.Msg
		if packed := w.link.answer(packet); packed != nil {
			testbed.Check(t, reply.Unpack(packed))
		}
		if len(reply.Answer) > 0 && !strings.EqualFold(reply.Question[0].Name, "a.x.test.") {
			t.Errorf("answered %v", reply.Question)
		}
		for _, denial := range w.link.actor.takeUnsaved() {
			if strings.ContainsFunc(denial.Host, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("recorded %q", denial.Host)
			}
		}
	})
}

type recorder struct {
	net.Conn
	bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return r.Buffer.Write(p) }
func (*recorder) Read([]byte) (int, error)      { return 0, io.EOF }

func FuzzSniff(f *testing.F) {
	var hello recorder
	_ = tls.Client(&hello, &tls.Config{ServerName: "a.x.test"}).Handshake()
	wantStart(f, sniff(bytes.NewReader(hello.Bytes())).serverName, "a.x.test")
	for _, seed := range []string{hello.String(), hello.String()[:100], "GET / HTTP/1.1\r\n", "SSH-2.0-x\r\n", ""} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		source := bytes.NewReader(input)
		whole, trickled := sniff(source), sniff(iotest.OneByteReader(bytes.NewReader(input)))
		if rest, _ := io.ReadAll(source); !bytes.Equal(append(whole.bytes, rest...), input) {
			t.Error("bytes were lost or changed")
		}
		if whole.kind != trickled.kind || whole.serverName != trickled.serverName {
			t.Errorf("got %v whole and %v byte by byte", whole, trickled)
		}
	})
}
