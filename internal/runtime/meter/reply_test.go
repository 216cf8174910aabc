package meter

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/extras"
)

func events(all ...string) string { return "data: " + strings.Join(all, "\n\ndata: ") + "\n\n" }

// asked has 30 bytes, and so is taken for 10 tokens.
const asked = `{"model":"x","max_tokens":900}`

const (
	messageStart = `{"type":"message_start","message":{"model":"m","usage":{"input_tokens":10,"cache_read_input_tokens":20,"cache_creation_input_tokens":30,"output_tokens":1}}}`
	responseEnd  = `"model":"m","usage":{"input_tokens":30,"input_tokens_details":{"cached_tokens":20},"output_tokens":40,"output_tokens_details":{"reasoning_tokens":5},"total_tokens":70}`
	chatUsage    = `"usage":{"prompt_tokens":30,"prompt_tokens_details":{"cached_tokens":20},"completion_tokens":40,"completion_tokens_details":{"reasoning_tokens":5},"total_tokens":70}`
	chatText     = `{"model":"m","choices":[{"delta":{"content":"123456789"},"finish_reason":null}],"usage":null}`
	googleStart  = `{"candidates":[{"content":{"parts":[{"text":"abc"}]}}],"usageMetadata":{"promptTokenCount":30,"totalTokenCount":30}}`
	googleEnd    = `{"candidates":[{"finishReason":"STOP"}],"modelVersion":"m","usageMetadata":` +
		`{"promptTokenCount":30,"cachedContentTokenCount":20,"candidatesTokenCount":35,"thoughtsTokenCount":5,"totalTokenCount":70}}`
)

// replies want input, cache read, cache write, output, reasoning and estimated. One that is cut has no clean end.
var replies = []struct {
	name, body string
	cut        bool
	want       string
}{
	{"messages", `{"type":"message","content":[{"input":{"usage":{"output_tokens":999}}}],"usage":{"input_tokens":10,"output_tokens":40}}`, false, "10 0 0 40 0 0"},
	{"messages streamed", "event: x\r\n" + strings.ReplaceAll(events(messageStart, `{"type":"message_delta","usage":{"input_tokens":10,"output_tokens":40}}`), "\n", "\r\n"), true, "10 20 30 40 0 0"},
	{"messages with a compaction", `{"usage":{"input_tokens":5,"output_tokens":4,"iterations":[{"input_tokens":100,"output_tokens":10},{"input_tokens":5,"output_tokens":4}]}}`, false, "105 0 0 14 0 0"},
	{"messages that stop early", events(messageStart), false, "10 20 30 1 0 899"},
	{"messages that fail", events(messageStart, `{"delta":{"text":"123456"}}`, `{"type":"error"}`), false, "10 20 30 1 0 1"},
	{"an error event alone", events(`{"type":"error","error":{"message":"overloaded"}}`), false, "0 0 0 0 0 0"},
	{"responses", "\n{" + responseEnd + `,"error":null}`, true, "10 20 0 40 5 0"},
	{"responses streamed", ": hello\n\n" + events(`{"type":"response.created"}`, "no JSON", `{"response":{`+responseEnd+`},"type":"response.completed"}`), true, "10 20 0 40 5 0"},
	{"responses cut", events(`{"type":"response.created"}`), true, "0 0 0 0 0 910"},
	{"chat", `{"choices":[{"finish_reason":"stop"}],` + chatUsage + `}`, false, "10 20 0 40 5 0"},
	{"chat streamed", events(chatText, `{"choices":[{"finish_reason":"stop"}]}`, `{"choices":[],`+chatUsage+`}`, "[DONE]"), true, "10 20 0 40 5 0"},
	{"chat with no usage", events(chatText, "[DONE]"), false, "0 0 0 0 0 13"},
	{"chat cut before its usage", events(chatText, `{"choices":[{"finish_reason":"stop"}]}`), true, "0 0 0 0 0 910"},
	{"chat with reasoning only in the total", `{"usage":{"prompt_tokens":3,"completion_tokens":4,"total_tokens":50}}`, false, "3 0 0 47 0 0"},
	{"google", googleEnd, false, "10 20 0 40 5 0"},
	{"google streamed", events(googleStart, googleEnd), true, "10 20 0 40 5 0"},
	{"google as an array", "[" + googleStart + ",\r\n" + googleEnd + "]", false, "10 20 0 40 5 0"},
	{"google cut", "[" + googleStart, true, "30 0 0 0 0 900"},
	{"no JSON", "<html>", false, "0 0 0 0 0 910"},
	{"numbers out of range", `{"usage":{"input_tokens":-5,"output_tokens":1e300}}`, false, "0 0 0 4294967296 0 0"},
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newRun(t testing.TB) *ledger.Run {
	book, err := ledger.Open(t.TempDir(), log.New(io.Discard))
	testbed.Check(t, err)
	t.Cleanup(func() { _ = book.Close() })
	run, err := book.Run("a/one", ledger.RunID{})
	testbed.Check(t, err)
	return run
}

// charge passes a reply through in pieces of one size.
func charge(t testing.TB, run *ledger.Run, body []byte, encoding string, piece int, cut bool) *extras.Tokens {
	trip := &Trip{Run: run, Limits: func() egress.Meter { return egress.Meter{} }}
	trip.Next = roundTripper(func(r *http.Request) (*http.Response, error) {
		_, err := io.Copy(io.Discard, r.Body)
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Encoding": {encoding}}, Body: io.NopCloser(bytes.NewReader(body))}, err
	})
	request, err := http.NewRequest(http.MethodPost, "https://x.test/v1/messages", strings.NewReader(asked))
	testbed.Check(t, err)
	response, err := trip.RoundTrip(request)
	testbed.Check(t, err)
	defer response.Body.Close()
	trip.calls[0].start = time.Now().Add(time.Hour) // so that the time taken adds nothing
	buffer := make([]byte, piece)
	for part := range slices.Chunk(body, piece) {
		if n, _ := response.Body.Read(buffer); !bytes.Equal(buffer[:n], part) {
			t.Fatalf("%q came out as %q", part, buffer[:n])
		}
	}
	if !cut {
		_, _ = response.Body.Read(buffer)
	}
	return trip.End().Tokens
}

func summary(t *extras.Tokens) string {
	return fmt.Sprint(t.GetInput(), t.GetCacheRead(), t.GetCacheWrite(), t.GetOutput(), t.GetReasoning(), t.GetEstimated())
}

func gzipped(text []byte) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(text)
	_ = writer.Close()
	return packed.Bytes()
}

func TestWhatRepliesCost(t *testing.T) {
	run := newRun(t)
	for _, reply := range replies {
		for encoding, body := range map[string][]byte{"": []byte(reply.body), "gzip": gzipped([]byte(reply.body))} {
			for _, piece := range []int{1, 7, 4096} {
				if got := summary(charge(t, run, body, encoding, piece, reply.cut)); got != reply.want {
					t.Errorf("%s, %q, in pieces of %d: got %s, want %s", reply.name, encoding, piece, got, reply.want)
				}
			}
		}
	}
	if got := summary(charge(t, run, []byte(googleEnd), "br", 100, false)); got != "0 0 0 0 0 910" {
		t.Errorf("an unknown encoding costs %s", got)
	}
}

func FuzzAReplyCostsTheSameHoweverItArrives(f *testing.F) {
	for _, reply := range replies {
		f.Add([]byte(reply.body), uint8(3))
	}
	run := newRun(f)
	f.Fuzz(func(t *testing.T, body []byte, piece uint8) {
		whole, packed := charge(t, run, body, "", 1<<16, false), charge(t, run, gzipped(body), "gzip", int(piece)+1, false)
		if summary(whole) != summary(packed) || strings.Contains(summary(whole), "-") {
			t.Errorf("got %s and %s", summary(whole), summary(packed))
		}
		charge(t, run, body, "gzip", int(piece)+1, false)
	})
}

func BenchmarkAStream(b *testing.B) {
	run, body := newRun(b), []byte(strings.Repeat(events(chatText), 100_000))
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		charge(b, run, body, "", 32<<10, false)
	}
}
