package echo

import (
	"errors"
	"io"
	"net/http"
)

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
