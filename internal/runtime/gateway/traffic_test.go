package gateway

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/secrets"
	"github.com/axsync/axsync/internal/testbed"
)

const refused = "403 axsync's egress gateway refused "

func TestPolicyDecides(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "a.x.test", 80), rule(egress.Passthrough, "*.x.test", 443),
		rule(egress.HTTPS, "model.x.test", 443, keyURI), rule(egress.HTTPS, "forged.test", 443), rule(egress.HTTP, "any.test", egress.AnyPort))
	testbed.Check(t, w.Secrets.Set(keyRef, "real"))
	for url, want := range map[string]string{
		"http://A.x.test/p%2Fq?a=1;b": `200 A.x.test/p%2Fq?a=1;b key=["placeholder"]`,
		"http://any.test:8080/":       "200 ",
		"http://b.test/":              refused + "b.test:80: not in the policy",
		"http://a.x.test:8080/":       refused + "a.x.test:8080: wrong port",
		"http://b.x.test:443/":        refused + "b.x.test:443: wrong protocol",
		"https://b.x.test/":           `200 b.x.test/ key=["placeholder"]`,
		"https://model.x.test/":       `200 model.x.test/ key=["Bearer real"]`,
		"https://forged.test/":        "502 axsync's egress gateway refused forged.test:443: the server's certificate does not verify",
		"https://x.test/":             "closed",
		"https://a.b.x.test/":         "closed",
		"https://b.x.test:8443/":      "closed",
		"https://a.x.test:80/":        "closed",
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprint(url, " h2=", http2), func(t *testing.T) { wantStart(t, get(w.client(http2), url), want) })
		}
	}
}

func TestRefusedTrafficReachesNothing(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "*.x.test", 80), rule(egress.HTTPS, "*.x.test", 443, keyURI))
	testbed.Check(t, w.Secrets.Set(keyRef, "real"))
	for name, c := range map[string]struct{ text, want string }{
		"CONNECT":                    {"CONNECT a.x.test:80 HTTP/1.1\r\nHost: a.x.test\r\n\r\n", refused},
		"another protocol":           {"GET / HTTP/1.1\r\nHost: a.x.test\r\nConnection: Upgrade\r\nUpgrade: irc\r\n\r\n", refused},
		"another host in the target": {"GET http://b.test/ HTTP/1.1\r\nHost: a.x.test\r\n\r\n", refused},
		"a target that is no path":   {"GET x:http://b.test/ HTTP/1.1\r\nHost: a.x.test\r\n\r\n", refused},
		"a pattern as the host":      {"GET / HTTP/1.1\r\nHost: *.x.test\r\n\r\n", refused},
		"a name in brackets":         {"GET / HTTP/1.1\r\nHost: [a.x.test]\r\n\r\n", refused},
		"no host":                    {"GET / HTTP/1.0\r\n\r\n", refused},
		"headers beyond their limit": {"GET / HTTP/1.1\r\nHost: a.x.test\r\nX: " + strings.Repeat("x", maxHeaderBytes+8192) + "\r\n\r\n", "431"},
	} {
		t.Run(name, func(t *testing.T) {
			wantStart(t, exchange(w.connect("a.x.test:80"), c.text), c.want)
			wantStart(t, exchange(w.connectTLS("a.x.test:443", "a.x.test"), c.text), c.want)
		})
	}
	t.Run("plain TCP", func(t *testing.T) { wantStart(t, exchange(w.connect("a.x.test:80"), "SSH-2.0-x\r\n"), "closed") })
	t.Run("TLS without SNI", func(t *testing.T) {
		if tls.Client(w.connect("a.x.test:443"), &tls.Config{InsecureSkipVerify: true}).Handshake() == nil {
			t.Error("the handshake passed")
		}
	})
	t.Run("a Host that is not the SNI", func(t *testing.T) {
		for _, http2 := range []bool{false, true} {
			wantStart(t, get(w.client(http2), "https://a.x.test/", func(r *http.Request) { r.Host = "b.x.test" }), refused)
		}
	})
	t.Run("TRACE with a credential", func(t *testing.T) {
		wantStart(t, get(w.client(false), "https://a.x.test/", func(r *http.Request) { r.Method = http.MethodTrace }), refused)
	})
	lookups, dials := w.outside()
	wantStart(t, lookups+dials, "")
}

func TestTheNameAndTheDialledPortChooseTheUpstream(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "a.x.test", 80), rule(egress.Passthrough, "b.x.test", 443))
	kept := w.connect("198.18.9.9:80")
	wantStart(t, exchange(kept, "GET / HTTP/1.1\r\nHost: a.x.test:22\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"), "200 ")
	wantStart(t, exchange(kept, "GET / HTTP/1.1\r\nHost: c.x.test\r\n\r\n"), refused)
	testbed.Check(t, w.connectTLS("198.18.9.9:443", "b.x.test").Handshake())
	lookups, dials := w.outside()
	wantStart(t, lookups+" "+dials, "a.x.test. b.x.test. "+publicAddress+":80 "+publicAddress+":443")
}

func TestBodiesStreamBothWays(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "a.x.test", 80), rule(egress.HTTPS, "a.x.test", 443))
	for _, url := range []string{"http://a.x.test/echo", "https://a.x.test/echo"} {
		for _, http2 := range []bool{false, true} {
			body, send := io.Pipe()
			go fmt.Fprintln(send, "one")
			response, err := w.client(http2).Post(url, "text/plain", body)
			testbed.Check(t, err)
			if isH2 := response.ProtoMajor == 2; isH2 != (http2 && response.TLS != nil) {
				t.Errorf("%s with h2=%v spoke %s", url, http2, response.Proto)
			}
			lines := bufio.NewReader(response.Body)
			first, _ := lines.ReadString('\n')
			fmt.Fprintln(send, "two")
			second, _ := lines.ReadString('\n')
			wantStart(t, first+second, "one\ntwo\n")
			_, _ = send.Close(), response.Body.Close()
		}
	}
}

func TestAReplyThatOvertakesItsRequestArrives(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "a.x.test", 80), rule(egress.HTTPS, "a.x.test", 443))
	for _, client := range []*http.Client{w.client(false), w.client(true)} {
		for i := range 100 {
			url := []string{"http://a.x.test/", "https://a.x.test/"}[i%2]
			wantStart(t, summary(client.Post(url, "text/plain", strings.NewReader(strings.Repeat("x", 1000*i)))), "200 a.x.test/ key=[]")
		}
	}
}

func TestAChangeClosesOnlyWhatItNoLongerAllows(t *testing.T) {
	const lent = "ate-secret://k8s.io/default/shared/model/key"
	plain, passed, decrypted := rule(egress.HTTP, "a.x.test", 80), rule(egress.Passthrough, "a.x.test", 443), rule(egress.HTTPS, "a.x.test", 443, lent)
	settings := Settings{GrantSecrets: []string{"team=shared"}, AllowPrivate: []string{"10.0.0.0/8"}}
	for name, c := range map[string]struct {
		before   egress.Rule
		after    []egress.Rule
		settings Settings
	}{
		"http is revoked":           {before: plain},
		"passthrough is revoked":    {before: passed},
		"https is revoked":          {before: decrypted},
		"the protocol changes":      {before: passed, after: []egress.Rule{rule(egress.HTTPS, "a.x.test", 443)}},
		"the credential changes":    {before: decrypted, after: []egress.Rule{rule(egress.HTTPS, "a.x.test", 443, keyURI)}},
		"the grant ends":            {decrypted, []egress.Rule{decrypted}, Settings{GrantSecrets: []string{None}}},
		"the private range is shut": {passed, []egress.Rule{passed}, Settings{AllowPrivate: []string{None}}},
		"the host is mapped anew":   {passed, []egress.Rule{passed}, Settings{Resolve: []string{"a.x.test=10.0.0.2:443"}}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.before, rule(egress.Passthrough, "kept.x.test", 8443))
			w.answers["a.x.test."] = []string{"10.0.0.1"}
			testbed.Check(t, w.Configure(settings))
			testbed.Check(t, w.Secrets.Set(secrets.Ref{Namespace: "shared", Name: "model", Key: "key"}, "real"))
			bystander := w.connectTLS("kept.x.test:8443", "kept.x.test")
			testbed.Check(t, bystander.Handshake())
			request, _ := http.NewRequest(http.MethodGet, map[bool]string{false: "http", true: "https"}[c.before.Protocol.IsTLS()]+"://a.x.test/stream", nil)
			request.Header.Set("Authorization", "placeholder")
			response, err := w.client(true).Do(request)
			testbed.Check(t, err)
			defer response.Body.Close()
			stream := bufio.NewReader(response.Body)
			first, _ := stream.ReadString('\n')
			wantStart(t, first, "first")

			w.allow(append(c.after, rule(egress.Passthrough, "*.x.test", 8443))...)
			testbed.Check(t, w.Configure(settings.With(c.settings)))
			if _, err := io.ReadAll(stream); err == nil || os.IsTimeout(err) {
				t.Errorf("the stream ended with %v, want it cut", err)
			}
			<-w.streamEnded
			wantStart(t, exchange(bystander, "GET / HTTP/1.1\r\nHost: kept.x.test\r\n\r\n"), "200 ")
		})
	}
}

func TestCredentials(t *testing.T) {
	w := newWorld(t, rule(egress.HTTPS, "a.x.test", 443, keyURI),
		rule(egress.HTTPS, "lent.x.test", 443, "ate-secret://k8s.io/default/other/model/key"),
		rule(egress.HTTPS, "vault.x.test", 443, "ate-secret://vault.test/a/b"))
	client := w.client(true)
	wantStart(t, get(client, "https://a.x.test/"), refused+"a.x.test:443: missing secret: team/model/key")
	wantStart(t, get(client, "https://a.x.test/", func(r *http.Request) { clear(r.Header) }), "200 a.x.test/ key=[]")
	for _, value := range []string{"first", "rotated"} {
		testbed.Check(t, w.Secrets.Set(keyRef, value))
		twice := func(r *http.Request) { r.Header.Add("Authorization", "second") }
		wantStart(t, get(client, "https://a.x.test/", twice), `200 a.x.test/ key=["Bearer `+value+`"]`)
	}
	testbed.Check(t, w.Secrets.Set(secrets.Ref{Namespace: "other", Name: "model", Key: "key"}, "theirs"))
	wantStart(t, get(client, "https://lent.x.test/"), refused+"lent.x.test:443: secret not granted")
	testbed.Check(t, w.Configure(Settings{GrantSecrets: []string{"team=other"}}))
	wantStart(t, get(client, "https://lent.x.test/"), `200 lent.x.test/ key=["Bearer theirs"]`)
	wantStart(t, get(client, "https://vault.x.test/"), "500 ")
}

func TestConnectionsAreLimitedAndGivenBack(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "a.x.test", 80))
	const request = "GET / HTTP/1.1\r\nHost: a.x.test\r\n\r\n"
	first := w.connect("a.x.test:80")
	for range maxConnections - 1 {
		w.connect("a.x.test:80")
	}
	wantStart(t, exchange(w.connect("a.x.test:80"), request), "closed")
	wantStart(t, w.denials()[0].Message, "too many connections")
	testbed.Check(t, first.Close())
	testbed.Eventually(t, func() error {
		if got := exchange(w.connect("a.x.test:80"), request); !strings.HasPrefix(got, "200") {
			return fmt.Errorf("got %q", got)
		}
		return nil
	})
}

func TestNothingOutlivesTheSandbox(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "a.x.test", 80), rule(egress.HTTPS, "a.x.test", 443), rule(egress.Passthrough, "b.x.test", 443))
	for _, url := range []string{"http://a.x.test/", "https://a.x.test/", "https://b.x.test/"} {
		wantStart(t, get(w.client(true), url), "200 ")
	}
	testbed.Check(t, w.listener.Close())
	testbed.Eventually(t, func() error {
		w.link.actor.mu.Lock()
		defer w.link.actor.mu.Unlock()
		if open := len(w.link.actor.leases); open > 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
}

func TestAWebSocketPassesWithTheKeyUntilItIsRevoked(t *testing.T) {
	w := newWorld(t, rule(egress.HTTPS, "model.x.test", 443, keyURI))
	testbed.Check(t, w.Secrets.Set(keyRef, "real"))
	config, err := websocket.NewConfig("wss://model.x.test/socket", "https://model.x.test")
	testbed.Check(t, err)
	config.Header.Set("Authorization", "placeholder")
	socket, err := websocket.NewClient(config, w.connectTLS("model.x.test:443", "model.x.test"))
	testbed.Check(t, err)
	var reply string
	testbed.Check(t, websocket.Message.Send(socket, "hello"))
	testbed.Check(t, websocket.Message.Receive(socket, &reply))
	testbed.Equal(t, reply, "hello with Bearer real")
	w.allow()
	if err := websocket.Message.Receive(socket, &reply); err == nil || os.IsTimeout(err) {
		t.Errorf("after the revocation: %v", err)
	}
}

func TestABasicSecretMayBeStoredInThreeForms(t *testing.T) {
	for stored, want := range map[string]string{
		"ghp_abc": "x-access-token:ghp_abc", "0123456789abcdef0123456789abcdef01234567": "x-access-token:0123456789abcdef0123456789abcdef01234567",
		"bot:abc": "bot:abc", "Ym90OmFiYw==": "bot:abc",
	} {
		user, password := basicLogin(stored)
		testbed.Equal(t, user+":"+password, want)
	}
}

func TestAClientThatOffersOnlyHTTP10IsServed(t *testing.T) {
	w := newWorld(t, rule(egress.HTTPS, "api.x.test", 443))
	client := tls.Client(w.connect("api.x.test:443"), &tls.Config{ServerName: "api.x.test", RootCAs: w.trusted, NextProtos: []string{"http/1.0"}})
	wantStart(t, exchange(client, "GET /a HTTP/1.0\r\nHost: api.x.test\r\n\r\n"), "200")
}
