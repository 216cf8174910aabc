package echo

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"regexp"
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

// ErrCompressed is the error for a reply that cannot be searched.
var ErrCompressed = errors.New("the server compressed its reply in a way that was not asked for, so the key could not be kept out of it")

// makeReadable holds also for a server that ignores Accept-Encoding.
func makeReadable(r *http.Request, response *http.Response, askedForGzip bool) error {
	encoding := strings.ToLower(strings.Join(response.Header["Content-Encoding"], ","))
	isGzip := encoding == "gzip" || encoding == "x-gzip"
	switch {
	case encoding == "" || r.Method == http.MethodHead || response.ContentLength == 0:
	case isGzip && askedForGzip:
		unpack(response)
	case isStoredFile(r, response):
	case isGzip:
		unpack(response)
	case compression.MatchString(encoding):
		return ErrCompressed
	}
	return nil
}

// compression leaves out what storage services give as an encoding by mistake, such as "utf-8".
var compression = regexp.MustCompile(`\b(gzip|deflate|br|zstd|compress)\b`)

// isStoredFile finds a download that repeats nothing of the request, and whose checksum is of its packed bytes.
func isStoredFile(r *http.Request, response *http.Response) bool {
	return r.Method == http.MethodGet && (response.StatusCode == http.StatusPartialContent ||
		response.StatusCode == http.StatusOK && response.Header.Get("Last-Modified") != "")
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
