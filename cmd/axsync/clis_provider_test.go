package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/websocket"
)

const (
	finalAnswer = "The branch is pushed."
	// Of a reply's tokens, 600 were read from the cache, 300 are other input, and 100 are output.
	tokensPerReply = 1000
)

// toolCall is what the model asks a CLI to do. With no name, it gives its answer.
type toolCall struct{ namespace, name, arguments string }

// provider is a model that makes the same tool calls whatever it is told. It notes in a file
// the key and the model of each request, and all that it was sent.
type provider struct {
	calls []toolCall
	notes *os.File

	mu   sync.Mutex
	made int
	// replies counts those that have reported tokensPerReply.
	replies atomic.Int64
}

var modelField = regexp.MustCompile(`"model":"([^"]*)"|/models/([^:]*):`)

func (p *provider) note(r *http.Request, body string) {
	key := r.Header.Get("X-Api-Key") + r.Header.Get("X-Goog-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	model := append(modelField.FindStringSubmatch(r.URL.Path+body), "", "", "")
	fmt.Fprintf(p.notes, "request key=%s model=%s host=%s\n%s\n", key, model[1]+model[2], r.Host, body)
}

func (p *provider) next() (call toolCall, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	call = p.calls[min(p.made, len(p.calls)-1)]
	p.made++
	return call, fmt.Sprint("call_", p.made)
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		websocket.Server{Handler: p.serveResponses}.ServeHTTP(w, r)
		return
	}
	var events func(toolCall, string) []string
	switch {
	case r.URL.Path == "/v1/messages":
		events = messagesEvents
	case strings.HasSuffix(r.URL.Path, ":streamGenerateContent"):
		events = contentEvents
	default:
		http.NotFound(w, r)
		return
	}
	body, _ := io.ReadAll(r.Body)
	p.note(r, string(body))
	p.replies.Add(1)
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events(p.next()) {
		var typed struct{ Type string }
		if json.Unmarshal([]byte(event), &typed) == nil && typed.Type != "" {
			fmt.Fprintf(w, "event: %s\n", typed.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
	}
}

// messagesEvents speaks Anthropic's Messages API.
func messagesEvents(call toolCall, id string) []string {
	block, delta, stop := `{"type":"text","text":""}`, fmt.Sprintf(`{"type":"text_delta","text":%q}`, finalAnswer), "end_turn"
	if call.name != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":{}}`, id, call.name)
		delta, stop = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, call.arguments), "tool_use"
	}
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + id + `","type":"message","role":"assistant","model":"mock","content":[],"usage":{"input_tokens":300,"cache_read_input_tokens":600,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":100}}`,
		`{"type":"message_stop"}`,
	}
}

// contentEvents speaks Google's generateContent API.
func contentEvents(call toolCall, _ string) []string {
	part := fmt.Sprintf(`{"text":%q}`, finalAnswer)
	if call.name != "" {
		part = fmt.Sprintf(`{"functionCall":{"name":%q,"args":%s}}`, call.name, call.arguments)
	}
	return []string{`{"candidates":[{"content":{"role":"model","parts":[` + part + `]},"finishReason":"STOP"}],` +
		`"usageMetadata":{"promptTokenCount":900,"cachedContentTokenCount":600,"candidatesTokenCount":60,"thoughtsTokenCount":40,"totalTokenCount":1000}}`}
}

const responseCompleted = `{"type":"response.completed","response":{"id":"r","usage":{"input_tokens":900,"input_tokens_details":{"cached_tokens":600},` +
	`"output_tokens":100,"output_tokens_details":{"reasoning_tokens":40},"total_tokens":1000}}}`

// serveResponses speaks OpenAI's Responses API, and only over a WebSocket.
func (p *provider) serveResponses(socket *websocket.Conn) {
	for body := ""; websocket.Message.Receive(socket, &body) == nil; {
		p.note(socket.Request(), body)
		p.replies.Add(1)
		events := []string{`{"type":"response.created","response":{"id":"r"}}`}
		if !strings.Contains(body, `"generate":false`) { // which only warms the connection up
			call, id := p.next()
			item := fmt.Sprintf(`{"type":"message","role":"assistant","id":%q,"content":[{"type":"output_text","text":%q}]}`, id, finalAnswer)
			if call.name != "" {
				item = fmt.Sprintf(`{"type":"function_call","call_id":%q,"namespace":%q,"name":%q,"arguments":%q}`, id, call.namespace, call.name, call.arguments)
				item = strings.Replace(item, `"namespace":"",`, "", 1)
			}
			events = append(events, `{"type":"response.output_item.done","item":`+item+`}`)
		}
		for _, event := range append(events, responseCompleted) {
			_ = websocket.Message.Send(socket, event)
		}
	}
}
