package judge

import (
	"bytes"
	"encoding/json"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/axsync/axsync/egress"
)

const (
	callTool  = "tools/call"
	listTools = "tools/list"
	// maxBatch bounds the messages of one request.
	maxBatch = 1000
	// maxNotedBytes bounds a body that is read only for the request log.
	maxNotedBytes = 64 << 10
	eventStream   = "text/event-stream"
)

// housekeeping is what a client needs in order to call tools. The empty method is an answer to the server.
var housekeeping = []string{
	"", "initialize", "server/discover", "ping", listTools, "logging/setLevel", "tasks/get", "tasks/result", "tasks/cancel",
	"notifications/initialized", "notifications/cancelled", "notifications/progress", "notifications/roots/list_changed",
}

func mayBeMCP(r *http.Request) bool {
	return r.Method == http.MethodPost && r.ContentLength > 0 && r.ContentLength <= maxNotedBytes && acceptsEvents(r)
}

func acceptsEvents(r *http.Request) bool {
	return slices.ContainsFunc(r.Header["Accept"], func(types string) bool { return strings.Contains(types, eventStream) })
}

// isOptionalInMCP reports whether r opens the server's own stream or ends a session. Neither is
// passed on, since the same request could read or delete something else on that host.
func isOptionalInMCP(r *http.Request) bool {
	return r.Method == http.MethodGet && acceptsEvents(r) || r.Method == http.MethodDelete
}

func answerNotOffered(w http.ResponseWriter, message string) {
	w.Header().Set("Allow", http.MethodPost)
	http.Error(w, message, http.StatusMethodNotAllowed)
}

// message is what rules need of one JSON-RPC message.
type message struct {
	id           json.RawMessage
	method, tool string
	// subscribes is set for a wish to hear of resources, which are not tools.
	subscribes bool
}

var errNotMCP = errors.New("its body is not JSON-RPC that every server reads in the same way")

// parseMessages reads one message, or a batch.
func parseMessages(body []byte) (messages []message, isBatch bool, err error) {
	if !utf8.Valid(body) || !json.Valid(body) {
		return nil, false, errNotMCP
	}
	items := []json.RawMessage{body}
	isBatch = bytes.TrimSpace(body)[0] == '['
	if isBatch && (json.Unmarshal(body, &items) != nil || len(items) == 0 || len(items) > maxBatch) {
		return nil, false, errNotMCP
	}
	for _, item := range items {
		m, err := parseMessage(item)
		if err != nil {
			return nil, false, errNotMCP
		}
		messages = append(messages, m)
	}
	return messages, isBatch, nil
}

func parseMessage(text json.RawMessage) (message, error) {
	var m message
	var version string
	var params, ignored json.RawMessage
	err := readFields(text, true, field{"jsonrpc", &version}, field{"id", &m.id}, field{"method", &m.method}, field{"params", &params},
		field{"result", &ignored}, field{"error", &ignored})
	switch {
	case err != nil || version != "2.0":
		return m, errNotMCP
	case m.method == callTool:
		if err = readFields(params, false, field{"name", &m.tool}); m.tool == "" || strings.ContainsFunc(m.tool, isControl) {
			return m, errNotMCP
		}
	case m.method == listen:
		m.subscribes = bytes.Contains(params, []byte("resourceSubscriptions")) || bytes.Contains(params, []byte(`\`))
	}
	return m, err
}

// listen opens the stream on which a server tells that its tools changed.
const listen = "subscriptions/listen"

func isControl(r rune) bool { return r < ' ' || r == utf8.RuneError }

type field struct {
	name  string
	value any
}

// readFields reads an object's fields. Parsers differ in which of two like keys they take, and in
// whether case counts, so a key that is repeated or spelt in another case is an error.
func readFields(object json.RawMessage, refuseOthers bool, fields ...field) error {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return errNotMCP
	}
	isSeen := make([]bool, len(fields))
	for decoder.More() {
		token, _ := decoder.Token()
		key, _ := token.(string)
		var value any = new(json.RawMessage)
		i := slices.IndexFunc(fields, func(f field) bool { return strings.EqualFold(f.name, key) })
		if i < 0 && (refuseOthers || strings.ContainsFunc(key, isControl)) || i >= 0 && (isSeen[i] || key != fields[i].name) {
			return errNotMCP
		}
		if i >= 0 {
			isSeen[i], value = true, fields[i].value
		}
		if err := decoder.Decode(value); err != nil {
			return err
		}
	}
	return nil
}

func (j *Judge) readMessages(r *http.Request, rules *egress.Requests, v *Verdict) *Refusal {
	if rules == nil && !mayBeMCP(r) {
		return nil
	}
	if err := checkJSON(r); err != nil {
		return unclear(err)
	}
	body, err := j.hold(r, v)
	if err != nil {
		return unclear(err)
	}
	messages, isBatch, err := parseMessages(body)
	if err != nil {
		return unclear(err)
	}
	var refusal *Refusal
	v.Asked = nil
	for _, m := range messages {
		switch {
		case m.method == callTool:
			v.Asked = append(v.Asked, v.line.Calling(m.tool))
		case slices.Contains(housekeeping, m.method) || m.method == listen && !m.subscribes:
			v.Asked = append(v.Asked, v.line.AsMCP())
		default:
			v.Asked = append(v.Asked, v.line)
			refusal = &Refusal{Reason: "the request rules allow tools, and no other part of MCP", IsRoutine: strings.HasSuffix(m.method, "/list")}
		}
		if m.method == listTools && rules != nil {
			v.expectTools(r)
		}
		// A server may route by these, and not look at the body.
		if differs(r, "Mcp-Method", m.method) || m.method == callTool && differs(r, "Mcp-Name", m.tool) {
			return unclear(errors.New("its headers and its body name different calls"))
		}
	}
	if refusal == nil {
		refusal = firstRefused(v.Asked, rules)
	}
	if refusal != nil {
		refusal.answer = func(w http.ResponseWriter, text string) { refuseMessages(w, r, messages, isBatch, text) }
	}
	return refusal
}

func differs(r *http.Request, header, want string) bool {
	return slices.ContainsFunc(r.Header.Values(header), func(value string) bool { return value != want })
}

func checkJSON(r *http.Request) error {
	kind, parameters, err := mime.ParseMediaType(strings.Join(r.Header.Values("Content-Type"), ","))
	if charset, isGiven := parameters["charset"]; err != nil || kind != "application/json" || isGiven && !strings.EqualFold(charset, "utf-8") {
		return errors.New("its body is not application/json in UTF-8")
	}
	return checkEncoding(r)
}

type errorReply struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Error   rpcError        `json:"error"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

// JSON-RPC's codes for a method that is not there, and MCP's use of the next for an unknown tool.
const (
	methodNotFound = -32601
	invalidParams  = -32602
)

// refuseMessages answers every message of a batch with the error, since none was passed on.
func refuseMessages(w http.ResponseWriter, r *http.Request, messages []message, isBatch bool, text string) {
	var replies []errorReply
	for _, m := range messages {
		code := methodNotFound
		if m.method == callTool {
			code = invalidParams
		}
		if m.id != nil && m.method != "" {
			replies = append(replies, errorReply{"2.0", m.id, rpcError{code, text}})
		}
	}
	if replies == nil {
		http.Error(w, text, http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if !acceptsEvents(r) {
		w.WriteHeader(http.StatusForbidden) // a client of the older transport reads only the status
	}
	if isBatch {
		_ = json.NewEncoder(w).Encode(replies)
	} else {
		_ = json.NewEncoder(w).Encode(replies[0])
	}
}
