// Package web is the loop's HTTP server.
package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// GitHub gives up on a delivery after 10 s, or 30 s on its own servers.
	requestTimeout  = 30 * time.Second
	headerTimeout   = 10 * time.Second
	shutdownTimeout = 2 * time.Second
	maxHeaderBytes  = 64 << 10
)

// Server answers /healthz and /readyz, and whatever else is added with Handle.
type Server struct {
	*http.ServeMux
	ready atomic.Bool
}

// New returns a Server that is alive and not ready.
func New() *Server {
	s := &Server{ServeMux: http.NewServeMux()}
	s.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.ready.Load() {
			http.Error(w, "the loop has not finished its first pass", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return s
}

// SetReady makes /readyz pass.
func (s *Server) SetReady() { s.ready.Store(true) }

// Serve answers on the listener until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout,
	}
	defer context.AfterFunc(ctx, func() {
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		_ = server.Shutdown(bounded) // Close ends what is left.
		_ = server.Close()
	})()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
