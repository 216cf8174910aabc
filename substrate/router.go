package substrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/rotating"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
)

const (
	// RouterConcurrency is how many runners are asked at once.
	RouterConcurrency = 32

	routerServerName = "atenet-router.ate-system.svc"
	statusTimeout    = 5 * time.Second
)

// RouterConfig says how to reach Substrate's router.
type RouterConfig struct {
	// Address is HOST:PORT for TLS, or unix:///PATH.
	Address string
	// TLS is read for each connection.
	TLS rotating.TLS
	// Dial replaces the network, if it is set.
	Dial rotating.Dialer
}

// Router reaches the runners of tasks. Any request wakes a task that is not held, so ask
// only those that were just seen running.
type Router struct {
	client *http.Client
	base   string
	// socket is set for a Unix socket, and the rest for TLS.
	socket                   string
	hostPort, connectAddress string
	config                   RouterConfig
}

// NewRouter makes a client, which connects at its first request.
func NewRouter(config RouterConfig) (*Router, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: RouterConcurrency, IdleConnTimeout: time.Minute}
	router := &Router{client: &http.Client{
		Transport: transport,
		// A redirect would come from inside a sandbox.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if socket, isSocket := SocketPath(config.Address); isSocket {
		router.base, router.socket = "http://router", socket
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}
		return router, nil
	}
	router.base = "https://" + strings.TrimPrefix(config.Address, "https://")
	address, err := url.Parse(router.base)
	if err != nil {
		return nil, fmt.Errorf("the router's address: %w", errors.Unwrap(err))
	}
	router.hostPort = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "443"))
	router.connectAddress = net.JoinHostPort(address.Hostname(), connectPort)
	router.config, transport.DialTLSContext = config, router.dialTLS
	return router, nil
}

func (r *Router) dialTLS(ctx context.Context, network, address string) (net.Conn, error) {
	// The transport lets a dial outlive its request, so it needs an end of its own.
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	dial := r.config.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return r.config.TLS.Over(dial, routerServerName)(ctx, network, address)
}

// Close drops idle connections.
func (r *Router) Close() { r.client.CloseIdleConnections() }

// Get streams the answer to a path on a task's runner.
func (r *Router) Get(ctx context.Context, key manifest.Key, path string) (io.ReadCloser, error) {
	response, err := r.ask(ctx, http.MethodGet, key, path)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Save lets a runner prepare for a suspend, of which it gets no signal. One that does not
// answer has nothing to prepare, or does that by itself every second.
func (r *Router) Save(ctx context.Context, key manifest.Key) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if response, err := r.ask(ctx, http.MethodPost, key, launch.SavePath); err == nil {
		_ = response.Body.Close()
	}
}

// ask returns only an answer with 200.
func (r *Router) ask(ctx context.Context, method string, key manifest.Key, path string) (*http.Response, error) {
	return r.askWith(ctx, method, key, path, http.Header{})
}

func (r *Router) askWith(ctx context.Context, method string, key manifest.Key, path string, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.base+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	request.Header.Set(ateapi.TargetHeader, targetActor(key).String())
	response, err := r.client.Do(request)
	if err != nil {
		return nil, advise(fmt.Errorf("asking the router: %w", err), r.config.connectionFix(ctx, err.Error()))
	}
	if err := refusalIn(response); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, nil
}

// refusal is an answer other than 200, from the router or from the task behind it.
type refusal struct {
	code           int
	status, reason string
}

func (r *refusal) Error() string { return "the router answered " + r.status + ": " + r.reason }

func refusalIn(response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 200))
	return &refusal{response.StatusCode, response.Status, display.Mask(strings.TrimSpace(string(reason)))}
}

func answeredWith(err error, code int) bool {
	answer, ok := errors.AsType[*refusal](err)
	return ok && answer.code == code
}

// IsUnanswered reports whether the router could reach nothing in a task. That is all that shows
// of a runner that has died, and also how a router in trouble answers.
func IsUnanswered(err error) bool { return answeredWith(err, http.StatusServiceUnavailable) }
