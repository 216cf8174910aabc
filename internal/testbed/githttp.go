package testbed

import (
	"bytes"
	"io"
	"net/http"
	"net/http/cgi"
	"os/exec"
)

// Handler serves the repository, at the root path, by Git's smart HTTP protocol.
func (r *Repo) Handler() http.Handler {
	program, err := exec.LookPath("git")
	if err != nil {
		r.t.Fatal(err)
	}
	return &cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + r.Dir, "GIT_HTTP_EXPORT_ALL=1"}}
}

// DemandMultiAck refuses a fetch that does not ask for multi_ack, as Azure DevOps does.
func DemandMultiAck(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one is refused
		if r.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack")) {
			http.Error(w, "clients must support multi-ack", http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		next.ServeHTTP(w, r)
	})
}
