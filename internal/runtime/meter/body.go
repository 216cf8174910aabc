package meter

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"iter"
)

// maxDecodedBytes bounds the work that one compressed body can cause.
const maxDecodedBytes = 256 << 20

// documents passes on the JSON of a body, which is either JSON or server-sent events.
type documents struct {
	scanner scanner
	// copy gets the JSON too, if it is not nil.
	copy *transcript

	begun, isEvents bool
	// matched counts the bytes of "data:" at the start of this line, and is -1 on another line.
	matched int
	afterCR bool
}

const dataField = "data:"

func (d *documents) feed(p []byte) {
	if !d.begun {
		p = bytes.TrimLeft(p, " \t\r\n\ufeff")
		// Servers do not all label their streams.
		d.begun, d.isEvents = len(p) > 0, len(p) > 0 && p[0] != '{' && p[0] != '['
	}
	if !d.isEvents {
		d.pass(p)
		return
	}
	for len(p) > 0 {
		end := bytes.IndexAny(p, "\r\n")
		if end < 0 {
			d.feedLine(p)
			return
		}
		d.feedLine(p[:end])
		d.endLine(p[end])
		p = p[end+1:]
	}
}

func (d *documents) pass(p []byte) {
	d.scanner.feed(p)
	d.copy.add(p)
}

func (d *documents) feedLine(p []byte) {
	d.afterCR = d.afterCR && len(p) == 0
	for len(p) > 0 && d.matched >= 0 && d.matched < len(dataField) {
		if p[0] == dataField[d.matched] {
			d.matched++
		} else {
			d.matched = -1
		}
		p = p[1:]
	}
	if d.matched == len(dataField) {
		d.pass(p)
	}
}

func (d *documents) endLine(end byte) {
	switch {
	case end == '\n' && d.afterCR:
	case d.matched == 0:
		d.scanner.reset() // an event that is no JSON does not spoil the next
	case d.matched == len(dataField):
		d.pass([]byte{'\n'})
	}
	d.matched, d.afterCR = 0, end == '\r'
}

// decoder takes a body as it is sent. When feed returns, all that can be read of it has been.
type decoder struct {
	feed  func([]byte)
	close func()
	// unreadable says that the encoding is unknown, or that the bytes do not follow it.
	unreadable bool
}

func newDecoder(encoding string, to func([]byte)) *decoder {
	switch encoding {
	case "", "identity":
		return &decoder{feed: to, close: func() {}}
	case "gzip":
		return newGzipDecoder(to)
	}
	return &decoder{feed: func([]byte) {}, close: func() {}, unreadable: true}
}

// newGzipDecoder runs the reader as a coroutine, which pauses whenever it wants more.
func newGzipDecoder(to func([]byte)) *decoder {
	d, input := &decoder{}, &pausingReader{}
	resume, stop := iter.Pull(func(pause func(struct{}) bool) {
		input.pause = pause
		_ = gunzip(feeder(to), bufio.NewReader(input))
	})
	d.close = stop
	d.feed = func(p []byte) {
		input.unread = p
		_, wantsMore := resume()
		d.unreadable = !wantsMore
	}
	return d
}

// gunzip takes one member at a time, or the reader would hold the end of each back for the next.
func gunzip(to io.Writer, packed *bufio.Reader) error {
	var member gzip.Reader
	for limited := (&io.LimitedReader{R: &member, N: maxDecodedBytes}); limited.N > 0; {
		if err := member.Reset(packed); err != nil {
			return err
		}
		member.Multistream(false)
		if _, err := io.Copy(to, limited); err != nil {
			return err
		}
	}
	return nil
}

type pausingReader struct {
	unread []byte
	pause  func(struct{}) bool
}

func (r *pausingReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if !r.pause(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

type feeder func([]byte)

func (f feeder) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
