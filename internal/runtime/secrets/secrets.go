// Package secrets keeps the credentials that the gateway adds to requests. Each is a file
// that is replaced whole, so a writer needs no lock and no running runtime.
package secrets

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/net/http/httpguts"

	"github.com/axsync/axsync/egress"
)

const (
	// MaxValueBytes is more than servers take in one header.
	MaxValueBytes = 32 << 10

	formatVersion = 1
	extension     = ".json"
)

// ErrMissing says that no value is stored under a Ref.
var ErrMissing = errors.New("no such secret")

var validPart = regexp.MustCompile(`^[-._a-zA-Z0-9]+$`)

// Ref names one key of a Secret, as Kubernetes does.
type Ref struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Key       string `json:"key"`
}

func (r Ref) String() string { return r.Namespace + "/" + r.Name + "/" + r.Key }

// Check says why nothing can be stored under r.
func (r Ref) Check() error {
	if !egress.IsLabel(r.Namespace) {
		return errors.New("a secret's namespace is 1 to 63 lowercase letters, digits and hyphens")
	}
	if !validPart.MatchString(r.Name) || !validPart.MatchString(r.Key) || max(len(r.Name), len(r.Key)) > 253 {
		return errors.New(`a secret's name and key are each 1 to 253 letters, digits, "-", "_" and "."`)
	}
	return nil
}

// Entry is what may be shown of a secret.
type Entry struct {
	Ref
	UpdatedAt time.Time `json:"updatedAt"`
}

type file struct {
	Version int `json:"version"`
	Entry
	Value []byte `json:"value"`
}

// Store is the directory that holds the secrets.
type Store string

// path is a digest, so no name leads out of the directory or is too long for it.
func (s Store) path(ref Ref) string {
	return filepath.Join(string(s), fmt.Sprintf("%x%s", sha256.Sum256([]byte(ref.String())), extension))
}

// Set stores or replaces a value.
func (s Store) Set(ref Ref, value string) error {
	switch err := ref.Check(); {
	case err != nil:
		return err
	case strings.TrimSpace(value) == "":
		return errors.New("the value is empty")
	case len(value) > MaxValueBytes:
		return fmt.Errorf("the value is longer than %d bytes", MaxValueBytes)
	case !httpguts.ValidHeaderFieldValue(value):
		return errors.New("the value has a line break or another control character, so it cannot be sent in a header")
	}
	content, err := json.Marshal(file{formatVersion, Entry{ref, time.Now().UTC().Truncate(time.Second)}, []byte(value)})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(s.path(ref), content, 0o600, renameio.WithTempDir(string(s)), renameio.WithStaticPermissions(0o600))
}

// Get reads the disk each time, which is what makes a rotation hold at once.
func (s Store) Get(ref Ref) (string, error) {
	stored, err := read(s.path(ref))
	return string(stored.Value), missing(ref, err)
}

// Delete removes a value.
func (s Store) Delete(ref Ref) error { return missing(ref, os.Remove(s.path(ref))) }

func missing(ref Ref, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s", ErrMissing, ref)
	}
	return err
}

// List names every secret, in order.
func (s Store) List() ([]Entry, error) {
	files, err := os.ReadDir(string(s))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var entries []Entry
	for _, f := range files {
		if filepath.Ext(f.Name()) != extension {
			continue
		}
		stored, err := read(filepath.Join(string(s), f.Name()))
		if err != nil {
			return nil, err
		}
		entries = append(entries, stored.Entry)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.String(), b.String()) })
	return entries, nil
}

func read(path string) (stored file, err error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return file{}, err
	}
	// The decoder's own error could quote the value.
	if json.Unmarshal(content, &stored) != nil || stored.Version != formatVersion {
		return file{}, fmt.Errorf("%s is damaged, or a newer axsync wrote it", path)
	}
	return stored, nil
}
