// Package substrate speaks Agent Substrate v1 in axsync's terms: tasks, templates, holds
// and egress policies.
//
// Every call has a deadline and is retried while the failure may pass. Reads return nil for
// what does not exist. Writes go through a Writer, and each may safely be repeated.
package substrate

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/axsync/axsync/internal/reconciler/rotating"
	"github.com/axsync/axsync/substrate/ateapi"
	"github.com/axsync/axsync/substrate/batch"
)

const (
	// Concurrency is how many calls a pass keeps in flight.
	Concurrency = 256
	// DefaultServerName is the name in the API's certificate, whatever address reaches it.
	DefaultServerName = "api.ate-system.svc"
	// TokenAudience is whom a ServiceAccount's token must be made for.
	TokenAudience = DefaultServerName
	// TrustSigner signs the certificates of the API and the router.
	TrustSigner = "servicedns.podcert.ate.dev/identity"
	// TrustLabel marks its bundles that are in use.
	TrustLabel = "podcert.ate.dev/canarying=live"

	// maxReplyBytes fits a page of the largest templates.
	maxReplyBytes = 512 << 20
	windowBytes   = 8 << 20
)

// Config says how to reach the Control API.
type Config struct {
	// Address is HOST:PORT for TLS, or unix:///PATH.
	Address    string
	ServerName string
	// TLS is read for each connection, and Token for each call.
	TLS   rotating.TLS
	Token rotating.Value
	// Dial replaces the network, if it is set.
	Dial rotating.Dialer
	// HasNoPools is for the embedded runtime, whose one worker takes every task.
	HasNoPools bool
}

// Client reads from Substrate. It is safe for concurrent use.
type Client struct {
	config     Config
	connection *grpc.ClientConn
	api        ateapi.ControlClient
	window     *window
	// batches is nil for a cluster, which serves only the Control API.
	batches *batch.Client
}

// Dial makes a client, which connects at its first call.
func Dial(config Config) (*Client, error) {
	client := &Client{config: config, window: newWindow()}
	options := []grpc.DialOption{
		grpc.WithUnaryInterceptor(client.call),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithDisableRetry(),
		grpc.WithDisableServiceConfig(),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 2 * time.Second},
			MinConnectTimeout: 10 * time.Second,
		}),
	}
	if config.Token != nil {
		options = append(options, grpc.WithPerRPCCredentials(bearer(config.Token)))
	}
	connection, err := newConnection(config.Address, cmp.Or(config.ServerName, DefaultServerName), config.TLS, config.Dial, options...)
	if err != nil {
		return nil, fmt.Errorf("the address of Substrate, %s: %w", config.Address, err)
	}
	client.connection, client.api = connection, ateapi.NewControlClient(connection)
	if _, isSocket := SocketPath(config.Address); isSocket {
		client.batches = batch.NewClient(connection)
	}
	return client, nil
}

// newConnection uses TLS for all but a Unix socket. Dial may be nil.
func newConnection(address, serverName string, settings rotating.TLS, dial rotating.Dialer, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	if path, isSocket := SocketPath(address); isSocket {
		return grpc.NewClient((&url.URL{Scheme: "unix", Path: path}).String(), append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	}
	if dial != nil {
		address = "passthrough:///" + address
		options = append(options, grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return dial(ctx, "tcp", address)
		}))
	}
	return grpc.NewClient(address, append(options, grpc.WithAuthority(serverName), grpc.WithTransportCredentials(newFreshTLS(settings, serverName)))...)
}

// Close ends the connection.
func (c *Client) Close() error { return c.connection.Close() }

// SocketPath returns the path in a unix:// address.
func SocketPath(address string) (string, bool) { return strings.CutPrefix(address, "unix://") }
