package meter

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
)

// post carries a call that is one HTTP request.
func (t *Trip) post(r *http.Request) (*http.Response, error) {
	charge, err := t.admit(r.ContentLength)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	c := t.begin(charge)
	if r.Body != nil {
		r.Body, r.GetBody = t.newRequestBody(c, r), nil
	} else {
		c.sent = true
	}
	t.mu.Unlock()
	askForGzipAtMost(r.Header)
	response, err := t.Next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	c.sent, c.status = true, response.StatusCode
	c.got.failed = response.StatusCode >= http.StatusMultipleChoices
	response.Body = t.newReplyBody(c, response)
	return response, nil
}

func askForGzipAtMost(header http.Header) {
	accepted := "identity"
	for encoding := range strings.SplitSeq(header.Get("Accept-Encoding"), ",") {
		if strings.TrimSpace(encoding) == "gzip" {
			accepted = "gzip"
		}
	}
	header.Set("Accept-Encoding", accepted)
}

func (c *call) decoderFor(header http.Header, to func([]byte)) *decoder {
	d := newDecoder(strings.ToLower(header.Get("Content-Encoding")), to)
	c.decoders = append(c.decoders, d)
	return d
}

// requestBody fails before it hands over the bytes for which a call is refused, so the
// provider never gets that call whole.
type requestBody struct {
	io.ReadCloser
	trip    *Trip
	call    *call
	decoder *decoder
	scanner scanner
}

func (t *Trip) newRequestBody(c *call, r *http.Request) *requestBody {
	b := &requestBody{ReadCloser: r.Body, trip: t, call: c, scanner: scanner{listener: &c.asked}}
	b.decoder = c.decoderFor(r.Header, func(p []byte) { c.ask(&b.scanner, p) })
	return b
}

func (c *call) ask(s *scanner, p []byte) {
	c.asked.bytes += int64(len(p))
	s.feed(p)
	c.requestText.add(p)
}

// objection is for a call under a budget.
func (c *call) objection(unreadable bool) *Refusal {
	switch {
	case c.asked.background:
		return errBackground
	case unreadable:
		return errUnreadable
	}
	return nil
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	t, c := b.trip, b.call
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.settled {
		return 0, net.ErrClosed
	}
	b.decoder.feed(p[:n])
	refusal := c.objection(b.scanner.broken || b.decoder.unreadable)
	if refusal != nil && t.Limits().HasBudget() {
		t.result.Refusal = refusal
		return 0, refusal
	}
	if !c.sent && (c.asked.whole || errors.Is(err, io.EOF)) {
		t.markSent(c)
	}
	return n, err
}

type replyBody struct {
	io.ReadCloser
	trip      *Trip
	call      *call
	decoder   *decoder
	documents documents
	document
}

func (t *Trip) newReplyBody(c *call, response *http.Response) *replyBody {
	b := &replyBody{ReadCloser: response.Body, trip: t, call: c}
	b.documents = documents{scanner: scanner{listener: b}, copy: c.replyText}
	b.decoder = c.decoderFor(response.Header, b.documents.feed)
	return b
}

func (b *replyBody) endObject() {
	c := b.call
	// An object in an array is a chunk of Google's stream.
	c.streamed = b.documents.isEvents || len(b.documents.scanner.open) > 0
	if c.status >= http.StatusMultipleChoices {
		b.textBytes = 0 // it is no model's
	}
	c.take(b.document)
	c.got.final = c.got.final || !c.streamed
	c.answered, b.document = true, document{}
}

func (b *replyBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	t, c := b.trip, b.call
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.settled {
		return n, err
	}
	b.decoder.feed(p[:n])
	if errors.Is(err, io.EOF) {
		c.got.final = c.got.final || c.answered && !c.got.typed
		t.settle(c)
	}
	return n, err
}
