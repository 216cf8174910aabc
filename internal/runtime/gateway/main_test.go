package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/log"
	"golang.org/x/net/websocket"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/runtime/secrets"
	"github.com/axsync/axsync/internal/testbed"
)

// publicAddress and ownAddress are only ever handed to the injected dialer.
const (
	publicAddress = "93.184.216.34"
	ownAddress    = "93.184.216.99"
	keyURI        = "ate-secret://k8s.io/default/team/model/key"
)

var keyRef = secrets.Ref{Namespace: "team", Name: "model", Key: "key"}

// world is a gateway between a pretended sandbox and two loopback servers. Port 80 and 8080 of
// every address lead to the cleartext one, and the other ports to the one with TLS.
type world struct {
	*Gateway
	t        testing.TB
	link     *Link
	listener *dialledListener
	trusted  *x509.CertPool
	// streamEnded tells when the servers' /stream has lost its client.
	streamEnded chan struct{}
	// models answers below /v1/, if it is set.
	models http.Handler

	mu      sync.Mutex
	answers map[string][]string
	// servers maps an address to a further loopback server.
	servers map[string]string
	lookups []string
	dials   []string
}

func newWorld(t testing.TB, rules ...egress.Rule) *world {
	book, err := ledger.Open(t.TempDir(), log.New(io.Discard))
	testbed.Check(t, err)
	t.Cleanup(func() { _ = book.Close() })
	g, err := Open(Config{Ledger: book, DenialsDir: t.TempDir(), Addresses: AddressBook(t.TempDir()), Secrets: secrets.Store(t.TempDir()), Logger: log.New(io.Discard)})
	testbed.Check(t, err)
	t.Cleanup(g.Close)
	w := &world{Gateway: g, t: t, trusted: x509.NewCertPool(), answers: map[string][]string{}, servers: map[string]string{}, streamEnded: make(chan struct{}, 8)}
	upstreamCA, err := newAuthority()
	testbed.Check(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(upstreamCA.certificate)
	g.roots = func() roots { return roots{pool: pool} }
	w.trusted.AddCert(upstreamCA.certificate)
	w.trusted.AppendCertsFromPEM(g.AuthorityPEM())

	certificate, err := upstreamCA.issue("*.x.test")
	testbed.Check(t, err)
	plain, secure := httptest.NewServer(w), httptest.NewUnstartedServer(w)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, quiet
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	g.network = network{
		lookUp: w.resolve,
		dial: func(_ context.Context, _, address string) (net.Conn, error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.dials = append(w.dials, address)
			if server, ok := w.servers[address]; ok {
				return net.Dial("tcp", server)
			}
			if strings.HasSuffix(address, "80") {
				return net.Dial("tcp", plain.Listener.Addr().String())
			}
			return net.Dial("tcp", secure.Listener.Addr().String())
		},
		ownAddresses: func() ([]net.Addr, error) { return []net.Addr{&net.IPNet{IP: net.ParseIP(ownAddress)}}, nil },
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	w.listener = &dialledListener{Listener: listener, dialled: make(chan netip.AddrPort, 1)}
	w.link, err = g.Link("uid", "team", "triage", ledger.RunID{Key: "first", Number: 1})
	testbed.Check(t, err)
	go w.link.ServeTCP(w.listener)
	w.allow(rules...)
	return w
}

func (w *world) resolve(_ context.Context, _, host string) (found []netip.Addr, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookups = append(w.lookups, host)
	if strings.HasPrefix(host, "unknown.") {
		return nil, &net.DNSError{IsNotFound: true}
	}
	for _, text := range w.answers[host] {
		found = append(found, netip.MustParseAddr(text))
	}
	if found == nil {
		found = append(found, netip.MustParseAddr(publicAddress))
	}
	return found, nil
}

func (w *world) outside() (lookups, dials string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.lookups, " "), strings.Join(w.dials, " ")
}

func (w *world) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if w.models != nil && strings.HasPrefix(r.URL.Path, "/v1/") {
		w.models.ServeHTTP(out, r)
		return
	}
	switch r.URL.Path {
	case "/stream":
		fmt.Fprintln(out, "first")
		_ = http.NewResponseController(out).Flush()
		<-r.Context().Done()
		w.streamEnded <- struct{}{}
	case "/socket":
		websocket.Handler(func(socket *websocket.Conn) {
			for text := ""; websocket.Message.Receive(socket, &text) == nil; {
				_ = websocket.Message.Send(socket, text+" with "+r.Header.Get("Authorization"))
			}
		}).ServeHTTP(out, r)
	case "/echo":
		_ = http.NewResponseController(out).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprintln(out, lines.Text())
			_ = http.NewResponseController(out).Flush()
		}
	default:
		fmt.Fprintf(out, "%s%s key=%q", r.Host, r.RequestURI, r.Header.Values("Authorization"))
	}
}

// dialledListener does what the sandbox's redirection does.
type dialledListener struct {
	net.Listener
	turn    sync.Mutex
	dialled chan netip.AddrPort
}

type dialledConn struct {
	*net.TCPConn
	address net.Addr
}

func (c dialledConn) LocalAddr() net.Addr { return c.address }

func (l *dialledListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return dialledConn{c.(*net.TCPConn), net.TCPAddrFromAddrPort(<-l.dialled)}, nil
}

// connect dials as a task would, but whatever DNS says.
func (w *world) connect(address string) net.Conn {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		host, port, _ := net.SplitHostPort(address)
		to = netip.MustParseAddrPort(fakeAddress(host).String() + ":" + port)
	}
	w.listener.turn.Lock()
	defer w.listener.turn.Unlock()
	w.listener.dialled <- to
	c, err := net.Dial("tcp", w.listener.Addr().String())
	if errors.Is(err, syscall.ECONNRESET) { // the gateway was quicker than the dialer
		ours, theirs := net.Pipe()
		_ = theirs.Close()
		return ours
	}
	testbed.Check(w.t, err)
	testbed.Check(w.t, c.SetDeadline(time.Now().Add(time.Minute)))
	w.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (w *world) connectTLS(address, serverName string) *tls.Conn {
	return tls.Client(w.connect(address), &tls.Config{ServerName: serverName, RootCAs: w.trusted})
}

func (w *world) client(http2 bool) *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: w.trusted}, ForceAttemptHTTP2: http2,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) { return w.connect(address), nil },
	}}
}

func (w *world) allow(rules ...egress.Rule) { w.SetPolicy("uid", egress.NewPolicy(rules)) }

func (w *world) denials() []Denial {
	w.SaveDenials()
	denials, err := ReadDenials(w.DenialsDir)
	testbed.Check(w.t, err)
	return denials
}

func rule(protocol egress.Protocol, host string, port int, credentialURIs ...string) egress.Rule {
	r := egress.Rule{Protocol: protocol, Host: host, Port: port}
	for _, uri := range credentialURIs {
		r.Headers = append(r.Headers, egress.Header{Name: "authorization", Prefix: "Bearer ", CredentialURI: uri})
	}
	return r
}

// get sends a placeholder key, and returns the status and the body, or "closed".
func get(client *http.Client, url string, edits ...func(*http.Request)) string {
	request, _ := http.NewRequest(http.MethodGet, url, nil)
	request.Header.Set("Authorization", "placeholder")
	for _, edit := range edits {
		edit(request)
	}
	return summary(client.Do(request))
}

// exchange sends text as it stands.
func exchange(c net.Conn, text string) string {
	_, _ = io.WriteString(c, text)
	return summary(http.ReadResponse(bufio.NewReader(c), nil))
}

func summary(response *http.Response, err error) string {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "left open"
	}
	if err != nil {
		return "closed"
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func wantStart(t testing.TB, got, start string) {
	t.Helper()
	if !strings.HasPrefix(got, start) || start == "" && got != "" {
		t.Errorf("got %q, want it to start with %q", got, start)
	}
}
