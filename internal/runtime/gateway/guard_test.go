package gateway

import (
	"encoding/pem"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

func TestPrivateAddressesAreNeverDialled(t *testing.T) {
	w := newWorld(t, rule(egress.HTTP, "*", 80), rule(egress.Passthrough, "*", 443), rule(egress.HTTPS, "*", 8443))
	for _, address := range []string{
		"127.0.0.1", "127.9.9.9", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "224.0.0.1",
		"255.255.255.255", "198.18.0.1", "::", "::1", "fe80::1%eth0", "fd00::1", "ff02::1", "::127.0.0.1", "::ffff:10.0.0.1",
		"64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:7f00:1::", ownAddress, "::ffff:" + ownAddress, "64:ff9b::" + ownAddress,
	} {
		w.mu.Lock()
		w.answers["a.x.test."] = []string{address}
		w.mu.Unlock()
		wantStart(t, get(w.client(false), "http://a.x.test/"), refused+"a.x.test:80: private address")
		wantStart(t, get(w.client(false), "https://a.x.test/"), "closed")
		wantStart(t, get(w.client(true), "https://a.x.test:8443/"), refused+"a.x.test:8443: private address")
	}
	for _, host := range []string{"127.0.0.1", "[::1]", "[::ffff:10.0.0.1]", "2130706433"} {
		wantStart(t, exchange(w.connect("a.x.test:80"), "GET / HTTP/1.1\r\nHost: "+host+"\r\n\r\n"), refused)
	}
	_, dials := w.outside()
	wantStart(t, dials, "")
}

func TestWhatIsDialled(t *testing.T) {
	for name, c := range map[string]struct {
		settings  Settings
		answers   []string
		url, want string
	}{
		"the public one of mixed answers": {Settings{}, []string{"10.0.0.1", publicAddress}, "http://a.x.test/", publicAddress + ":80"},
		"a public address under *":        {Settings{}, nil, "http://" + publicAddress + "/", publicAddress + ":80"},
		"public IPv6":                     {Settings{}, []string{"2606:2800::1"}, "http://a.x.test/", "[2606:2800::1]:80"},
		"an allowed range":                {Settings{AllowPrivate: []string{"10.0.0.0/8"}}, []string{"192.168.0.1", "10.0.0.1"}, "http://a.x.test/", "10.0.0.1:80"},
		"an allowed host":                 {Settings{AllowPrivate: []string{"*.x.test"}}, []string{"10.0.0.1"}, "http://a.x.test/", "10.0.0.1:80"},
		"nothing for another host":        {Settings{AllowPrivate: []string{"b.x.test"}}, []string{"10.0.0.1"}, "http://a.x.test/", ""},
		"the mapping for its port":        {Settings{Resolve: []string{"a.x.test=10.0.0.1:80", "a.x.test:80=10.0.0.2:8080"}}, nil, "http://a.x.test/", "10.0.0.2:8080"},
		"no mapping of another port":      {Settings{Resolve: []string{"a.x.test:81=10.0.0.1:80"}}, []string{"10.0.0.1"}, "http://a.x.test/", ""},
		"no mapping outside the policy":   {Settings{Resolve: []string{"a.x.test=10.0.0.1:80"}}, nil, "http://a.x.test:8080/", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, rule(egress.HTTP, "*", 80))
			w.answers["a.x.test."] = c.answers
			testbed.Check(t, w.Configure(c.settings))
			get(w.client(false), c.url)
			_, dials := w.outside()
			wantStart(t, dials, c.want)
		})
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, settings := range []Settings{
		{Resolve: []string{"a.test"}}, {Resolve: []string{"a.test=10.0.0.1"}}, {Resolve: []string{"*.test=10.0.0.1:1"}},
		{Resolve: []string{"a.test:0=10.0.0.1:1"}}, {Resolve: []string{"a.test=10.0.0.1:1", "a.test=10.0.0.1:2"}},
		{AllowPrivate: []string{"*"}}, {AllowPrivate: []string{"10.0.0.0/33"}}, {AllowPrivate: []string{None, "a.test"}},
		{GrantSecrets: []string{"team"}}, {Proxy: "proxy.test:3128"}, {Proxy: "socks5://proxy.test"}, {NoProxy: []string{"http://a.test"}},
		{ProxyResolves: []string{"10.0.0.1"}}, {Issuer: "id.test"}, {Issuer: "https://id.test?a"}, {IssuerListen: "8080"}, {IssuerListen: ":0"},
	} {
		if settings.Check() == nil {
			t.Errorf("%v passed", settings)
		}
	}
}

func TestRootsHoldNoKey(t *testing.T) {
	certificate, dir := newWorld(t).AuthorityPEM(), t.TempDir()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("secret")})
	testbed.Check(t, os.WriteFile(filepath.Join(dir, "both.pem"), slices.Concat(key, certificate), 0o600))
	t.Setenv("SSL_CERT_FILE", filepath.Join(dir, "both.pem"))
	t.Setenv("SSL_CERT_DIR", dir)
	if got := loadRoots(log.New(io.Discard)).pem; !slices.Equal(got, certificate) {
		t.Errorf("got %s, want the certificate alone and once", got)
	}
}
