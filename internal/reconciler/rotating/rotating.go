// Package rotating reads credentials anew at each use, so that replacing one needs no restart.
package rotating

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Value gives a credential as it is now. A nil Value is one that was not given.
type Value func(context.Context) ([]byte, error)

// File is the Value in a file, without a byte order mark or the space around it; nil for no path.
// Errors show the label and never the path, since the secret itself may have been given in its place.
func File(label, path string) Value {
	if path == "" {
		return nil
	}
	return func(context.Context) ([]byte, error) {
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", label, errors.Unwrap(err))
		}
		content, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), content) // It replaces what it cannot decode.
		content = bytes.TrimSpace(content)
		if len(content) == 0 {
			return nil, fmt.Errorf("%s is empty", label)
		}
		return content, nil
	}
}

// Dialer opens a connection, as net.Dialer's DialContext does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// TLS is a client's side of TLS.
type TLS struct {
	// CA is PEM, and replaces the system's roots.
	CA Value
	// Certificate is PEM with the client's key and chain.
	Certificate Value
}

// Config is good for one connection.
func (t TLS) Config(ctx context.Context, serverName string) (*tls.Config, error) {
	config := &tls.Config{ServerName: serverName, MinVersion: tls.VersionTLS12}
	if t.CA != nil {
		bundle, err := t.CA(ctx)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, errors.New("the CA bundle holds no PEM certificate")
		}
	}
	if t.Certificate != nil {
		bundle, err := t.Certificate(ctx)
		if err != nil {
			return nil, err
		}
		certificate, err := tls.X509KeyPair(bundle, bundle)
		if err != nil {
			return nil, fmt.Errorf("the client certificate must be PEM with both the key and the chain: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

// Over adds TLS to a Dialer. With no serverName, the host of each address is expected.
func (t TLS) Over(dial Dialer, serverName string) Dialer {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		config, err := t.Config(ctx, serverName)
		if err != nil {
			return nil, err
		}
		if serverName == "" {
			if config.ServerName, _, err = net.SplitHostPort(address); err != nil {
				return nil, err
			}
		}
		plain, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		connection := tls.Client(plain, config)
		if err := connection.HandshakeContext(ctx); err != nil {
			_ = plain.Close()
			return nil, err
		}
		return connection, nil
	}
}
