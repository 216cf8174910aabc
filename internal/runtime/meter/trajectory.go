package meter

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/extras"
)

const (
	maxTranscriptBytes = 16 << 20
	maxHeldBytes       = 256 << 20
	// A shorter key is a placeholder, and hiding it would garble the text.
	minKeyBytes = 8
)

// heldBytes is what the transcripts of all open calls have in memory.
var heldBytes atomic.Int64

// transcript is the start of a body. A nil one keeps nothing.
type transcript struct {
	text []byte
	cut  bool
	// unshared is for one that nobody releases, which therefore does not count in heldBytes.
	unshared bool
}

func (t *transcript) add(p []byte) {
	if t == nil || t.cut {
		return
	}
	t.cut = len(t.text)+len(p) > maxTranscriptBytes || heldBytes.Load() > maxHeldBytes
	if t.cut {
		return
	}
	t.text = append(t.text, p...)
	if !t.unshared {
		heldBytes.Add(int64(len(p)))
	}
}

func (t *transcript) addAll(other *transcript) {
	if t != nil && other != nil {
		t.add(other.text)
		t.cut = t.cut || other.cut
	}
}

func (t *transcript) release() {
	if t != nil {
		heldBytes.Add(-int64(len(t.text)))
		t.text, t.cut = nil, true
	}
}

// keptCall is a line of a trajectory.
type keptCall struct {
	FormatVersion int       `json:"formatVersion"`
	Time          time.Time `json:"time"`
	Seconds       float64   `json:"seconds"`
	Host          string    `json:"host"`
	Path          string    `json:"path"`
	Model         string    `json:"model,omitempty"`
	Status        int       `json:"status,omitempty"`
	Tokens        int64     `json:"tokens"`
	// Request and Response are strings where the body is no JSON. A stream has Events instead of Response.
	Request   json.RawMessage   `json:"request"`
	Response  json.RawMessage   `json:"response,omitempty"`
	Events    []json.RawMessage `json:"events,omitempty"`
	Truncated bool              `json:"truncated,omitempty"`
}

func (t *Trip) keepCall(c *call, model string, tokens *extras.Tokens) {
	kept := keptCall{
		FormatVersion: 1, Time: c.start.UTC(), Seconds: time.Since(c.start).Seconds(), Host: t.request.URL.Hostname(), Path: egress.MaskPath(t.request.URL.EscapedPath()),
		Model: model, Status: c.status, Tokens: tokens.Total(), Truncated: c.requestText.cut || c.replyText.cut,
		Request: asJSON(t.withoutKeys(c.requestText.text)),
	}
	reply := t.withoutKeys(c.replyText.text)
	if c.streamed {
		kept.Events = eventsIn(reply)
	} else if len(reply) > 0 {
		kept.Response = asJSON(reply)
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(kept) == nil {
		t.Run.Keep(bytes.ToValidUTF8(line.Bytes(), []byte("\uFFFD")))
	}
}

func asJSON(text []byte) json.RawMessage {
	if json.Valid(text) {
		return text
	}
	quoted, _ := json.Marshal(string(text)) // a string always encodes
	return quoted
}

// eventsIn reads objects, in an array or not, up to the first that is cut.
func eventsIn(text []byte) (events []json.RawMessage) {
	text = bytes.TrimSpace(text)
	decoder := json.NewDecoder(bytes.NewReader(text))
	if bytes.HasPrefix(text, []byte("[")) {
		_, _ = decoder.Token()
	}
	for {
		var event json.RawMessage
		if decoder.Decode(&event) != nil {
			return events
		}
		events = append(events, event)
	}
}

var (
	keyHeaders = []string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key"}
	// keyField is how a request hands the provider the key of an MCP server.
	keyField = regexp.MustCompile(`("(?:authorization_token|[aA]uthorization)"\s*:\s*")(?:[^"\\]|\\.)*`)
)

// withoutKeys is for bodies that quote the call's key, as an error or a tool's output may.
func (t *Trip) withoutKeys(text []byte) []byte {
	keys := t.request.URL.Query()["key"]
	for _, name := range keyHeaders {
		keys = append(keys, t.request.Header.Values(name)...)
	}
	for _, values := range t.Credentials {
		keys = append(keys, values...)
	}
	for _, key := range keys {
		key = key[strings.LastIndexByte(key, ' ')+1:] // after a scheme such as Bearer
		if len(key) >= minKeyBytes {
			text = bytes.ReplaceAll(text, []byte(key), []byte("***"))
		}
	}
	if !bytes.Contains(text, []byte("uthorization")) {
		return text
	}
	return keyField.ReplaceAll(text, []byte("$1***"))
}
