package gateway

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/charmbracelet/log"
)

const certificateBlock = "CERTIFICATE"

// authority signs the certificates of decrypted connections. Its key exists only in memory:
// no sandbox outlives the runtime, and each start of one gets a new trust bundle.
type authority struct {
	certificate  *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
}

func newAuthority() (*authority, error) {
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	leafKey, leafErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(keyErr, leafErr); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "axsync egress gateway CA"},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(10, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	return &authority{certificate, key, leafKey}, err
}

// issue signs anew for each connection, which costs less than the handshake that follows.
func (a *authority) issue(host string) (tls.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"axsync egress gateway"}}, DNSNames: []string{host},
		NotBefore: time.Now().AddDate(0, 0, -1), NotAfter: time.Now().AddDate(0, 0, 7),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, a.certificate, a.leafKey.Public(), a.key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}, err
}

// AuthorityPEM is the certificate that a task must trust for https rules.
func (g *Gateway) AuthorityPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: certificateBlock, Bytes: g.authority.certificate.Raw})
}

// RootsPEM are the authorities by which the gateway verifies upstreams.
func (g *Gateway) RootsPEM() []byte { return g.roots().pem }

// Where Debian, Fedora, openSUSE and Alpine keep their roots.
var systemRootFiles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

const systemRootDirs = "/etc/ssl/certs:/etc/pki/tls/certs"

type roots struct {
	pem  []byte
	pool *x509.CertPool
}

// loadRoots looks where crypto/x509 does, whose own pool cannot be written out for tasks.
// It takes certificates only, since a PEM file may hold a key too.
func loadRoots(logger *log.Logger) roots {
	loaded, seen := roots{pool: x509.NewCertPool()}, map[string]bool{}
	for _, path := range rootFiles() {
		content, err := os.ReadFile(path)
		if err != nil && path == os.Getenv("SSL_CERT_FILE") {
			logger.Warn("could not read SSL_CERT_FILE", "err", err)
		}
		for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
			if block.Type != certificateBlock || seen[string(block.Bytes)] {
				continue
			}
			seen[string(block.Bytes)] = true
			if encoded := pem.EncodeToMemory(block); loaded.pool.AppendCertsFromPEM(encoded) {
				loaded.pem = append(loaded.pem, encoded...)
			}
		}
	}
	return loaded
}

func rootFiles() []string {
	files := slices.Clone(systemRootFiles)
	if file := os.Getenv("SSL_CERT_FILE"); file != "" {
		files = []string{file}
	}
	for _, dir := range filepath.SplitList(cmp.Or(os.Getenv("SSL_CERT_DIR"), systemRootDirs)) {
		entries, _ := os.ReadDir(dir) // most systems lack one of them
		for _, entry := range entries {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}
