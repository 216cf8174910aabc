package display

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	mask = "***"
	// Hiding a shorter secret would garble the text, and show where the secret is.
	minSecretBytes = 4
	// fragmentBytes is how much of a long secret is enough to know it by, since servers cut what they quote.
	fragmentBytes = 16
)

var userInfo = regexp.MustCompile(`://[^/\s]*@`)

// Redact hides the user and password of every URL in text; a token can be either.
func Redact(text string) string {
	if !strings.Contains(text, "://") {
		return text
	}
	return userInfo.ReplaceAllLiteralString(text, "://"+mask+"@")
}

// kept holds the secrets of the whole process.
var kept = struct {
	sync.RWMutex
	fragments
}{fragments: fragments{}}

// KeepSecret makes Mask hide a value from now on, whichever server quotes it.
func KeepSecret(secret string) {
	kept.Lock()
	defer kept.Unlock()
	kept.add(secret)
}

// Mask makes text from another program fit to log, post and store. It hides the credentials
// in URLs, the kept secrets and the given ones, also where they are escaped or cut short.
func Mask(text string, secrets ...string) string {
	if text == "" {
		return ""
	}
	given := fragments{}
	for _, secret := range secrets {
		given.add(secret)
	}
	hidden := make([]bool, len(text))
	given.mark(text, hidden)
	kept.RLock()
	kept.mark(text, hidden)
	kept.RUnlock()

	var masked strings.Builder
	for i := range len(text) {
		if !hidden[i] {
			masked.WriteByte(text[i])
		} else if i == 0 || !hidden[i-1] {
			masked.WriteString(mask)
		}
	}
	return Redact(masked.String())
}

// MaskError is Mask for an error. One that held a secret still answers errors.Is, but
// gives up its chain, which would show the secret again.
func MaskError(err error, secrets ...string) error {
	if err == nil {
		return nil
	}
	text := Mask(err.Error(), secrets...)
	if text == err.Error() {
		return err
	}
	return maskedError{text, err}
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string        { return e.text }
func (e maskedError) Is(target error) bool { return errors.Is(e.cause, target) }

// LoginSecrets lists what must be hidden of an HTTP login. With no password, the user is a token.
func LoginSecrets(user, password string) []string {
	if user+password == "" {
		return nil
	}
	header := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	if password == "" {
		return []string{user, header}
	}
	return []string{password, header}
}

// fragments holds the pieces by which secrets are known, by their length.
type fragments map[int]map[string]bool

func (f fragments) add(secret string) {
	if len(secret) < minSecretBytes {
		return
	}
	for _, spelling := range spellings(secret) {
		size := min(len(spelling), fragmentBytes)
		if f[size] == nil {
			f[size] = map[string]bool{}
		}
		for start := range len(spelling) - size + 1 {
			f[size][spelling[start:start+size]] = true
		}
	}
}

func (f fragments) mark(text string, hidden []bool) {
	for size, pieces := range f {
		for start := range len(text) - size + 1 {
			if pieces[text[start:start+size]] {
				for i := range size {
					hidden[start+i] = true
				}
			}
		}
	}
}

// spellings escapes twice, since a launch spec is JSON that an error may quote again.
func spellings(secret string) []string {
	all := map[string]bool{secret: true, url.QueryEscape(secret): true, url.PathEscape(secret): true}
	for _, once := range escapes(secret) {
		all[once] = true
		for _, twice := range escapes(once) {
			all[twice] = true
		}
	}
	return slices.Collect(maps.Keys(all))
}

func escapes(text string) []string {
	asJSON, _ := json.Marshal(text) // A string cannot fail.
	asGo := strconv.Quote(text)
	return []string{string(asJSON[1 : len(asJSON)-1]), asGo[1 : len(asGo)-1]}
}
