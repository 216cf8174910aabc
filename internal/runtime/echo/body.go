package echo

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
)

type keys [][]byte

// mask keeps the length, so Content-Length and the frames of a WebSocket stay right.
func (k keys) mask(text []byte) {
	for _, key := range k {
		for _, rest, found := bytes.Cut(text, key); found; _, rest, found = bytes.Cut(rest, key) {
			end := len(text) - len(rest)
			copy(text[end-len(key):end], bytes.Repeat([]byte("*"), len(key)))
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
		longest = max(longest, len(key))
	}
	for length < min(len(text), longest-1) && isInKeys(text[len(text)-1-length]) {
		length++
	}
	return length
}

func isInKeys(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || strings.IndexByte("-_+/=.~:", b) >= 0
}

// body masks a reply as it passes. A line that has ended is never held back.
type body struct {
	source   io.ReadCloser
	response *http.Response
	keys     keys
	// waitsForWords holds an unfinished word back, so that a key is found across two reads.
	waitsForWords bool

	// kept was read from the source, and its first ready bytes may be passed on.
	kept  []byte
	ready int
	err   error
}

func (b *body) Read(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 && (b.ready > 0 || b.err == nil) {
		text := b.kept
		if b.ready == 0 {
			text = b.fill(p)
		}
		n = copy(p, text[:b.ready])
		b.kept, b.ready = append(b.kept[:0], text[n:]...), b.ready-n
	}
	if b.ready > 0 {
		return n, nil
	}
	return n, b.err
}

// fill reads through buffer, and returns all that has not been passed on, masked.
func (b *body) fill(buffer []byte) []byte {
	n, err := b.source.Read(buffer)
	text := buffer[:n]
	if len(b.kept) > 0 {
		b.kept = append(b.kept, text...)
		text = b.kept
	}
	b.keys.mask(text)
	b.ready, b.err = len(text), err
	if errors.Is(err, io.EOF) {
		b.keys.maskHeader(b.response.Trailer)
	} else if b.waitsForWords {
		b.ready -= b.keys.openWord(text)
	}
	return text
}

func (b *body) Close() error { return b.source.Close() }
