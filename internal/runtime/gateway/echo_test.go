package gateway

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

const longKey = "sk-test-0123456789abcdef"

// repeatKey gives the key back in every part of a reply, packed in the first encoding that is offered.
func repeatKey(out http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("Authorization")
	encoding, _, _ := strings.Cut(r.Header.Get("Accept-Encoding"), ",")
	out.Header().Set("X-Got", key)
	out.Header().Set("Trailer", "X-Last")
	defer out.Header().Set("X-Last", key)
	body := io.Writer(out)
	switch encoding {
	case "gzip":
		out.Header().Set("Content-Encoding", encoding)
		packed := gzip.NewWriter(out)
		defer packed.Close()
		body = packed
	case "br":
		body = base64.NewEncoder(base64.StdEncoding, out)
	}
	_ = http.NewResponseController(out).Flush() // HTTP/1.1 has trailers only for a reply of unknown length
	_, password, _ := r.BasicAuth()
	fmt.Fprint(body, "got ", key, " ", password)
}

func TestAServerThatRepeatsTheKeyDoesNotGiveItAway(t *testing.T) {
	basic := rule(egress.HTTPS, "git.x.test", 443, keyURI)
	basic.Headers[0].Prefix = "Basic "
	w := newWorld(t, rule(egress.HTTPS, "api.x.test", 443, keyURI), basic)
	w.models = http.HandlerFunc(repeatKey)
	testbed.Check(t, w.Secrets.Set(keyRef, longKey))
	stars := strings.Repeat("*", len(longKey))
	encoded := strings.Repeat("*", base64.StdEncoding.EncodedLen(len(tokenUser+":"+longKey)))
	for _, c := range []struct{ method, host, encoding, header, password string }{
		{"GET", "api", "identity", "Bearer " + stars, ""},
		{"GET", "api", "br, gzip", "Bearer " + stars, ""},
		{"GET", "api", "br", "Bearer " + stars, ""},
		{"PUT", "api", "gzip", "Bearer " + stars, ""},
		{"GET", "git", "gzip", "Basic " + encoded, stars},
	} {
		for _, http2 := range []bool{false, true} {
			request, _ := http.NewRequest(c.method, "https://"+c.host+".x.test/v1/repeat", nil)
			request.Header = http.Header{"Authorization": {"placeholder"}, "Accept-Encoding": {c.encoding}}
			response, err := w.client(http2).Do(request)
			testbed.Equal(t, summary(response, err), "200 got "+c.header+" "+c.password)
			testbed.Equal(t, response.Header.Get("X-Got"), c.header)
			testbed.Equal(t, response.Trailer.Get("X-Last"), c.header)
		}
	}

	config, err := websocket.NewConfig("wss://api.x.test/socket", "https://api.x.test")
	testbed.Check(t, err)
	config.Header.Set("Authorization", "placeholder")
	socket, err := websocket.NewClient(config, w.connectTLS("api.x.test:443", "api.x.test"))
	testbed.Check(t, err)
	var text string
	testbed.Check(t, websocket.Message.Send(socket, "hello"))
	testbed.Check(t, websocket.Message.Receive(socket, &text))
	testbed.Equal(t, text, "hello with Bearer "+stars)
}

func TestAServerThatCompressesUnaskedDoesNotGiveTheKeyAway(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, "got ", longKey)
	testbed.Check(t, packer.Close())
	w := newWorld(t, rule(egress.HTTPS, "api.x.test", 443, keyURI))
	w.models = http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Content-Encoding", r.FormValue("encoding"))
		if r.Form.Has("stored") {
			out.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
		}
		_, _ = out.Write(packed.Bytes())
	})
	testbed.Check(t, w.Secrets.Set(keyRef, longKey+" "))
	masked := "200 got " + strings.Repeat("*", len(longKey))
	const refused = "502 axsync's egress gateway refused api.x.test:443: unreadable reply"
	for _, c := range []struct{ method, query, want string }{
		{"PUT", "encoding=gzip", masked},
		{"GET", "encoding=X-Gzip", masked},
		{"PUT", "encoding=gzip&stored", masked},
		{"GET", "encoding=deflate", refused},
		{"PUT", "encoding=gzip,br", refused},
		{"HEAD", "encoding=br", "200"},
		{"GET", "encoding=gzip&stored", "200 " + packed.String()[:3]},
	} {
		request, _ := http.NewRequest(c.method, "https://api.x.test/v1/repeat?"+c.query, nil)
		request.Header = http.Header{"Authorization": {"placeholder"}, "Accept-Encoding": {"identity"}}
		wantStart(t, summary(w.client(true).Do(request)), c.want)
	}
}
