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

const apiKey = "sk-test-0123456789abcdef"

var stars = strings.Repeat("*", len(apiKey))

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
	parts := []string{apiKey, apiKey[:10], apiKey[10:], "word", " ", "\n", "\x00", `"`}
	for range 2000 {
		var text string
		for range random.IntN(12) {
			text += parts[random.IntN(len(parts))]
		}
		source := iotest.DataErrReader(pieces{strings.NewReader(text), random})
		got, err := io.ReadAll(pieces{through(t, apiKey, nil, source), random})
		testbed.Check(t, err)
		testbed.Equal(t, string(got), strings.ReplaceAll(text, apiKey, stars))
	}
}

func TestWhatArrivesBeforeTheNextRead(t *testing.T) {
	for _, c := range []struct{ name, secret, kind, sent, want string }{
		{"a whole line", apiKey, "text/event-stream", "data: " + apiKey + "\n", "data: " + stars + "\n"},
		{"a word waits", apiKey, "text/plain", "a guess", "a "},
		{"the key's start waits no differently", apiKey, "text/plain", "a " + apiKey[:5], "a "},
		{"a long word waits only for a key's length", apiKey, "text/plain", strings.Repeat("x", len(apiKey)+1), "xx"},
		{"gRPC never waits", apiKey, "application/grpc+proto", apiKey + " word", stars + " word"},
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

func TestAKeyIsMaskedAsAServerReadsAndWritesIt(t *testing.T) {
	for name, c := range map[string]struct{ secret, sent string }{
		"a space after it":      {apiKey + " ", apiKey},
		"a tab before it":       {"\t" + apiKey, apiKey},
		"a scheme before it":    {"Bearer " + apiKey, apiKey},
		"an ID before it":       {"account-0123456789:" + apiKey, apiKey},
		"a cookie":              {"a=1; session=" + apiKey + "; b=2", apiKey},
		"a quoted value":        {`Token token="` + apiKey + `"`, apiKey},
		"a cookie with padding": {"session=" + apiKey + "==", apiKey + "=="},
		"a slash in JSON":       {"wJalr/K7MDENG+bPxRfi=", `wJalr\/K7MDENG+bPxRfi=`},
		"signs in JSON":         {"wJalr/K7MDENG+bPxRfi=", `wJalr/K7MDENG\u002BbPxRfi\u003d`},
		"signs in a URL":        {"wJalr/K7MDENG+bPxRfi=", "wJalr%2FK7MDENG%2bbPxRfi%3D"},
		"signs in HTML":         {"wJalr/K7MDENG+bPxRfi=", "wJalr&#x2F;K7MDENG&#43;bPxRfi="},
		"an escape of its own":  {`0123456789%25abc\\def`, `0123456789%25abc\\def`},
		"a sign at its start":   {"!" + apiKey, "!" + apiKey},
		"words":                 {"correct horse battery!", "correct horse battery!"},
	} {
		t.Run(name, func(t *testing.T) {
			const around = "\naccount-0123456789 session\n"
			got, err := io.ReadAll(through(t, c.secret, nil, iotest.OneByteReader(strings.NewReader(around+c.sent+around))))
			testbed.Check(t, err)
			testbed.Equal(t, string(got), around+strings.Repeat("*", len(c.sent))+around)
		})
	}
}

func TestAKeyOfAnySignsIsMaskedWhereverReadsCutIt(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	const alphabet = `abcdefgh0125/+=!$%&#\~`
	for range 2000 {
		secret := make([]byte, minKeyBytes+random.IntN(30))
		for i := range secret {
			secret[i] = alphabet[random.IntN(len(alphabet))]
		}
		got, err := io.ReadAll(through(t, string(secret), nil, pieces{strings.NewReader("got " + string(secret) + "\n"), random}))
		testbed.Check(t, err)
		testbed.Equal(t, string(got), "got "+strings.Repeat("*", len(secret))+"\n")
	}
}
