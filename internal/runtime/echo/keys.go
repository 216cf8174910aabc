package echo

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// minKeyBytes spares ordinary text that a short secret happens to equal.
const minKeyBytes = 16

// key is a text that no reply may give to the task.
type key struct {
	// head is the part before the first sign, which no server escapes.
	head, tail []byte
}

type keys []key

// keysIn finds what a server would read from secrets: each of them without the space around
// it, and the values in one such as "Bearer KEY", "ID:KEY" or "a=KEY; b=KEY".
func keysIn(secrets []string) (found keys) {
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		found = append(found, keysOf(secret)...)
		for field := range strings.FieldsFuncSeq(secret, func(r rune) bool { return strings.ContainsRune(" \t;,\"", r) }) {
			if value := field[strings.LastIndexAny(strings.TrimRight(field, "="), "=:")+1:]; value != secret {
				found = append(found, keysOf(value)...)
			}
		}
	}
	return found
}

func keysOf(text string) keys {
	switch end := strings.IndexFunc(text, isSign); {
	case len(text) < minKeyBytes:
		return nil
	case end < 0:
		return keys{{head: []byte(text)}}
	case end > 0:
		return keys{{[]byte(text[:end]), []byte(text[end:])}}
	}
	// With a sign at its start, it has no head by which to find it when it is escaped. The rest has.
	return append(keys{{head: []byte(text)}}, keysOf(strings.TrimLeftFunc(text, isSign))...)
}

func isPlain(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_' || b == '.' || b >= 0x80
}

func isSign(r rune) bool { return r < 0x80 && !isPlain(byte(r)) }

const (
	maxEscapeBytes = len(`\u002f`)
	// escapeBytes are the signs that escapes are made of.
	escapeBytes = `\%&#;`
)

// escapes are the ways in which JSON, URLs and HTML write a sign.
func escapes(sign byte) []string {
	return []string{
		fmt.Sprintf(`\u%04x`, sign), fmt.Sprintf(`\%c`, sign), fmt.Sprintf("%%%02x", sign), fmt.Sprintf("&#x%02x;", sign), fmt.Sprintf("&#%d;", sign),
	}
}

// spelledAt returns the length of b's spelling at the start of text, or 0.
func spelledAt(text []byte, b byte) int {
	if len(text) > 0 && !isPlain(b) && strings.IndexByte(escapeBytes, text[0]) >= 0 {
		for _, escape := range escapes(b) {
			if bytes.EqualFold(text[:min(len(text), len(escape))], []byte(escape)) {
				return len(escape)
			}
		}
	}
	if len(text) > 0 && text[0] == b {
		return 1
	}
	return 0
}

// tailAt returns the length of the key's tail if text starts with it, as it is or escaped.
func (k key) tailAt(text []byte) (length int, isThere bool) {
	if bytes.HasPrefix(text, k.tail) {
		return len(k.tail), true
	}
	for _, b := range k.tail {
		size := spelledAt(text[length:], b)
		if size == 0 {
			return 0, false
		}
		length += size
	}
	return length, true
}

// mask keeps the length, so Content-Length and the frames of a WebSocket stay right.
func (k keys) mask(text []byte) {
	for _, key := range k {
		for start := 0; ; start++ {
			skipped := bytes.Index(text[start:], key.head)
			if skipped < 0 {
				break
			}
			start += skipped
			if length, isThere := key.tailAt(text[start+len(key.head):]); isThere {
				copy(text[start:], bytes.Repeat([]byte("*"), len(key.head)+length))
			}
		}
	}
}

func (k keys) maskHeader(header http.Header) {
	for _, values := range header {
		for i, value := range values {
			if len(value) >= minKeyBytes {
				text := []byte(value)
				k.mask(text)
				values[i] = string(text)
			}
		}
	}
}

// openWord counts the bytes at the end of text that could begin some key. It does not compare
// them with the keys, or a task could learn one byte by byte from what is delayed.
func (k keys) openWord(text []byte) (length int) {
	longest := 0
	for _, key := range k {
		longest = max(longest, len(key.head)+len(key.tail)*maxEscapeBytes)
	}
	for length < min(len(text), longest-1) && k.mayHave(text[len(text)-1-length]) {
		length++
	}
	return length
}

func (k keys) mayHave(b byte) bool {
	return isPlain(b) || strings.IndexByte("+/=~:", b) >= 0 || slices.ContainsFunc(k, func(key key) bool {
		return len(key.tail) > 0 && strings.IndexByte(escapeBytes, b) >= 0 || bytes.IndexByte(key.tail, b) >= 0 || bytes.IndexByte(key.head, b) >= 0
	})
}
