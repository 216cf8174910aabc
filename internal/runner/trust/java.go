package trust

import (
	"bytes"
	"crypto/x509"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"
)

const (
	// javaPassword is the same in every Java.
	javaPassword = "changeit"
	jksMagic     = "\xfe\xed\xfe\xed"
)

var (
	javaHomes    = []string{"usr/lib/jvm/*", "usr/lib64/jvm/*", "usr/java/*", "usr/local/*jdk*", "opt/java/*", "opt/*jdk*"}
	sharedStores = []string{"etc/ssl/certs/java/cacerts", "etc/pki/java/cacerts"}
)

// JavaStores lists the key stores of the system below root, each once, by the path that has no link in it.
func JavaStores(root, javaHome string) (stores []string) {
	homes := []string{javaHome}
	for _, pattern := range javaHomes {
		found, _ := fs.Glob(os.DirFS(root), pattern) // fails only for a bad pattern
		homes = append(homes, found...)
	}
	names := slices.Clone(sharedStores)
	for _, home := range homes {
		names = append(names, path.Join(home, "lib/security/cacerts"), path.Join(home, "jre/lib/security/cacerts"))
	}
	for _, name := range names {
		file, _ := securejoin.SecureJoin(root, name)
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			stores = append(stores, filepath.Join("/", strings.TrimPrefix(file, root)))
		}
	}
	slices.Sort(stores)
	return slices.Compact(stores)
}

// addToKeyStore keeps the store's format: JKS, or since Java 18 PKCS #12.
func addToKeyStore(store []byte, certificates [][]byte) ([]byte, error) {
	missing := slices.DeleteFunc(slices.Clone(certificates), func(der []byte) bool { return bytes.Contains(store, der) })
	switch {
	case len(missing) == 0:
		return store, nil
	case bytes.HasPrefix(store, []byte(jksMagic)):
		return addToJKS(store, missing)
	}
	return addToPKCS12(store, missing)
}

func addToJKS(store []byte, certificates [][]byte) ([]byte, error) {
	entries := keystore.New()
	if err := entries.Load(bytes.NewReader(store), []byte(javaPassword)); err != nil {
		return nil, err
	}
	for _, der := range certificates {
		entry := keystore.TrustedCertificateEntry{CreationTime: time.Now(), Certificate: keystore.Certificate{Type: "X.509", Content: der}}
		if err := entries.SetTrustedCertificateEntry(alias(der), entry); err != nil {
			return nil, err
		}
	}
	var changed bytes.Buffer
	err := entries.Store(&changed, []byte(javaPassword))
	return changed.Bytes(), err
}

func addToPKCS12(store []byte, certificates [][]byte) ([]byte, error) {
	trusted, err := pkcs12.DecodeTrustStore(store, "")
	if err != nil {
		return nil, err
	}
	for _, der := range certificates {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			trusted = append(trusted, certificate)
		}
	}
	// Java keeps one entry for each name, and two authorities may share a subject.
	entries := make([]pkcs12.TrustStoreEntry, len(trusted))
	for i, certificate := range trusted {
		entries[i] = pkcs12.TrustStoreEntry{Cert: certificate, FriendlyName: alias(certificate.Raw)}
	}
	return pkcs12.Passwordless.EncodeTrustStoreEntries(entries, "")
}
