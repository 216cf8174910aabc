package web

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"net/http"
)

// maxDelivery is the size of the largest payload that GitHub sends.
const maxDelivery = 25 << 20

// Webhook calls hint for each delivery that is signed with the secret and may concern the
// fleet. A delivery is only ever a reason to look, so its body is hashed and never kept.
func Webhook(secret string, hint func()) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if secret == "" {
			http.Error(w, "webhooks are off: set AXSYNC_WEBHOOK_SECRET", http.StatusNotFound)
			return
		}
		signature := hmac.New(sha256.New, []byte(secret))
		if _, err := io.Copy(signature, http.MaxBytesReader(w, r.Body, maxDelivery)); err != nil {
			http.Error(w, "the payload is cut short, or larger than 25 MiB", http.StatusRequestEntityTooLarge)
			return
		}
		if !hmac.Equal([]byte(r.Header.Get("X-Hub-Signature-256")), []byte("sha256="+hex.EncodeToString(signature.Sum(nil)))) {
			http.Error(w, "X-Hub-Signature-256 is missing or wrong", http.StatusUnauthorized)
			return
		}
		switch r.Header.Get("X-GitHub-Event") {
		case "ping", "status", "issues", "issue_comment": // Our own writes come back as these.
		default:
			hint()
		}
		w.WriteHeader(http.StatusAccepted)
	})
}
