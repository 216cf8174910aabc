package substrate

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/ateapi"
)

const (
	// connectPort is where a cluster's router takes CONNECT.
	connectPort    = "8444"
	connectTimeout = time.Minute
)

// Guest connects to the gRPC services on a task's port 80. The caller closes the connection.
func (r *Router) Guest(key manifest.Key) (*grpc.ClientConn, error) {
	address := "unix://" + r.socket
	if r.socket == "" {
		address = r.hostPort
	}
	return newConnection(address, routerServerName, r.config.TLS, r.config.Dial, grpc.WithPerRPCCredentials(targetActor(key)))
}

type targetActor manifest.Key

func (t targetActor) String() string { return manifest.Key(t).FullName() }

func (t targetActor) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{ateapi.TargetHeader: t.String()}, nil
}

func (targetActor) RequireTransportSecurity() bool { return false }

// Stream is a connection whose sending half can be closed alone.
type Stream interface {
	io.ReadWriteCloser
	CloseWrite() error
}

type bufferedStream struct {
	Stream
	reader *bufio.Reader
}

func (s bufferedStream) Read(data []byte) (int, error) { return s.reader.Read(data) }

// Connect opens a connection to a port of a task. One that this wakes gets time to listen.
func (r *Router) Connect(ctx context.Context, key manifest.Key, port int, wakes bool) (Stream, error) {
	port, err := r.reachablePort(ctx, key, port, wakes)
	if err != nil {
		return nil, err
	}
	return backoff.Retry(ctx, func() (Stream, error) {
		stream, err := r.connect(ctx, key, port)
		if err != nil && (!wakes || !answeredWith(err, http.StatusServiceUnavailable)) {
			err = backoff.Permanent(err)
		}
		return stream, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(launch.ListenWait))
}

// reachablePort asks the runner, since a cluster's router misses a server on loopback, and
// accepts a CONNECT to a port on which nothing listens. Another runner leaves port as it is.
func (r *Router) reachablePort(ctx context.Context, key manifest.Key, port int, wait bool) (int, error) {
	if port == launch.Port {
		return port, nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	response, err := r.ask(ctx, http.MethodPost, key, fmt.Sprintf("%s?port=%d&wait=%t", launch.PortPath, port, wait))
	if answeredWith(err, http.StatusBadGateway) {
		return 0, err
	}
	if err == nil {
		defer response.Body.Close()
		_, _ = fmt.Fscan(io.LimitReader(response.Body, 8), &port)
	}
	return port, nil
}

func (r *Router) connect(ctx context.Context, key manifest.Key, port int) (Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	connection, err := r.dialForConnect(ctx)
	if err != nil {
		return nil, fmt.Errorf("reaching the router: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = connection.Close() })()
	stream := bufferedStream{connection.(Stream), bufio.NewReader(connection)}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{}, Host: net.JoinHostPort(key.Name, strconv.Itoa(port)), Header: http.Header{}}
	request.Header.Set(ateapi.TargetHeader, targetActor(key).String())
	var response *http.Response
	if err = request.Write(stream); err == nil {
		response, err = http.ReadResponse(stream.reader, request) //nolint:bodyclose // the body is the stream
	}
	if err == nil {
		err = refusalIn(response)
	}
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return stream, nil
}

func (r *Router) dialForConnect(ctx context.Context) (net.Conn, error) {
	if r.socket != "" {
		return new(net.Dialer).DialContext(ctx, "unix", r.socket)
	}
	return r.dialTLS(ctx, "tcp", r.connectAddress)
}
