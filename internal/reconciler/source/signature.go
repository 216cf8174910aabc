package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	"golang.org/x/crypto/ssh"
)

var (
	// ErrUnsigned means that a commit has no signature.
	ErrUnsigned = errors.New("it is not signed")
	// ErrUnknownSigner means that a commit is signed by none of the given keys.
	ErrUnknownSigner = errors.New("it is signed by a key that is not listed")
	// ErrBadSignature means that a signature is damaged, or is not for this commit, or that its
	// key has expired or is revoked.
	ErrBadSignature = errors.New("its signature is not valid")
)

// keyring holds the keys that may sign.
type keyring struct {
	gpg openpgp.EntityList
	ssh []sshKey
}

type sshKey struct {
	ssh.PublicKey
	comment string
}

// VerifySignature checks that one of the keys signed the commit, and names that key. A key is
// an armored GPG public key, or an SSH public key as in a .pub file.
func (r *Repository) VerifySignature(commit string, keys []string) (signer string, err error) {
	ring, err := parseKeys(keys)
	if err != nil {
		return "", err
	}
	signature, payload, err := r.signed(commit)
	if err != nil {
		return "", fmt.Errorf("revision %q: %w", commit, err)
	}
	switch {
	case signature == "":
		err = ErrUnsigned
	case strings.HasPrefix(signature, "-----BEGIN PGP "):
		signer, err = ring.verifyGPG(signature, payload)
	case strings.HasPrefix(signature, "-----BEGIN SSH SIGNATURE-----"):
		signer, err = ring.verifySSH(signature, payload)
	default:
		err = fmt.Errorf("%w: it is neither GPG nor SSH", ErrBadSignature)
	}
	if err != nil {
		return "", fmt.Errorf("commit %.12s: %w", commit, err)
	}
	return signer, nil
}

func parseKeys(keys []string) (ring keyring, err error) {
	for i, text := range keys {
		if strings.HasPrefix(strings.TrimSpace(text), "-----BEGIN PGP PUBLIC KEY BLOCK-----") {
			var entities openpgp.EntityList
			entities, err = openpgp.ReadArmoredKeyRing(strings.NewReader(text))
			ring.gpg = append(ring.gpg, entities...)
		} else {
			var key sshKey
			key.PublicKey, key.comment, _, _, err = ssh.ParseAuthorizedKey([]byte(text))
			ring.ssh = append(ring.ssh, key)
		}
		if err != nil {
			// The text may be a private key that was pasted by mistake, so nothing of it is shown.
			return keyring{}, fmt.Errorf("key %d is neither an armored GPG public key nor an SSH public key", i+1)
		}
	}
	return ring, nil
}

// signed returns a commit's signature, and the bytes that it should cover.
func (r *Repository) signed(ref string) (signature string, payload []byte, err error) {
	commit, err := r.resolve(ref)
	if err != nil {
		return "", nil, err
	}
	err = r.store.decode(plumbing.CommitObject, commit.Hash, func(stored plumbing.EncodedObject) error {
		var unsigned plumbing.MemoryObject
		if err := commit.Decode(stored); err != nil {
			return err
		}
		if err := commit.EncodeWithoutSignature(&unsigned); err != nil {
			return err
		}
		reader, err := unsigned.Reader()
		if err == nil {
			payload, err = io.ReadAll(reader)
		}
		return err
	})
	return commit.PGPSignature, payload, err
}

func (k keyring) verifyGPG(signature string, payload []byte) (string, error) {
	entity, err := openpgp.CheckArmoredDetachedSignature(k.gpg, bytes.NewReader(payload), strings.NewReader(signature), nil)
	if errors.Is(err, pgperrors.ErrUnknownIssuer) {
		return "", fmt.Errorf("%w (a GPG key; git log --show-signature names it)", ErrUnknownSigner)
	} else if err != nil {
		return "", fmt.Errorf("%w: %w", ErrBadSignature, err)
	}
	signer := fmt.Sprintf("%X", entity.PrimaryKey.Fingerprint)
	if identity := entity.PrimaryIdentity(); identity != nil {
		signer += " " + identity.Name
	}
	return signer, nil
}
