package source

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// The layout of an SSH signature, and of what it signs, is in OpenSSH's PROTOCOL.sshsig.
const (
	sshMagic     = "SSHSIG"
	sshNamespace = "git"
)

type sshEnvelope struct {
	Version                   uint32
	PublicKey                 []byte
	Namespace, Reserved, Hash string
	Signature                 []byte
}

type sshSignedData struct {
	Namespace, Reserved, Hash string
	Digest                    []byte
}

func (k keyring) verifySSH(armored string, payload []byte) (string, error) {
	var envelope sshEnvelope
	var signature ssh.Signature
	block, _ := pem.Decode([]byte(armored))
	if block == nil || !bytes.HasPrefix(block.Bytes, []byte(sshMagic)) || ssh.Unmarshal(block.Bytes[len(sshMagic):], &envelope) != nil ||
		envelope.Version != 1 || ssh.Unmarshal(envelope.Signature, &signature) != nil {
		return "", fmt.Errorf("%w: it cannot be read", ErrBadSignature)
	}
	claimed, err := ssh.ParsePublicKey(envelope.PublicKey)
	if err != nil {
		return "", fmt.Errorf("%w: its key cannot be read", ErrBadSignature)
	}
	i := slices.IndexFunc(k.ssh, func(key sshKey) bool { return bytes.Equal(key.Marshal(), claimed.Marshal()) })
	if i < 0 {
		return "", fmt.Errorf("%w (the SSH key %s)", ErrUnknownSigner, ssh.FingerprintSHA256(claimed))
	}
	// With the namespace fixed, a signature that was made for another purpose does not verify.
	data := sshSignedData{Namespace: sshNamespace, Hash: envelope.Hash}
	switch {
	case signature.Format == ssh.KeyAlgoRSA:
		return "", fmt.Errorf("%w: it uses SHA-1", ErrBadSignature)
	case envelope.Hash == "sha512":
		data.Digest = new(sha512.Sum512(payload))[:]
	case envelope.Hash == "sha256":
		data.Digest = new(sha256.Sum256(payload))[:]
	default:
		return "", fmt.Errorf("%w: its hash is not known", ErrBadSignature)
	}
	if err := k.ssh[i].Verify(append([]byte(sshMagic), ssh.Marshal(data)...), &signature); err != nil {
		return "", fmt.Errorf("%w: %w", ErrBadSignature, err)
	}
	return strings.TrimSpace(ssh.FingerprintSHA256(claimed) + " " + k.ssh[i].comment), nil
}
