package runner

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/axsync/axsync/internal/parallel"
	"github.com/axsync/axsync/internal/runner/activity"
	"github.com/axsync/axsync/launch"
)

// relays lead from the sandbox's own address, which a cluster's router dials, to the servers
// that listen on loopback only.
type relays struct {
	// host is the address to listen on, or empty for all.
	host string

	mu    sync.Mutex
	ports map[string]int // by the server's address
}

// ServeHTTP answers with the port through which the router reaches a port of the task.
func (rs *relays) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	port, err := strconv.ParseUint(r.FormValue("port"), 10, 16)
	if err != nil {
		http.Error(w, "port must be a port's number", http.StatusBadRequest)
		return
	}
	patience := time.Duration(0)
	if r.FormValue("wait") == "true" {
		patience = launch.ListenWait
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	for {
		// Only the task's own servers are listed, so never the metadata port.
		listeners, err := activity.Listeners()
		server, found := listeners[uint16(port)]
		reachable := int(port)
		if found && server.Addr().IsLoopback() {
			reachable, err = rs.relayTo(server.String())
		}
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		case found:
			fmt.Fprint(w, reachable)
		case parallel.Pause(ctx, maxListenPause) == nil:
			continue
		default:
			http.Error(w, fmt.Sprintf("no process of the task listens on port %d", port), http.StatusBadGateway)
		}
		return
	}
}

func (rs *relays) relayTo(server string) (port int, err error) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if port, exists := rs.ports[server]; exists {
		return port, nil
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(rs.host, "0"))
	if err != nil {
		return 0, err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				time.Sleep(maxListenPause) // out of descriptors
				continue
			}
			go relay(client.(*net.TCPConn), server)
		}
	}()
	rs.ports[server] = listener.Addr().(*net.TCPAddr).Port
	return rs.ports[server], nil
}

func relay(client *net.TCPConn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server) // either side may hang up
}
