package gateway

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// proxyFor returns the proxy through which to reach HOST:PORT, or nil. Loopback is never
// proxied, since it would be the proxy's own.
func (r *routes) proxyFor(address string) *url.URL {
	if r.proxy == nil {
		return nil
	}
	proxy, _ := r.proxy(&url.URL{Scheme: "https", Host: address})
	return proxy
}

func proxyChooser(proxy string, except []string) func(*url.URL) (*url.URL, error) {
	return (&httpproxy.Config{HTTPProxy: proxy, HTTPSProxy: proxy, NoProxy: strings.Join(except, ",")}).ProxyFunc()
}

// Proxy chooses the proxy for a request of the runtime's own, such as for an image.
func (g *Gateway) Proxy(request *http.Request) (*url.URL, error) {
	if choose := g.routes.Load().proxy; choose != nil {
		return choose(request.URL)
	}
	return http.ProxyFromEnvironment(request)
}

// tunnel is a connection through a proxy. It closes without a word of TLS, which could block.
type tunnel struct {
	net.Conn
	// stream is Conn, or TLS over it. What the server said with the proxy's answer is in reader.
	stream net.Conn
	reader io.Reader
}

func (t *tunnel) Read(p []byte) (int, error)  { return t.reader.Read(p) }
func (t *tunnel) Write(p []byte) (int, error) { return t.stream.Write(p) }
func (t *tunnel) CloseWrite() error           { return closeWrite(t.stream) }
func (t *tunnel) SetLinger(seconds int) error { return setLinger(t.Conn, seconds) }

// dialThrough uses CONNECT for cleartext too. A request that the proxy read itself could have
// it answer the task, with an error page or a TRACE that holds the proxy's credentials.
func (g *Gateway) dialThrough(ctx context.Context, proxy *url.URL, address string) (net.Conn, error) {
	port := proxy.Port()
	if port == "" {
		port = proxy.Scheme
	}
	raw, err := g.network.dial(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), port))
	if err != nil {
		return nil, &refusal{reason: ProxyFailed, detail: "it cannot be reached", fix: "check the runtime's --proxy"}
	}
	t := &tunnel{Conn: raw, stream: raw}
	if proxy.Scheme == "https" {
		t.stream = tls.Client(raw, &tls.Config{ServerName: proxy.Hostname(), RootCAs: g.roots().pool})
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	defer stop()
	if refused := t.open(proxy.User, address); refused != nil {
		_ = raw.Close()
		return nil, refused
	}
	return t, nil
}

func (t *tunnel) open(login *url.Userinfo, address string) *refusal {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{"User-Agent": {"axsync"}}}
	if login != nil {
		password, _ := login.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login.Username()+":"+password)))
	}
	head := bufio.NewReader(io.LimitReader(t.stream, maxHeaderBytes))
	var response *http.Response
	err := request.Write(t.stream)
	if err == nil {
		response, err = http.ReadResponse(head, request) //nolint:bodyclose // its body is the tunnel
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		return &refusal{reason: ProxyFailed, detail: "its certificate does not verify", fix: trustAdvice}
	case err != nil:
		return &refusal{reason: ProxyFailed, detail: "it gave no answer", fix: "check the runtime's --proxy, and its scheme"}
	case response.StatusCode/100 != 2:
		return &refusal{reason: ProxyFailed, detail: "it answered " + strconv.Itoa(response.StatusCode), fix: proxyAdvice(response.StatusCode, address)}
	}
	t.reader = io.MultiReader(io.LimitReader(head, int64(head.Buffered())), t.stream)
	return nil
}

func proxyAdvice(status int, address string) string {
	if status == http.StatusProxyAuthRequired {
		return "set AXSYNC_PROXY to the proxy's URL with USER:PASSWORD@"
	}
	_, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("the proxy must reach it and allow CONNECT to port %s; if it takes only names, give the runtime --proxy-resolves, or to go round it, --no-proxy", port)
}
