package runner

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/runner/guest"
	"github.com/axsync/axsync/launch"
)

func startServer(listener net.Listener, handler http.Handler) *http.Server {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	return server
}

// finishRequests gives followers of the log a moment to get its last lines.
// An idle HTTP/2 connection would use up any longer wait.
func finishRequests(server *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_ = server.Shutdown(ctx)
}

// handler serves anyone who can use the router.
func (t *task) handler(ctx context.Context, evicted *eviction) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+launch.HealthPath, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET "+launch.ReadyPath, func(w http.ResponseWriter, _ *http.Request) {
		if stage := t.stage(); stage != launch.Running && stage != launch.Exited {
			http.Error(w, string(stage), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET "+launch.StatusPath, t.serveStatus(ctx, evicted))
	mux.HandleFunc("POST "+launch.SavePath, func(http.ResponseWriter, *http.Request) { t.save() })
	mux.Handle("POST "+launch.PortPath, &relays{host: t.host, ports: map[string]int{}})
	mux.HandleFunc("GET "+launch.LogsPath, t.serveLogs)
	mux.HandleFunc("GET "+launch.OutputPath, forReaders(t.serveOutput))
	mux.HandleFunc("GET "+launch.FilesPath, forReaders(t.serveFiles))
	guests, server := t.guestHandler(), t.forwarder()
	// The mux would clean the paths that belong to the task's own server.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := r.URL.Path
		isPoll := path == launch.HealthPath || path == launch.ReadyPath || path == launch.StatusPath
		if !isPoll {
			defer t.activity.Work()()
		}
		switch {
		case isPoll || strings.HasPrefix(path, "/axsync/"):
			mux.ServeHTTP(w, r)
		case strings.HasPrefix(path, guest.PathPrefix):
			select {
			case <-t.filesSettled.Done():
				guests.ServeHTTP(w, r)
			case <-r.Context().Done():
			}
		default:
			server.ServeHTTP(w, r)
		}
	})
}

func (t *task) guestHandler() http.Handler {
	if t.Spec.Debug && t.env != nil {
		return guest.Handler(guest.Task{Supervisor: t.supervisor, Defaults: t.defaults, Work: t.activity.Work})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "only a task with debug serves this", http.StatusForbidden)
	})
}
