package agent

import (
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
)

func TestARefusalIsQuotedAndOnlyABusyOneRetried(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
		tries      int32
	}{
		{400, `{"error":{"message":"no such model"}}`, "400 Bad Request: no such model", 1},
		{403, "refused by the gateway\n", "403 Forbidden: refused by the gateway", 1},
		{429, `{"error":{"message":"slow down"}}`, "429 Too Many Requests: slow down", maxTries},
		{503, "", "503 Service Unavailable", maxTries},
		{200, "<html>", "reading the reply: invalid character '<' looking for beginning of value", 1},
	} {
		var tries atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			tries.Add(1)
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		err := endpoint{client: server.Client(), base: server.URL}.post(t.Context(), object{}, new(object))
		server.Close()
		if err == nil || err.Error() != c.want || tries.Load() != c.tries {
			t.Errorf("got %v after %d tries, want %q after %d", err, tries.Load(), c.want, c.tries)
		}
	}
}
