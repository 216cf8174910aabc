package notify

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/axsync/axsync/plan"
)

func TestSendWaitsOutALimitAndKeepsTextAsText(t *testing.T) {
	var events []Event
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event Event
		_ = json.NewDecoder(r.Body).Decode(&event)
		if events = append(events, event); len(events) == 1 {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	webhook, _ := NewWebhook(server.URL)
	err := webhook.Send(t.Context(), NewEvent(Failed, plan.Identity{Fleet: "acme"}, "", "``` <!channel>"))
	server.Close()
	if want := "axsync: fleet acme failed to sync\n```\n''' &lt;!channel&gt;\n```"; err != nil || len(events) != 2 || events[1].Text != want {
		t.Errorf("got %+v, %v", events, err)
	}
}

func TestErrorsDoNotQuoteTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	webhook, _ := NewWebhook(server.URL + "/secret")
	_, invalid := NewWebhook("hooks.example.com/secret")
	for _, err := range []error{webhook.post(t.Context(), nil), invalid} {
		if err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v", err)
		}
	}
}
