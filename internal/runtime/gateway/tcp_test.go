package gateway

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

// withGreeter has port 22 of host, at address, say its name first and then echo.
func (w *world) withGreeter(host, address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(w.t, err)
	w.t.Cleanup(func() { _ = listener.Close() })
	w.answers[host+"."] = []string{address}
	w.servers[address+":22"], w.servers["proxied "+address+":22"] = listener.Addr().String(), listener.Addr().String()
	go func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer c.Close()
				fmt.Fprintln(c, host)
				_, _ = io.Copy(c, c)
			}()
		}
	}()
}

// addressOf asks the sandbox's DNS.
func (w *world) addressOf(host string) string {
	records, _ := w.link.lookUp(dns.Question{Name: host + ".", Qtype: dns.TypeA})
	return records[0].(*dns.A).A.String()
}

func firstLine(c net.Conn) string {
	line, err := bufio.NewReader(c).ReadString('\n')
	if err != nil {
		return summary(nil, err)
	}
	return line
}

func TestATCPRuleCarriesAnyBytesUntilItIsRevoked(t *testing.T) {
	for _, settings := range []Settings{{}, {Proxy: proxyURL}} {
		w := newWorld(t, rule(egress.TCP, "db.x.test", 22))
		w.withGreeter("db.x.test", publicAddress)
		proxy := w.withProxy()
		testbed.Check(t, w.Configure(settings))
		address := w.addressOf("db.x.test") + ":22"
		c := w.connect(address)
		wantStart(t, firstLine(c), "db.x.test\n")
		fmt.Fprintln(c, "\x00\xff")
		wantStart(t, firstLine(c), "\x00\xff\n")
		if isProxied := len(proxy.Asked()) > 0; isProxied != (settings.Proxy != "") {
			t.Errorf("with %v, the proxy was asked for %q", settings, proxy.Asked())
		}

		// TLS to the same host and port is less than any bytes.
		w.allow(rule(egress.Passthrough, "db.x.test", 22))
		wantStart(t, firstLine(c), "closed")
		testbed.Equal(t, w.logged(1)[0].Cut, true)
		wantStart(t, exchange(w.connect(address), "SSH-2.0-x\r\n"), "closed")
		denial := w.denials()[0]
		wantStart(t, denial.Target()+" "+denial.Fix, `db.x.test:22 if you expect that, add tcp: ["db.x.test:22"]`)
		w.allow(rule(egress.TCP, "db.x.test", 22))
		if !w.denials()[0].AllowedNow {
			t.Error("the denial is not marked as allowed now")
		}
	}
}

func TestATCPRuleIsForOnePortAndNoPrivateAddress(t *testing.T) {
	w := newWorld(t, rule(egress.TCP, "db.x.test", 22), rule(egress.Passthrough, "db.x.test", 443))
	w.withGreeter("db.x.test", "10.0.0.1")
	address := w.addressOf("db.x.test")
	wantStart(t, exchange(w.connect(address+":443"), "SSH-2.0-x\r\n"), "closed")
	wantStart(t, firstLine(w.connect(address+":22")), "closed")
	wantStart(t, w.denials()[0].Message, "private address")
	_, dials := w.outside()
	wantStart(t, dials, "")
}

// sharing returns two names to which address gives the same.
func sharing(address func(name string) netip.Addr) (first, second string) {
	seen := map[netip.Addr]string{}
	for i := uint64(1); ; i++ {
		name := fmt.Sprintf("n%x.x.test", i*0x9e3779b97f4a7c15)
		if other, taken := seen[address(name)]; taken {
			return other, name
		}
		seen[address(name)] = name
	}
}

func TestAnAddressNeverLeadsToAnotherHost(t *testing.T) {
	for _, hash := range []func(string) netip.Addr{fakeAddress, func(name string) netip.Addr { return candidate(name, 0) }} {
		a, b := sharing(hash)
		before := newWorld(t, rule(egress.TCP, a, 22))
		cached := before.addressOf(a)

		// The next runtime hears of b first.
		w := newWorld(t, rule(egress.TCP, b, 22), rule(egress.Passthrough, "*.x.test", 443))
		w.Addresses = before.Addresses
		w.withGreeter(a, publicAddress)
		w.withGreeter(b, "93.184.216.35")
		wantStart(t, firstLine(w.connect(w.addressOf(b)+":22")), b)
		for _, address := range []string{cached, w.addressOf(a)} {
			c := w.connect(address + ":22")
			fmt.Fprintln(c, "\x00")
			wantStart(t, firstLine(c), "closed")
		}
		w.allow(rule(egress.TCP, a, 22), rule(egress.TCP, b, 22))
		wantStart(t, firstLine(w.connect(cached+":22")), a)
	}
}

func TestNamesThatAskAtOnceShareNoAddress(t *testing.T) {
	book := AddressBook(filepath.Join(t.TempDir(), "book"))
	a, b := sharing(func(name string) netip.Addr { return candidate(name, 0) })
	var asking sync.WaitGroup
	for _, name := range []string{a, b, a, b, a, b} {
		asking.Go(func() {
			if address, err := book.addressOf(name); err != nil || book.nameAt(address) != name {
				t.Errorf("%s got %s (%v)", name, address, err)
			}
		})
	}
	asking.Wait()
	if entries, err := os.ReadDir(string(book)); len(entries) != 2 {
		t.Errorf("the book has %v (%v)", entries, err)
	}
}

func TestWithNoRoomForAnAddressOnlyTheTCPRuleFails(t *testing.T) {
	w := newWorld(t, rule(egress.TCP, "db.x.test", 22), rule(egress.HTTP, "db.x.test", 80))
	testbed.Check(t, errors.Join(os.Remove(string(w.Addresses)), os.WriteFile(string(w.Addresses), nil, 0o600)))
	address := w.addressOf("db.x.test")
	if message := w.denials()[0].Message; !strings.Contains(message, "no address could be stored") {
		t.Errorf("the denial says %q", message)
	}
	wantStart(t, exchange(w.connect(address+":80"), "GET / HTTP/1.1\r\nHost: db.x.test\r\n\r\n"), "200 ")
}
