package judge

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
)

func (v *Verdict) expectTools(r *http.Request) {
	v.listsTools = true
	r.Header.Del("Accept-Encoding")
}

// trimTools takes from a list of tools those that the rules do not allow. Calls are judged whatever the list says.
func (v *Verdict) trimTools(reply *http.Response) {
	isAllowed := func(tool string) bool { return v.rules.Allows(v.line.Calling(tool)) }
	trimmed := &trimmedBody{Closer: reply.Body, pieces: bufio.NewScanner(reply.Body)}
	trimmed.pieces.Buffer(nil, maxBodyBytes)
	switch kind := reply.Header.Get("Content-Type"); {
	case strings.HasPrefix(kind, eventStream):
		trimmed.pieces.Split(scanEvents)
		trimmed.edit = func(event []byte) []byte { return trimEvent(event, isAllowed) }
	case strings.HasPrefix(kind, "application/json"):
		trimmed.pieces.Split(scanWhole)
		trimmed.edit = func(body []byte) []byte { return trimMessages(body, isAllowed) }
	default:
		return
	}
	reply.Body, reply.ContentLength = trimmed, -1
	reply.Header.Del("Content-Length")
}

// trimmedBody passes each piece of a body on as soon as it is whole.
type trimmedBody struct {
	io.Closer
	pieces *bufio.Scanner
	edit   func([]byte) []byte
	unread []byte
}

func (b *trimmedBody) Read(p []byte) (int, error) {
	for len(b.unread) == 0 {
		if !b.pieces.Scan() {
			if err := b.pieces.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		b.unread = b.edit(b.pieces.Bytes())
	}
	n := copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, nil
}

func scanWhole(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if !atEOF || len(data) == 0 {
		return 0, nil, nil
	}
	return len(data), data, nil
}

// scanEvents gives each server-sent event with the empty line that ends it.
func scanEvents(data []byte, atEOF bool) (advance int, token []byte, err error) {
	for line := range bytes.Lines(data) {
		advance += len(line)
		if string(line) == "\n" || string(line) == "\r\n" {
			return advance, data[:advance], nil
		}
	}
	return scanWhole(data, atEOF)
}

func trimEvent(event []byte, isAllowed func(string) bool) []byte {
	var data, others []byte
	for line := range bytes.Lines(event) {
		if text, isData := bytes.CutPrefix(line, []byte("data:")); isData {
			data = append(data, text...)
		} else if len(bytes.TrimSpace(line)) > 0 {
			others = append(others, line...)
		}
	}
	trimmed := trimMessages(data, isAllowed)
	if bytes.Equal(trimmed, data) {
		return event
	}
	return slices.Concat(others, []byte("data: "), trimmed, []byte("\n\n"))
}

// object keeps the fields that it does not look at.
type object map[string]json.RawMessage

// trimMessages returns text itself unless it lists a tool that is not allowed.
func trimMessages(text []byte, isAllowed func(string) bool) []byte {
	var batch []object
	var single object
	isSingle := json.Unmarshal(text, &single) == nil
	if isSingle {
		batch = []object{single}
	} else if json.Unmarshal(text, &batch) != nil {
		return text
	}
	isTrimmed := false
	for _, message := range batch {
		isTrimmed = trimResult(message, isAllowed) || isTrimmed
	}
	switch {
	case !isTrimmed:
		return text
	case isSingle:
		return encode(single)
	}
	return encode(batch)
}

func trimResult(message object, isAllowed func(string) bool) (isTrimmed bool) {
	var result object
	var tools []json.RawMessage
	if json.Unmarshal(message["result"], &result) != nil || json.Unmarshal(result["tools"], &tools) != nil {
		return false
	}
	count := len(tools)
	tools = slices.DeleteFunc(tools, func(text json.RawMessage) bool {
		var tool struct{ Name string }
		return json.Unmarshal(text, &tool) != nil || !isAllowed(tool.Name)
	})
	result["tools"] = encode(tools)
	message["result"] = encode(result)
	return len(tools) < count
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // it was read from JSON
	return text
}
