package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/extras"
)

// logged waits until the log has count entries.
func (w *world) logged(count int) []*extras.Request {
	found, err := w.Ledger.Requests(w.t.Context(), &extras.ListRequestsRequest{Last: 1000})
	testbed.Check(w.t, err)
	for entries := found.Requests; ; entries = append(entries, found.Requests...) {
		if len(entries) >= count {
			return entries
		}
		found, err = w.Ledger.Requests(w.t.Context(), &extras.ListRequestsRequest{Cursor: found.Cursor})
		testbed.Check(w.t, err)
		if len(found.Requests) == 0 {
			w.t.Fatalf("the log has only %v", entries)
		}
	}
}

func TestAllThatPassesOrIsRefusedIsLogged(t *testing.T) {
	w := newWorld(t, rule(egress.HTTPS, "api.x.test", 443), rule(egress.Passthrough, "raw.x.test", 443))
	response, err := w.client(true).Post("https://api.x.test/echo?key=hidden", "text/plain", strings.NewReader("hidden\n"))
	wantStart(t, summary(response, err), "200")
	wantStart(t, get(w.client(false), "https://raw.x.test/hidden", func(r *http.Request) { r.Close = true }), "200")
	wantStart(t, get(w.client(false), "http://other.x.test/a%20b"), "403")
	wantStart(t, get(w.client(false), "https://other.x.test/"), "closed")

	var got []string
	for _, e := range w.logged(4) {
		got = append(got, fmt.Sprintf("%s %d %s:%d %s %s %s %d %t", e.Task, e.Run, e.Host, e.Port, e.Method, e.Path, e.Refused, e.Status, e.SentBytes > 0 && e.ReceivedBytes > 0))
		if strings.Contains(e.String(), "hidden") || e.Cut {
			t.Errorf("the log has %v", e)
		}
	}
	slices.Sort(got)
	want := []string{
		"team/triage 1 api.x.test:443 POST /echo  200 true", "team/triage 1 other.x.test:443   NotInPolicy 0 false",
		"team/triage 1 other.x.test:80 GET /a%20b NotInPolicy 403 false", "team/triage 1 raw.x.test:443    0 true",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	traffic, err := w.Ledger.Traffic(&extras.ListTrafficRequest{})
	testbed.Check(t, err)
	if hosts := traffic.Hosts; len(hosts) != 2 || hosts[0].Requests != 1 || hosts[1].Connections != 1 {
		t.Errorf("got %v", hosts)
	}
}

func TestARequestThatIsCutBeforeItsReplyIsLoggedWithNone(t *testing.T) {
	w := newWorld(t, rule(egress.HTTPS, "api.x.test", 443))
	w.models = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		w.allow()
		<-r.Context().Done()
	})
	wantStart(t, get(w.client(false), "https://api.x.test/v1/slow"), "closed")
	entry := w.logged(1)[0]
	testbed.Equal(t, fmt.Sprint(entry.Cut, entry.Status, entry.ReceivedBytes), "true 0 0")
}
