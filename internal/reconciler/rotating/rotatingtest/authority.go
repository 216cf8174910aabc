// Package rotatingtest issues the certificates that tests present and trust.
package rotatingtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/google/renameio/v2"

	"github.com/axsync/axsync/internal/testbed"
)

// Authority is a CA.
type Authority struct {
	// PEM is its certificate.
	PEM  []byte
	t    testing.TB
	self tls.Certificate
}

// NewAuthority makes a CA that nothing trusts yet.
func NewAuthority(t testing.TB) *Authority {
	a := &Authority{t: t}
	a.self = a.pair(a.sign(&x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}))
	a.PEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.self.Leaf.Raw})
	return a
}

// Issue gives PEM with a key and a certificate for a host name, an IP address or a SPIFFE ID.
func (a *Authority) Issue(name string) []byte {
	template := &x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature}
	switch address := net.ParseIP(name); {
	case address != nil:
		template.IPAddresses = []net.IP{address}
	case strings.HasPrefix(name, "spiffe://"):
		id, err := url.Parse(name)
		testbed.Check(a.t, err)
		template.URIs = []*url.URL{id}
	default:
		template.DNSNames = []string{name}
	}
	return a.sign(template)
}

// Server is the TLS of a server with that name, which verifies the clients that have a certificate.
func (a *Authority) Server(name string) *tls.Config {
	clients := x509.NewCertPool()
	clients.AddCert(a.self.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{a.pair(a.Issue(name))}, NextProtos: []string{"h2", "http/1.1"},
		ClientCAs: clients, ClientAuth: tls.VerifyClientCertIfGiven,
	}
}

func (a *Authority) sign(template *x509.Certificate) []byte {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testbed.Check(a.t, err)
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	parent, signer := a.self.Leaf, a.self.PrivateKey
	if parent == nil {
		parent, signer = template, key
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	testbed.Check(a.t, err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	testbed.Check(a.t, err)
	return append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...)
}

func (a *Authority) pair(bundle []byte) tls.Certificate {
	pair, err := tls.X509KeyPair(bundle, bundle)
	testbed.Check(a.t, err)
	return pair
}

// Replace writes a file in one step, as a kubelet does, and returns its path.
func Replace(t testing.TB, path string, content []byte) string {
	testbed.Check(t, renameio.WriteFile(path, content, 0o600))
	return path
}
