package local

import (
	"fmt"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/axsync/axsync/internal/runtime/identity"
)

// The issuer's port may be open to anyone, and shares the runtime's descriptors.
const (
	maxIssuerConnections = 64
	issuerTimeout        = 5 * time.Second
)

// SigningKey signs the identity tokens of the home's tasks.
func (h Home) SigningKey() identity.KeyFile { return identity.KeyFile(h.path("identity.pem")) }

// issuerServer publishes the keys of tasks' identity tokens. Its zero value serves nothing.
type issuerServer struct {
	address  string
	listener net.Listener
}

// moveTo serves at address, or nowhere if that is empty. After an error it serves nowhere.
func (s *issuerServer) moveTo(address string, issuer func() identity.Issuer) error {
	if address == s.address {
		return nil
	}
	s.close()
	if address == "" {
		return nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("--issuer-listen: %w; give another address, or none", err)
	}
	server := &http.Server{
		Handler:     http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { issuer().ServeHTTP(w, r) }),
		ReadTimeout: issuerTimeout, WriteTimeout: issuerTimeout, MaxHeaderBytes: 16 << 10,
	}
	server.SetKeepAlivesEnabled(false)
	s.address, s.listener = address, listener
	go func() { _ = server.Serve(netutil.LimitListener(listener, maxIssuerConnections)) }()
	return nil
}

func (s *issuerServer) close() {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	*s = issuerServer{}
}
