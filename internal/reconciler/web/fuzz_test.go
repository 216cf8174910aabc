package web

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/http/httptest"
	"testing"
)

func FuzzWebhookHintsOnlyForASignedBody(f *testing.F) {
	f.Add([]byte(`{"ref":"refs/heads/main"}`), []byte(`{"ref":"refs/heads/main"}`), "")
	f.Add([]byte("a"), []byte("b"), "00")
	f.Fuzz(func(t *testing.T, body, signed []byte, suffix string) {
		signature := hmac.New(sha256.New, []byte("secret"))
		signature.Write(signed)
		request := httptest.NewRequest(http.MethodPost, "/webhook", bytes.NewReader(body))
		request.Header.Set("X-Hub-Signature-256", "sha256="+hex.EncodeToString(signature.Sum(nil))+suffix)
		hinted := false
		Webhook("secret", func() { hinted = true }).ServeHTTP(httptest.NewRecorder(), request)
		if want := bytes.Equal(body, signed) && suffix == ""; hinted != want {
			t.Fatalf("hinted = %v, want %v", hinted, want)
		}
	})
}
