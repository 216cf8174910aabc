// Package router carries HTTP requests to actors, and resumes an actor for each, as
// Substrate's router does.
package router

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/driver"
	"github.com/axsync/axsync/substrate/ateapi"
)

const (
	retryFor      = 5 * time.Second
	retryPause    = 20 * time.Millisecond
	resumeTimeout = time.Minute
	maxWaiting    = 1024
)

// WakeFunc resumes an actor. Its errors carry gRPC codes.
type WakeFunc func(ctx context.Context, actor *ateapi.ObjectRef) (driver.Instance, error)

type router struct {
	wake    WakeFunc
	waiting atomic.Int32
	// clusterTimeout is zero, unless the router behaves as a cluster's does.
	clusterTimeout time.Duration
}

// New returns a server of HTTP/1.1 and cleartext HTTP/2. With a clusterTimeout, which is for
// tests, it cuts each response after that time and accepts each CONNECT, as Substrate does.
func New(wake WakeFunc, clusterTimeout time.Duration) *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: &router{wake: wake, clusterTimeout: clusterTimeout}, Protocols: protocols, ReadHeaderTimeout: time.Minute}
}

func (rt *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	atespace, name, _ := strings.Cut(r.Header.Get(ateapi.TargetHeader), "/")
	if !egress.IsLabel(atespace) || !egress.IsLabel(name) {
		http.Error(w, "the header ate-target-actor must be <atespace>/<name>", http.StatusNotFound)
		return
	}
	instance, err := rt.resume(r.Context(), &ateapi.ObjectRef{Atespace: atespace, Name: name})
	if err != nil {
		http.Error(w, status.Convert(err).Message(), httpStatus(status.Code(err)))
		return
	}
	if r.Method == http.MethodConnect {
		tunnel(w, r, instance, rt.clusterTimeout > 0)
		return
	}
	if rt.clusterTimeout > 0 {
		ctx, cancel := context.WithTimeout(r.Context(), rt.clusterTimeout)
		defer cancel()
		r = r.WithContext(ctx)
	}
	if handler, ok := instance.(http.Handler); ok {
		handler.ServeHTTP(w, r)
	} else {
		forward(w, r, instance)
	}
}

func (rt *router) resume(ctx context.Context, actor *ateapi.ObjectRef) (driver.Instance, error) {
	defer rt.waiting.Add(-1)
	if rt.waiting.Add(1) > maxWaiting {
		return nil, status.Error(codes.Unavailable, "too many requests are waiting for actors")
	}
	ctx, cancel := context.WithTimeout(ctx, resumeTimeout)
	defer cancel()
	for giveUp := time.Now().Add(retryFor); ; time.Sleep(retryPause) {
		instance, err := rt.wake(ctx, actor)
		if !passing(status.Code(err)) || ctx.Err() != nil || time.Now().After(giveUp) {
			return instance, err
		}
	}
}

func passing(code codes.Code) bool {
	return code == codes.ResourceExhausted || code == codes.Aborted || code == codes.Unavailable
}

func httpStatus(code codes.Code) int {
	switch {
	case code == codes.NotFound:
		return http.StatusNotFound
	case code == codes.FailedPrecondition || passing(code):
		return http.StatusServiceUnavailable
	case code == codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	default:
		return http.StatusInternalServerError
	}
}
