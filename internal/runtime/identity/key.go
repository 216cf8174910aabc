// Package identity signs the tokens by which a task proves who it is, and publishes the key
// that verifies them. Claims and paths are those of Substrate v1, so one server accepts both.
package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/golang-jwt/jwt/v4"
	"github.com/google/renameio/v2"
)

// KeyFile is the path of the signing key. It is made at its first use and read at each, so
// deleting it rotates the key at once.
type KeyFile string

func (f KeyFile) load() (*ecdsa.PrivateKey, error) {
	content, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		if err := f.create(); err != nil {
			return nil, fmt.Errorf("storing a signing key: %w", err)
		}
		content, err = os.ReadFile(string(f))
	}
	if err != nil {
		return nil, err
	}
	key, err := jwt.ParseECPrivateKeyFromPEM(content)
	if err != nil || key.Curve != elliptic.P256() {
		return nil, fmt.Errorf("%s is no P-256 key: put back a copy, or delete it to get a new key", f)
	}
	return key, nil
}

// create links and does not rename, so that of several at once all end up with the same key.
func (f KeyFile) create() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	pending, err := renameio.NewPendingFile(string(f), renameio.WithTempDir(filepath.Dir(string(f))), renameio.WithStaticPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if err := errors.Join(pem.Encode(pending, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), pending.Sync()); err != nil {
		return err
	}
	if err := os.Link(pending.Name(), string(f)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// KeySet is a JWKS, as in RFC 7517.
type KeySet struct {
	Keys []PublicKey `json:"keys"`
}

// PublicKey is a JWK.
type PublicKey struct {
	Type      string `json:"kty"`
	Use       string `json:"use"`
	Algorithm string `json:"alg"`
	ID        string `json:"kid"`
	Curve     string `json:"crv"`
	X         string `json:"x"`
	Y         string `json:"y"`
}

// Public returns the keys that verify tokens.
func (f KeyFile) Public() (KeySet, error) {
	key, err := f.load()
	if err != nil {
		return KeySet{}, err
	}
	return KeySet{[]PublicKey{publicPart(key)}}, nil
}

// publicPart names the key by its thumbprint, as in RFC 7638.
func publicPart(key *ecdsa.PrivateKey) PublicKey {
	const coordinateBytes = 32
	encode := base64.RawURLEncoding.EncodeToString
	point, _ := key.PublicKey.Bytes() // load admits only P-256
	x, y := encode(point[1:1+coordinateBytes]), encode(point[1+coordinateBytes:])
	thumbprint := sha256.Sum256(fmt.Appendf(nil, `{"crv":"P-256","kty":"EC","x":%q,"y":%q}`, x, y))
	return PublicKey{Type: "EC", Use: "sig", Algorithm: method.Alg(), ID: encode(thumbprint[:]), Curve: "P-256", X: x, Y: y}
}
