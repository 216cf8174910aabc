package substrate

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net"
	"regexp"
	"strings"

	"google.golang.org/grpc/credentials"

	"github.com/axsync/axsync/internal/reconciler/rotating"
)

// freshTLS reads the CA and the client certificate for each handshake.
type freshTLS struct {
	credentials.TransportCredentials
	settings   rotating.TLS
	serverName string
}

func newFreshTLS(settings rotating.TLS, serverName string) credentials.TransportCredentials {
	return freshTLS{credentials.NewTLS(nil), settings, serverName}
}

func (f freshTLS) ClientHandshake(ctx context.Context, _ string, plain net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, err := f.settings.Config(ctx, f.serverName)
	if err != nil {
		return nil, nil, err
	}
	return credentials.NewTLS(config).ClientHandshake(ctx, f.serverName, plain)
}

func (f freshTLS) Clone() credentials.TransportCredentials { return f }

type bearer rotating.Value

func (b bearer) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	token, err := b(ctx)
	if err != nil {
		return nil, err
	}
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

// RequireTransportSecurity is false for the sake of Unix sockets; every other address gets TLS.
func (bearer) RequireTransportSecurity() bool { return false }

var (
	// A principal is shown inside a shell command, so only one that needs no quoting will do.
	isPlainPrincipal   = regexp.MustCompile(`^[\w:/.@-]+$`).MatchString
	principalNamespace = regexp.MustCompile(`^(?:system:serviceaccount:|spiffe://[^/]+/ns/)([a-z0-9-]+)`)
)

// principal is whom Substrate takes this client for, as far as its credentials tell.
func (c Config) principal(ctx context.Context) string {
	name := spiffeID(ctx, c.TLS)
	if c.Token != nil {
		name = subject(ctx, c.Token)
	}
	if !isPlainPrincipal(name) || len(name) > 400 {
		return "system:serviceaccount:NAMESPACE:NAME"
	}
	return name
}

func (c Config) namespace(ctx context.Context) string {
	if match := principalNamespace.FindStringSubmatch(c.principal(ctx)); match != nil {
		return match[1]
	}
	return "NAMESPACE"
}

// subject is empty unless the token is a JWT. It only words advice, so nothing is verified.
func subject(ctx context.Context, token rotating.Value) string {
	text, _ := token(ctx)
	parts := strings.Split(string(text), ".")
	if len(parts) != 3 {
		return ""
	}
	var claims struct {
		Subject string `json:"sub"`
	}
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	_ = json.Unmarshal(payload, &claims)
	return claims.Subject
}

func spiffeID(ctx context.Context, settings rotating.TLS) string {
	config, err := rotating.TLS{Certificate: settings.Certificate}.Config(ctx, "")
	if err != nil || len(config.Certificates) == 0 || len(config.Certificates[0].Leaf.URIs) == 0 {
		return ""
	}
	return config.Certificates[0].Leaf.URIs[0].String()
}
