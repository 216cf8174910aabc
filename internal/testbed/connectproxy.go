package testbed

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
)

// ConnectProxy is an HTTP proxy that serves CONNECT alone.
type ConnectProxy struct {
	// Login is the USER:PASSWORD that it asks for, if any.
	Login string
	// Dial reaches what a client asked for. An error gives 403.
	Dial func(address string) (net.Conn, error)

	mu    sync.Mutex
	asked []string
}

// Asked lists the addresses of the requests that had the login.
func (p *ConnectProxy) Asked() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.asked)
}

func (p *ConnectProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.Login != "" && r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(p.Login)) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	if r.Method != http.MethodConnect {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	p.mu.Lock()
	p.asked = append(p.asked, r.Host)
	p.mu.Unlock()
	server, err := p.Dial(r.Host)
	if err != nil {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}
