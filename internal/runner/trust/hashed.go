package trust

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"encoding/asn1"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"unicode"

	securejoin "github.com/cyphar/filepath-securejoin"
)

// addHashed files a certificate under the name by which OpenSSL looks it up in a directory.
func (s system) addHashed(certificate []byte) error {
	hash, err := subjectHash(certificate)
	if err != nil {
		return nil //nolint:nilerr // some old roots do not parse, and the bundles have them
	}
	for n := 0; ; n++ {
		name := fmt.Sprintf("%s/%08x.%d", hashedDir, hash, n)
		file, err := securejoin.SecureJoin(s.root, name)
		if err != nil {
			return err
		}
		found, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) {
			return s.create(name, encode(certificate))
		}
		if err != nil || bytes.Contains(found, encode(certificate)) {
			return err
		}
	}
}

// attributeSET is a part of a name. encoding/asn1 takes the type's suffix to mean a set.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value string `asn1:"utf8"`
}

// subjectHash is what `openssl x509 -hash` prints.
func subjectHash(der []byte) (uint32, error) {
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return 0, err
	}
	var subject []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &subject); err != nil {
		return 0, err
	}
	sum := sha1.New()
	for _, part := range subject {
		for i := range part {
			part[i].Value = strings.Map(lowerASCII, strings.Join(strings.Fields(part[i].Value), " "))
		}
		canonical, err := asn1.Marshal(part)
		if err != nil {
			return 0, err
		}
		sum.Write(canonical)
	}
	return binary.LittleEndian.Uint32(sum.Sum(nil)), nil
}

func lowerASCII(r rune) rune {
	if r > unicode.MaxASCII {
		return r
	}
	return unicode.ToLower(r)
}
