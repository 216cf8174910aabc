package echo

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/axsync/axsync/internal/testbed"
)

const key = "sk-test-0123456789abcdef"

var stars = strings.Repeat("*", len(key))

type server func(*http.Request) *http.Response

func (s server) RoundTrip(r *http.Request) (*http.Response, error) { return s(r), nil }

func through(t *testing.T, secret string, header http.Header, source io.Reader) io.Reader {
	t.Helper()
	response, err := Guard(server(func(*http.Request) *http.Response {
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: io.NopCloser(source)}
	}), []string{secret}).RoundTrip(httptest.NewRequest(http.MethodGet, "/", nil))
	testbed.Check(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response.Body
}

// pieces gives text in reads of random sizes.
type pieces struct {
	io.Reader
	random *rand.Rand
}

func (s pieces) Read(p []byte) (int, error) {
	return s.Reader.Read(p[:min(len(p), 1+s.random.IntN(40))])
}

func TestAKeyIsMaskedWhereverReadsCutIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	parts := []string{key, key[:10], key[10:], "word", " ", "\n", "\x00", `"`}
	for range 2000 {
		var text string
		for range random.IntN(12) {
			text += parts[random.IntN(len(parts))]
		}
		source := iotest.DataErrReader(pieces{strings.NewReader(text), random})
		got, err := io.ReadAll(pieces{through(t, key, nil, source), random})
		testbed.Check(t, err)
		testbed.Equal(t, string(got), strings.ReplaceAll(text, key, stars))
	}
}

func TestWhatArrivesBeforeTheNextRead(t *testing.T) {
	for _, c := range []struct{ name, secret, kind, sent, want string }{
		{"a whole line", key, "text/event-stream", "data: " + key + "\n", "data: " + stars + "\n"},
		{"a word waits", key, "text/plain", "a guess", "a "},
		{"the key's start waits no differently", key, "text/plain", "a " + key[:5], "a "},
		{"a long word waits only for a key's length", key, "text/plain", strings.Repeat("x", len(key)+1), "xx"},
		{"gRPC never waits", key, "application/grpc+proto", key + " word", stars + " word"},
		{"a short secret is ordinary text", "secret", "text/plain", "a secret", "a secret"},
	} {
		t.Run(c.name, func(t *testing.T) {
			cut := io.MultiReader(strings.NewReader(c.sent), iotest.ErrReader(io.ErrUnexpectedEOF))
			var got bytes.Buffer
			if _, err := got.ReadFrom(through(t, c.secret, http.Header{"Content-Type": {c.kind}}, cut)); err == nil {
				t.Error("a reply that was cut looks whole")
			}
			testbed.Equal(t, got.String(), c.want)
		})
	}
}
