// Package echo keeps the keys that the gateway adds to a request out of the reply, so that a
// server which repeats a header, as in an error message, does not hand it to the task.
package echo

import (
	"errors"
	"io"
	"net/http"
	"strings"
)

// Mask is an http.RoundTripper that writes asterisks over each copy of its keys.
type Mask struct {
	next http.RoundTripper
	keys keys
}

// Guard returns next itself if no key is long enough to be masked.
func Guard(next http.RoundTripper, secrets []string) http.RoundTripper {
	long := keysIn(secrets)
	if long == nil {
		return next
	}
	return Mask{next, long}
}

// RoundTrip changes r's headers, so that the reply comes in a form that it can read.
func (m Mask) RoundTrip(r *http.Request) (*http.Response, error) {
	askedForGzip := askForReadable(r)
	response, err := m.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	m.keys.maskHeader(response.Header)
	if err := makeReadable(r, response, askedForGzip); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	masked := &body{source: response.Body, response: response, keys: m.keys}
	if socket, isSocket := response.Body.(io.Writer); isSocket && response.StatusCode == http.StatusSwitchingProtocols {
		response.Body = socketBody{masked, socket}
		return response, nil
	}
	// A binary message may end in any byte, and its sender may then wait for an answer.
	masked.waitsForWords = !strings.HasPrefix(response.Header.Get("Content-Type"), "application/grpc")
	response.Body = masked
	return response, nil
}

type socketBody struct {
	*body
	io.Writer
}

// CloseWrite passes on the end of one direction.
func (s socketBody) CloseWrite() error {
	if half, ok := s.Writer.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return s.Close()
}
