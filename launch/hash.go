package launch

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
)

// DigestLength is the length of every Digest.
const DigestLength = 16

var labelAlphabet = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Digest is a short hash that may stand in a Substrate name.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return labelAlphabet.EncodeToString(sum[:10])
}

// Measure returns the hash that is equal for specs that start the same process, and a bound
// on the encoded size, for comparing with MaxSpecBytes. A shared Workspace is read only once.
func (s Spec) Measure() (hash string, size int) {
	bindings := s.Workspaces
	s.Workspaces, s.Sensitive = nil, false
	text := encode(s)
	for _, binding := range bindings {
		digest, workspaceSize := binding.Workspace.Measure()
		text = append(text, encode([]string{binding.Path, binding.Goal, digest})...)
		size += workspaceSize + len(`"path":"goal":"workspace":`)
	}
	return Digest(text), size + len(text)
}

// Branches is what the hash leaves out: for each repository on "main", whether the manifest
// names that ("n") or leaves it to the repository's default ("d").
func (s Spec) Branches() (choices string) {
	for _, binding := range s.Workspaces {
		for _, repo := range binding.Workspace.Git {
			if repo.DefaultBranch {
				choices += "d"
			} else if repo.Ref == "main" {
				choices += "n"
			}
		}
	}
	return choices
}

// Measure returns the Workspace's hash and encoded size.
func (w *Workspace) Measure() (hash string, size int) {
	w.measure.Do(func() {
		text := encode(w)
		// The flag is the last field of a Repo, and no text in JSON has a bare quote.
		w.digest, w.size = Digest(bytes.ReplaceAll(text, []byte(`,"defaultBranch":true}`), []byte("}"))), len(text)
	})
	return w.digest, w.size
}

func encode[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		// Only a Config or Parameters that is not JSON gets here, and loaders build those.
		panic(fmt.Sprintf("launch: %v", err))
	}
	return text
}
