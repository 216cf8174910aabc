package gateway

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"regexp"
)

const (
	// maxHelloBytes is twice what crypto/tls takes, which leaves room for the records' headers.
	maxHelloBytes  = 128 << 10
	maxMethodBytes = 32
	tlsHandshake   = 0x16
)

var methodSoFar = regexp.MustCompile(`^[A-Z][A-Z_-]*( |$)`)

type openingKind int

const (
	opensNothing openingKind = iota
	opensHTTP
	opensTLS
	opensOther
)

// opening is how a connection begins.
type opening struct {
	kind       openingKind
	serverName string
	// bytes are all that were read.
	bytes []byte
}

// sniff reads no more than it needs to tell the protocol.
func sniff(r io.Reader) opening {
	start := make([]byte, 0, maxMethodBytes)
	for len(start) < cap(start) {
		n, err := r.Read(start[len(start):cap(start)])
		start = start[:len(start)+n]
		method := methodSoFar.Find(start)
		switch {
		case len(start) == 0 && !errors.Is(err, os.ErrDeadlineExceeded):
			return opening{}
		case len(start) > 0 && start[0] == tlsHandshake:
			return readHello(start, r)
		case bytes.HasSuffix(method, []byte(" ")):
			return opening{kind: opensHTTP, bytes: start}
		case method == nil || err != nil:
			return opening{kind: opensOther, bytes: start}
		}
	}
	return opening{kind: opensOther, bytes: start}
}

// readHello has crypto/tls begin a handshake whose answers go nowhere.
func readHello(start []byte, r io.Reader) opening {
	result, seen := opening{kind: opensOther}, bytes.NewBuffer(bytes.Clone(start))
	input := io.MultiReader(bytes.NewReader(start), io.TeeReader(io.LimitReader(r, maxHelloBytes), seen))
	_ = tls.Server(mute{input: input}, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		result.kind, result.serverName = opensTLS, hello.ServerName
		return nil, io.EOF
	}}).Handshake()
	result.bytes = seen.Bytes()
	return result
}

type mute struct {
	net.Conn
	input io.Reader
}

func (m mute) Read(p []byte) (int, error) { return m.input.Read(p) }

func (mute) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }
