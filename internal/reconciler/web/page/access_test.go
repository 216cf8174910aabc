package page_test

import (
	"cmp"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/sync"
)

const token = "0123456789abcdef"

var loopback, everywhere = &net.TCPAddr{IP: net.IPv6loopback, Port: 8080}, &net.TCPAddr{IP: net.IPv4zero, Port: 8080}

func TestWhoMaySeeThePage(t *testing.T) {
	open, locked := page.Access{Listening: loopback}, page.Access{Listening: everywhere, Token: token}
	header := func(name, value string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set(name, value) }
	}
	for name, test := range map[string]struct {
		access page.Access
		host   string
		edit   func(*http.Request)
		want   int
	}{
		"loopback is open":                      {access: open, want: 200},
		"also by address":                       {access: open, host: "[::1]:8080", want: 200},
		"a name that points at it is not":       {access: open, host: "localhost.example.com", want: 403},
		"nor is a proxy that rewrites the host": {access: open, edit: header("X-Forwarded-For", "192.0.2.1"), want: 403},
		"nor one that adds no header":           {access: open, edit: func(r *http.Request) { r.ProtoMinor = 0 }, want: 403},
		"a webhook turns it off":                {access: page.Access{Listening: loopback, HasWebhook: true}, want: 404},
		"so does another address":               {access: page.Access{Listening: everywhere}, want: 404},
		"a token is needed on loopback too":     {access: page.Access{Listening: loopback, Token: token}, want: 401},
		"a wrong token is refused":              {access: locked, edit: header("Authorization", "Bearer "+token+"0"), want: 401},
		"the token is a bearer's":               {access: locked, host: "example.com", edit: header("Authorization", "Bearer "+token), want: 200},
		"or a password":                         {access: locked, edit: func(r *http.Request) { r.SetBasicAuth("", token) }, want: 200},
		"nothing can be posted":                 {access: open, edit: func(r *http.Request) { r.Method = http.MethodPost }, want: 405},
	} {
		t.Run(name, func(t *testing.T) {
			handler := page.New(page.Config{Access: test.access, View: view.New(sync.Target{}, nil)})
			// With no fleet yet, a viewer who is let in gets 503 for the page itself.
			for path, admitted := range map[string]int{"/assets/page.css": 200, "/tasks": 503} {
				request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
				if request.Host = cmp.Or(test.host, "localhost:8080"); test.edit != nil {
					test.edit(request)
				}
				want := test.want
				if want == http.StatusOK {
					want = admitted
				}
				if handler.ServeHTTP(answer, request); answer.Code != want {
					t.Errorf("%s has status %d, want %d", path, answer.Code, want)
				}
				if policy := answer.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") {
					t.Errorf("%s has the policy %q", path, policy)
				}
			}
		})
	}
}

func TestWrongSettingsAreRefusedWithoutBeingRepeated(t *testing.T) {
	for want, access := range map[string]page.Access{
		"at least 16 characters": {Listening: loopback, Token: "hunter2"},
		"no user, password":      {Listening: loopback, Token: token, PublicURL: "https://u:hunter2@example.com"},
		"a page that is off":     {Listening: loopback, PublicURL: "https://example.com"},
	} {
		if err := access.Check(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
