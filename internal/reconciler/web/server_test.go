package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestWebhook(t *testing.T) {
	// The example in GitHub's guide to validating deliveries.
	const secret, body, signature = "It's a Secret to Everybody", "Hello, World!", "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	for name, c := range map[string]struct {
		secret, body, signature, event string
		code                           int
		hints                          bool
	}{
		"a signed push is a hint":       {secret, body, signature, "push", http.StatusAccepted, true},
		"our own status is none":        {secret, body, signature, "status", http.StatusAccepted, false},
		"an edited body is refused":     {secret, body + " ", signature, "push", http.StatusUnauthorized, false},
		"an unsigned body is refused":   {secret, body, "", "push", http.StatusUnauthorized, false},
		"with no secret it is off":      {"", body, "", "push", http.StatusNotFound, false},
		"an oversized body is not read": {secret, strings.Repeat("x", maxDelivery+1), signature, "push", http.StatusRequestEntityTooLarge, false},
	} {
		t.Run(name, func(t *testing.T) {
			request, response, hinted := httptest.NewRequest(http.MethodPost, "/webhook", strings.NewReader(c.body)), httptest.NewRecorder(), false
			request.Header.Set("X-Hub-Signature-256", c.signature)
			request.Header.Set("X-GitHub-Event", c.event)
			Webhook(c.secret, func() { hinted = true }).ServeHTTP(response, request)
			if response.Code != c.code || hinted != c.hints {
				t.Errorf("got %d and hinted=%t", response.Code, hinted)
			}
		})
	}
}

func TestTheServerIsAliveBeforeItIsReady(t *testing.T) {
	server := New()
	want := func(path string, code int) {
		t.Helper()
		response := httptest.NewRecorder()
		if server.ServeHTTP(response, httptest.NewRequest(http.MethodGet, path, nil)); response.Code != code {
			t.Errorf("%s gave %d, want %d", path, response.Code, code)
		}
	}
	want("/healthz", http.StatusOK)
	want("/readyz", http.StatusServiceUnavailable)
	server.SetReady()
	want("/readyz", http.StatusOK)
}
