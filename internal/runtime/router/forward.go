package router

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"

	"github.com/axsync/axsync/internal/runtime/driver"
	"github.com/axsync/axsync/launch"
)

// What an untrusted actor gets wrong is told to the caller, and does not fill the runtime's log.
var quiet = log.New(io.Discard, "", 0)

// forward uses a connection of its own, so no request can reach an earlier run or another actor.
func forward(w http.ResponseWriter, r *http.Request, instance driver.Instance) {
	protocols := new(http.Protocols)
	isGRPC := r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
	protocols.SetUnencryptedHTTP2(isGRPC)
	protocols.SetHTTP1(!isGRPC)
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { p.Out.URL.Scheme, p.Out.URL.Host = "http", "actor" },
		Transport: &http.Transport{
			Protocols:              protocols,
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: 1 << 20,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				return instance.Dial(ctx, launch.Port)
			},
		},
		FlushInterval: -1,
		ErrorLog:      quiet,
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { unreachable(w, err) },
	}
	if r.Method == http.MethodGet && r.URL.Path == launch.StatusPath {
		proxy.ModifyResponse = func(response *http.Response) error { return amendStatuses(response, instance) }
		proxy.BufferPool = smallBuffers{}
	}
	proxy.ServeHTTP(w, r)
}

// smallBuffers is for answers that say little, and stay open for each task that runs.
type smallBuffers struct{}

func (smallBuffers) Get() []byte { return make([]byte, 1<<10) }
func (smallBuffers) Put([]byte)  {}

func unreachable(w http.ResponseWriter, err error) {
	http.Error(w, "the actor does not answer: "+err.Error(), http.StatusServiceUnavailable)
}

// refusing stands in for an actor that cannot be reached, inside a tunnel.
func refusing() net.Conn {
	ours, theirs := net.Pipe()
	go func() { _, _ = io.Copy(io.Discard, theirs) }()
	go func() {
		defer theirs.Close()
		_, _ = io.WriteString(theirs, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n")
	}()
	return ours
}

func tunnel(w http.ResponseWriter, r *http.Request, instance driver.Instance, acceptsFirst bool) {
	_, portText, _ := net.SplitHostPort(r.Host)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || port == 0 {
		http.Error(w, "CONNECT needs the actor's port in its authority", http.StatusBadRequest)
		return
	}
	actor, err := instance.Dial(r.Context(), int(port))
	if err != nil && acceptsFirst {
		actor = refusing()
	} else if err != nil {
		unreachable(w, err)
		return
	}
	defer actor.Close()
	controller := http.NewResponseController(w)
	if client, buffered, err := controller.Hijack(); err == nil {
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go send(actor, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), client))
		_, _ = io.Copy(client, actor)
		return
	}
	// In HTTP/2 the tunnel is the two bodies.
	defer context.AfterFunc(r.Context(), func() { _ = actor.Close() })()
	if controller.Flush() == nil {
		go send(actor, r.Body)
		_, _ = io.Copy(flushing{w, controller}, actor)
	}
}

// send passes on the end of the client's data, so that the actor can still answer.
func send(actor net.Conn, client io.Reader) {
	_, err := io.Copy(actor, client)
	if half, ok := actor.(interface{ CloseWrite() error }); ok && err == nil {
		_ = half.CloseWrite()
	} else {
		_ = actor.Close()
	}
}

type flushing struct {
	io.Writer
	controller *http.ResponseController
}

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.Writer.Write(data)
	if err == nil {
		err = f.controller.Flush()
	}
	return n, err
}
