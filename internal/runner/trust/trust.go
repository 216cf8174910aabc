// Package trust adds the gateway's authorities to the places where programs look for theirs.
package trust

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	securejoin "github.com/cyphar/filepath-securejoin"
	public "golang.org/x/crypto/x509roots/fallback/bundle"
	"golang.org/x/sys/unix"

	"github.com/axsync/axsync/launch"
)

// Variables name a bundle to the programs that bring their own, beyond those of launch.Spec.Environment.
var Variables = []string{
	"AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "DENO_CERT", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HEX_CACERTS_PATH",
	"HTTPLIB2_CA_CERTS", "NIX_SSL_CERT_FILE", "PERL_LWP_SSL_CA_FILE",
}

const (
	hashedDir  = "/etc/ssl/certs"
	mainBundle = hashedDir + "/ca-certificates.crt"
	// A bundle is made again from these when a package is installed. Debian's images may come without theirs.
	debianSources = "/usr/local/share/ca-certificates"
	fedoraSources = "/etc/pki/ca-trust/source/anchors"
	blockType     = "CERTIFICATE"
)

var (
	// otherBundles are those of Fedora, openSUSE and Alpine.
	otherBundles = []string{"/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}
	// PolicyDirs are where Chromium and Chrome look.
	PolicyDirs = []string{"/etc/chromium/policies/managed", "/etc/opt/chrome/policies/managed"}
)

// system is a file tree in which links are followed as if root were "/".
type system struct{ root string }

// Install makes the system below root trust bundle, which is in PEM. A store keeps what it has,
// and one that cannot be written is passed over. javaHome may be empty.
func Install(root string, bundle []byte, javaHome string) error {
	s, own := system{root}, ownAuthorities(bundle)
	if len(own) == 0 {
		return nil
	}
	errs := []error{s.create(mainBundle, bundle)}
	for _, name := range append(otherBundles, mainBundle) {
		errs = append(errs, s.edit(name, func(old []byte) ([]byte, error) { return addToPEM(old, own), nil }))
	}
	for _, name := range JavaStores(root, javaHome) {
		errs = append(errs, s.edit(name, func(old []byte) ([]byte, error) { return addToKeyStore(old, own) }))
	}
	sourceDirs := []string{debianSources}
	if _, err := os.Lstat(filepath.Join(root, fedoraSources)); err == nil {
		sourceDirs = append(sourceDirs, fedoraSources)
	}
	var policy struct{ CACertificates []string }
	for _, certificate := range own {
		errs = append(errs, s.addHashed(certificate))
		for _, dir := range sourceDirs {
			errs = append(errs, s.create(path.Join(dir, alias(certificate)+".crt"), encode(certificate)))
		}
		policy.CACertificates = append(policy.CACertificates, base64.StdEncoding.EncodeToString(certificate))
	}
	text, _ := json.Marshal(policy) // Plain data cannot fail.
	for _, dir := range PolicyDirs {
		errs = append(errs, s.create(path.Join(dir, "axsync-"+launch.Digest(text)+".json"), text))
	}
	return cmp.Or(slices.DeleteFunc(errs, isClosed)...)
}

func isClosed(err error) bool { return errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) }

func alias(certificate []byte) string { return "axsync-" + launch.Digest(certificate) }

func encode(certificate []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: certificate})
}

// ownAuthorities leaves out the public ones, about which a system has made its own choice.
func ownAuthorities(bundle []byte) (own [][]byte) {
	known := map[string]bool{}
	for root := range public.Roots() {
		known[string(root.Certificate)] = true
	}
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == blockType && !known[string(block.Bytes)] {
			own = append(own, block.Bytes)
		}
	}
	return own
}

func addToPEM(text []byte, certificates [][]byte) []byte {
	for _, certificate := range certificates {
		if block := encode(certificate); !bytes.Contains(text, block) {
			text = append(append(text, '\n'), block...)
		}
	}
	return text
}

// create leaves a file that exists as it is.
func (s system) create(name string, content []byte) error {
	file, err := securejoin.SecureJoin(s.root, name)
	if err != nil {
		return err
	}
	if _, err := os.Lstat(file); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return err
	}
	return os.WriteFile(file, content, 0o644)
}

// edit does nothing where there is no file that may be written.
func (s system) edit(name string, change func(old []byte) ([]byte, error)) error {
	file, err := securejoin.SecureJoin(s.root, name)
	if err != nil || unix.Access(file, unix.W_OK) != nil {
		return err
	}
	old, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	changed, err := change(old)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if bytes.Equal(changed, old) {
		return nil
	}
	return os.WriteFile(file, changed, 0o644)
}
