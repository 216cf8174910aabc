package echo

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
)

// askForReadable keeps gzip only for whole downloads, which gain most by it.
func askForReadable(r *http.Request) (askedForGzip bool) {
	delete(r.Header, "Sec-Websocket-Extensions")
	accepted := r.Header["Accept-Encoding"]
	if len(accepted) == 0 {
		return false
	}
	if r.Method == http.MethodGet && r.Header.Get("Range") == "" && strings.Contains(accepted[0], "gzip") {
		r.Header.Set("Accept-Encoding", "gzip")
		return true
	}
	r.Header.Set("Accept-Encoding", "identity")
	return false
}

func unpack(response *http.Response) {
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.Body, response.ContentLength = &gzipBody{ReadCloser: response.Body}, -1
}

// gzipBody opens at the first Read, so that the reply's head does not wait for its body.
type gzipBody struct {
	io.ReadCloser
	unpacked io.Reader
}

func (b *gzipBody) Read(p []byte) (int, error) {
	if b.unpacked == nil {
		unpacked, err := gzip.NewReader(b.ReadCloser)
		if err != nil {
			return 0, err
		}
		b.unpacked = unpacked
	}
	return b.unpacked.Read(p)
}
