package gateway

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

const proxyURL = "http://user:p%40ss@proxy.test:3128"

// withProxy serves proxyURL, and the same over TLS as example.com. It refuses port 8443.
func (w *world) withProxy() *testbed.ConnectProxy {
	proxy := &testbed.ConnectProxy{Login: "user:p@ss", Dial: func(address string) (net.Conn, error) {
		if strings.HasSuffix(address, ":8443") {
			return nil, errors.ErrUnsupported
		}
		return w.network.dial(w.t.Context(), "tcp", "proxied "+address)
	}}
	plain, secure := httptest.NewServer(proxy), httptest.NewUnstartedServer(proxy)
	secure.Config.ErrorLog = quiet
	secure.StartTLS()
	w.t.Cleanup(plain.Close)
	w.t.Cleanup(secure.Close)
	w.roots().pool.AddCert(secure.Certificate())
	w.servers["proxy.test:3128"] = plain.Listener.Addr().String()
	w.servers["example.com:https"] = secure.Listener.Addr().String()
	w.servers["proxy.test:https"] = secure.Listener.Addr().String()
	return proxy
}

func TestEveryProtocolGoesThroughTheProxy(t *testing.T) {
	for _, address := range []string{proxyURL, "https://user:p%40ss@example.com"} {
		w := newWorld(t, rule(egress.HTTP, "a.x.test", 80), rule(egress.Passthrough, "b.x.test", 443), rule(egress.HTTPS, "c.x.test", 443, keyURI))
		proxy := w.withProxy()
		testbed.Check(t, errors.Join(w.Secrets.Set(keyRef, "real"), w.Configure(Settings{Proxy: address})))
		wantStart(t, get(w.client(false), "http://a.x.test/"), "200 a.x.test/")
		wantStart(t, get(w.client(true), "https://b.x.test/"), "200 b.x.test/")
		wantStart(t, get(w.client(true), "https://c.x.test/"), `200 c.x.test/ key=["Bearer real"]`)
		wantStart(t, strings.Join(proxy.Asked(), " "), publicAddress+":80 "+publicAddress+":443 "+publicAddress+":443")
	}
}

func TestWhatTheProxyIsAsked(t *testing.T) {
	const served, failed = "200 ", "502 axsync's egress gateway refused "
	all, private := []string{"*"}, []string{"10.0.0.1"}
	for name, c := range map[string]struct {
		settings           Settings
		answers            []string
		url, reply, wanted string
	}{
		"no private address":           {Settings{}, private, "http://a.x.test/", refused + "a.x.test:80: private", ""},
		"an allowed private address":   {Settings{AllowPrivate: private}, private, "http://a.x.test/", served, "10.0.0.1:80"},
		"no name that was not checked": {Settings{}, nil, "http://unknown.x.test/", failed + "unknown.x.test:80: no way through the proxy: the name", ""},
		"a name left to it":            {Settings{ProxyResolves: all}, nil, "http://unknown.x.test/", served, "unknown.x.test:80"},
		"no other name":                {Settings{ProxyResolves: []string{"b.x.test"}}, private, "http://a.x.test/", refused, ""},
		"no private literal even so":   {Settings{ProxyResolves: all}, nil, "http://10.0.0.1/", refused, ""},
		"a mapped address":             {Settings{ProxyResolves: all, Resolve: []string{"a.x.test=10.0.0.2:80"}}, nil, "http://a.x.test/", served, "10.0.0.2:80"},
		"never loopback":               {Settings{Resolve: []string{"a.x.test=127.0.0.1:80"}}, nil, "http://a.x.test/", served, ""},
		"no excepted domain":           {Settings{NoProxy: []string{"x.test"}}, nil, "http://a.x.test/", served, ""},
		"no excepted range":            {Settings{NoProxy: []string{"93.184.0.0/16"}}, nil, "http://a.x.test/", served, ""},
		"an exception is guarded":      {Settings{ProxyResolves: all, NoProxy: []string{"x.test"}}, private, "http://a.x.test/", refused, ""},
		"a port that it refuses":       {Settings{}, nil, "http://a.x.test:8443/", failed + "a.x.test:8443: no way through the proxy: it answered 403", publicAddress + ":8443"},
		"with a wrong password":        {Settings{Proxy: "http://user:x@proxy.test:3128"}, nil, "http://a.x.test/", failed + "a.x.test:80: no way through the proxy: it answered 407", ""},
		"with a wrong certificate":     {Settings{Proxy: "https://user:p%40ss@proxy.test"}, nil, "http://a.x.test/", failed + "a.x.test:80: no way through the proxy: its certificate", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rule(egress.HTTP, "*", egress.AnyPort))
			proxy := w.withProxy()
			w.answers["a.x.test."] = c.answers
			testbed.Check(t, w.Configure(Settings{Proxy: proxyURL}.With(c.settings)))
			wantStart(t, get(w.client(false), c.url), c.reply)
			wantStart(t, strings.Join(proxy.Asked(), " "), c.wanted)
			if _, dials := w.outside(); c.reply != served && strings.Contains(dials, ":80") {
				t.Errorf("dialled %s", dials)
			}
		})
	}
}

func TestAChangeOfProxyCutsWhatTookAnotherWay(t *testing.T) {
	byName := Settings{Proxy: proxyURL, ProxyResolves: []string{"*"}}
	for name, c := range map[string]struct{ before, after Settings }{
		"a proxy is set":        {Settings{}, Settings{Proxy: proxyURL}},
		"it is cleared":         {Settings{Proxy: proxyURL}, Settings{}},
		"the guard is put back": {byName, Settings{Proxy: proxyURL}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rule(egress.Passthrough, "a.x.test", 443))
			w.withProxy()
			testbed.Check(t, w.Configure(c.before))
			response, err := w.client(false).Get("https://a.x.test/stream")
			testbed.Check(t, err)
			defer response.Body.Close()
			testbed.Check(t, w.Configure(c.after))
			_, err = io.ReadAll(response.Body)
			wantStart(t, summary(nil, err), "closed")
			<-w.streamEnded
		})
	}
}

func TestATunnelKeepsWhatCameWithTheProxysAnswer(t *testing.T) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		_, _ = http.ReadRequest(bufio.NewReader(far))
		_, _ = io.WriteString(far, "HTTP/1.0 200 OK\r\n\r\nSSH-2.0-")
		_, _ = io.WriteString(far, strings.Repeat("x", 2*maxHeaderBytes))
	}()
	through := &tunnel{Conn: near, stream: near}
	if refused := through.open(nil, "a.test:22"); refused != nil {
		t.Fatal(refused)
	}
	got, err := io.ReadAll(through)
	if want := "SSH-2.0-" + strings.Repeat("x", 2*maxHeaderBytes); err != nil || string(got) != want {
		t.Errorf("got %d bytes, %.20q (%v)", len(got), got, err)
	}
}

func TestProxyCredentialsAreNeverSpelled(t *testing.T) {
	for _, address := range []string{"http://secret:secret@p.test", "https://secret@p.test", "http://u:secret/secret@p.test", "u:secret@p.test", "http://u:1#secret@a@p.test", "http://u:secret%zz\n@p.test"} {
		settings := Settings{Proxy: address}
		shown := settings.String() + settings.Masked().Proxy
		if err := settings.Check(); err != nil {
			shown += err.Error()
		}
		if strings.Contains(shown, "secret") || !strings.Contains(shown, "p.test") {
			t.Errorf("%q is shown as %q", address, shown)
		}
	}
}
