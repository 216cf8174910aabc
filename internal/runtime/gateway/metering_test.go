package gateway

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/judge"
	"github.com/axsync/axsync/internal/runtime/ledger"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/extras"
)

const (
	firstEvent = `data: {"type":"message_start","message":{"model":"m","usage":{"input_tokens":60,"output_tokens":1}}}` + "\n\n"
	lastEvent  = `data: {"type":"message_delta","usage":{"output_tokens":40}}` + "\n\n"
	question   = `{"model":"asked","max_tokens":500}`
)

// modelWorld has a provider whose every reply costs 100 tokens.
type modelWorld struct {
	*world
	// calls counts the requests that reached it whole.
	calls atomic.Int64
}

func newModelWorld(t *testing.T, limits egress.Meter) *modelWorld {
	w := &modelWorld{world: newWorld(t)}
	w.models = w
	w.limit(limits)
	return w
}

func (w *modelWorld) limit(limits egress.Meter) {
	w.allow(egress.Rule{Protocol: egress.HTTPS, Host: "api.x.test", Port: 443, Meter: limits})
}

func (w *modelWorld) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	if judge.IsWebSocket(r) {
		websocket.Handler(w.serveSocket).ServeHTTP(out, r)
		return
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	w.calls.Add(1)
	switch {
	case strings.Contains(r.URL.Path, "/chat-room/"):
		fmt.Fprint(out, `{"content":"posted"}`)
	case bytes.Contains(body, []byte("overloaded")):
		http.Error(out, `{"error":{"message":"bad key `+r.Header.Get("X-Api-Key")+`"}}`, 529)
	case bytes.Contains(body, []byte("endless")):
		fmt.Fprint(out, firstEvent)
		_ = http.NewResponseController(out).Flush()
		<-r.Context().Done()
	case r.Header.Get("Accept-Encoding") == "gzip":
		out.Header().Set("Content-Encoding", "gzip")
		_, _ = out.Write(gzipped(firstEvent + lastEvent))
	default:
		fmt.Fprint(out, firstEvent+lastEvent)
	}
}

func (w *modelWorld) serveSocket(socket *websocket.Conn) {
	for text := ""; websocket.Message.Receive(socket, &text) == nil; {
		w.calls.Add(1)
		_ = websocket.Message.Send(socket, `{"type":"response.created","offered":"`+socket.Request().Header.Get("Sec-WebSocket-Extensions")+`"}`)
		_ = websocket.Message.Send(socket, `{"type":"response.completed","response":{"model":"m","usage":{"input_tokens":60,"output_tokens":40}}}`)
	}
}

func gzipped(text string) []byte {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, text)
	_ = writer.Close()
	return packed.Bytes()
}

func (w *modelWorld) send(http2 bool, method, path, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequest(method, "https://api.x.test"+path, strings.NewReader(body))
	testbed.Check(w.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return w.client(http2).Do(request)
}

func (w *modelWorld) post(path, body string, headers ...string) string {
	return summary(w.send(true, http.MethodPost, path, body, headers...))
}

func (w *modelWorld) socket(path string) *websocket.Conn {
	config, err := websocket.NewConfig("wss://api.x.test"+path, "https://x.test")
	testbed.Check(w.t, err)
	config.Header.Set("Sec-WebSocket-Extensions", "permessage-deflate")
	socket, err := websocket.NewClient(config, w.connectTLS("api.x.test:443", "api.x.test"))
	testbed.Check(w.t, err)
	return socket
}

// wantSpent waits for that many entries of the log, which follow their charges.
func (w *modelWorld) wantSpent(entries int, reported, estimated int64) {
	w.t.Helper()
	var logged, summed *extras.Tokens
	for _, entry := range w.logged(entries) {
		logged = logged.Plus(entry.Tokens)
	}
	usage, err := w.Ledger.Usage(&extras.ListUsageRequest{})
	testbed.Check(w.t, err)
	for _, spending := range usage.Spendings {
		summed = summed.Plus(spending.Tokens)
	}
	for _, got := range []*extras.Tokens{logged, summed} {
		if got.Total() != reported+estimated || got.GetEstimated() != estimated {
			w.t.Errorf("got %v, want %d reported and %d estimated", got, reported, estimated)
		}
	}
}

func TestCallsAreCountedWithNoBudget(t *testing.T) {
	w := newModelWorld(t, egress.Meter{})
	wantStart(t, w.post("/v1/messages", question), "200 "+firstEvent+lastEvent)
	wantStart(t, w.post("/v1/proxy/v1/messages", question, "Accept-Encoding", "br"), "200 "+firstEvent)
	wantStart(t, w.post("/v1/chat-room/messages", `{"content":"hello"}`), "200")
	wantStart(t, w.post("/v1/messages/batches", question), "200")
	w.wantSpent(4, 200, 0)
}

func TestABudgetStopsCallsUntilItIsRaised(t *testing.T) {
	w := newModelWorld(t, egress.Meter{TokensPerRun: 150})
	wantStart(t, w.post("/v1/messages", `{"overloaded":true}`), "529")
	wantStart(t, w.post("/v1/messages", question), "200")
	wantStart(t, w.post("/v1/messages?beta=true", string(gzipped(question)), "Content-Encoding", "gzip"), "200")
	const message = `"message":"axsync's egress gateway refused this call: the run's budget of 150 tokens is spent (200 used)`
	wantStart(t, w.post("/v1/messages", question), `402 {"type":"error","error":{"type":"billing_error",`+message)
	wantStart(t, w.post("/v1/chat/completions", question), `400 {"error":{"type":"invalid_request_error","code":"budget_spent",`+message)
	wantStart(t, w.post("/v1/models/m:generateContent", question), `400 {"error":{"code":400,"status":"FAILED_PRECONDITION",`+message)
	wantStart(t, w.post("/v1/messages/count_tokens", question), "200")
	wantStart(t, get(w.client(false), "https://api.x.test/v1/models?limit=5"), "200")
	w.wantSpent(8, 200, 0)
	wantStart(t, w.denials()[0].Message, "budget spent: the run's")
	w.limit(egress.Meter{TokensPerRun: 300})
	wantStart(t, w.post("/v1/messages", question), "200")
	w.wantSpent(9, 300, 0)
	if _, spent := w.link.Run().Standing(); spent != "" {
		t.Errorf("the status still says %s", spent)
	}
}

func TestWhatCannotBeCountedNeverReachesTheProvider(t *testing.T) {
	w := newModelWorld(t, egress.Meter{TokensPerDay: 1000})
	background := `{"input":"` + strings.Repeat("x", 100_000) + `","b\u0061ckground":true,"background":false}`
	requests := [][]string{
		{"POST", "/v1/messages/batches", question}, {"POST", "/v1/images/generations", question}, {"PUT", "/v1/messages", question},
		{"POST", "/v1/messages/", question}, {"POST", "/v1/batches/../messages/count_tokens", question}, {"POST", "/v1/batches;/cancel", question},
		{"POST", "/v1/models/m:generateContent?fields=candidates", question}, {"GET", "/v1/models/m:generateContent", ""},
		{"GET", "/v1/batches?$httpMethod=POST", ""}, {"GET", "/v1/batches", "", "X-HTTP-Method-Override", "POST"},
		{"POST", "/v1/responses", background}, {"POST", "/v1/responses", string(gzipped(background)), "Content-Encoding", "gzip"},
		{"POST", "/v1/responses", question, "Content-Encoding", "zstd"}, {"POST", "/v1/responses", "{\x00}\x00"},
	}
	for _, http2 := range []bool{false, true} {
		for _, r := range requests {
			if got := summary(w.send(http2, r[0], r[1], r[2], r[3:]...)); !strings.HasPrefix(got, "400 {") {
				t.Errorf("%s %s got %s", r[0], r[1], got)
			}
		}
	}
	wantStart(t, summary(w.send(false, "GET", "/v1/realtime", "", "Connection", "Upgrade", "Upgrade", "websocket")), "400 {")
	w.wantSpent(2*len(requests)+1, 0, 0)
	if calls := w.calls.Load(); calls > 0 {
		t.Errorf("%d calls got through", calls)
	}
}

func TestAStreamIsNotDelayedAndACutOneIsNotFree(t *testing.T) {
	w := newModelWorld(t, egress.Meter{TokensPerRun: 1000})
	response, err := w.send(true, http.MethodPost, "/v1/messages", `{"max_tokens":500,"endless":true}`)
	testbed.Check(t, err)
	_, err = io.ReadFull(response.Body, make([]byte, len(firstEvent)))
	testbed.Check(t, errors.Join(err, response.Body.Close()))
	w.wantSpent(1, 61, 499)
}

func TestCallsAtOnceOvershootByOneAtMost(t *testing.T) {
	w := newModelWorld(t, egress.Meter{TokensPerRun: 1050})
	const callers = 3 * ledger.MaxOpenCalls
	var all sync.WaitGroup
	for range callers {
		all.Go(func() { w.post("/v1/messages", question) })
	}
	all.Wait()
	w.wantSpent(callers, 1100, 0)
}

func TestASpentBudgetStopsAnOpenSocket(t *testing.T) {
	w := newModelWorld(t, egress.Meter{})
	socket, unmetered := w.socket("/v1/responses"), w.socket("/v1/realtime")
	hear := func(socket *websocket.Conn) (text string) {
		if websocket.Message.Receive(socket, &text) != nil {
			return "closed"
		}
		return text
	}
	w.limit(egress.Meter{TokensPerRun: 200})
	wantStart(t, hear(unmetered), "closed")
	create := `{"type":"response.create","input":"` + strings.Repeat("x", 70_000) + `"}`
	for range 2 {
		testbed.Check(t, websocket.Message.Send(socket, create))
		wantStart(t, hear(socket), `{"type":"response.created","offered":""}`)
		wantStart(t, hear(socket), `{"type":"response.completed"`)
	}
	testbed.Check(t, websocket.Message.Send(socket, create))
	wantStart(t, hear(socket), `{"type":"error","status":400,"error":{"type":"invalid_request_error","code":"budget_spent"`)
	wantStart(t, hear(socket), "closed")
	_ = socket.Close()
	w.wantSpent(2, 200, 0)
	if calls := w.calls.Load(); calls != 2 {
		t.Errorf("the provider got %d calls", calls)
	}
}

func TestATrajectoryHasWholeCallsAndNoKey(t *testing.T) {
	w := newModelWorld(t, egress.Meter{Trajectory: true})
	w.post("/v1/messages?key=secret-in-query", `{"text":"secret-in-query", "mcp_servers":[{"authorization_token":"secret-of-tools"}]}`)
	w.logged(1)
	w.post("/v1/messages", `{"overloaded":true}`, "X-Api-Key", "secret-in-header")
	w.logged(2)
	socket := w.socket("/v1/responses")
	testbed.Check(t, websocket.Message.Send(socket, `{"type":"response.create"}`))
	for text := ""; !strings.Contains(text, "completed"); {
		testbed.Check(t, websocket.Message.Receive(socket, &text))
	}
	part, err := w.Ledger.Trajectory(&extras.GetTrajectoryRequest{Task: "team/triage"})
	testbed.Check(t, err)
	lines := strings.Split(string(part.Content), "\n")
	for i, want := range []string{
		`"tokens":100,"request":{"text":"***","mcp_servers":[{"authorization_token":"***"}]},"events":[{"type":"message_start",`,
		`"status":529,"tokens":0,"request":{"overloaded":true},"response":{"error":{"message":"bad key ***"}}}`,
		`"request":{"type":"response.create"},"events":[{"type":"response.created","offered":""},{"type":"response.completed"`,
	} {
		if len(lines) != 4 || !strings.Contains(lines[i], want) || strings.Contains(lines[i], "secret") {
			t.Fatalf("want %s in line %d of\n%s", want, i, part.Content)
		}
	}
}
