package judge

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

// A second parser stands for the server, and must find no ref that ours did not.
func FuzzPush(f *testing.F) {
	line := strings.Repeat("0", 40) + " " + strings.Repeat("1", 40) + " refs/heads/main"
	f.Add([]byte("0073" + line + "\x00report-status" + "0065" + line + "0000PACK"))
	f.Add([]byte("0035shallow " + strings.Repeat("1", 40) + "\n0000"))
	f.Fuzz(func(t *testing.T, body []byte) {
		ours, err := parsePush(bytes.NewReader(body))
		theirs := packp.NewReferenceUpdateRequest()
		if err != nil || theirs.Decode(bytes.NewReader(body)) != nil {
			return
		}
		for _, command := range theirs.Commands {
			ref, _, _ := strings.Cut(command.Name.String(), "\x00")
			if !slices.Contains(ours.refs, ref) {
				t.Fatalf("a server would update %q, and we found %q", ref, ours.refs)
			}
		}
	})
}

// encoding/json stands for a lax server: it ignores case, and takes the last of two keys.
func FuzzMessages(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"a","arguments":{"name":"b"}}}`))
	f.Add([]byte(`[{"jsonrpc":"2.0","method":"ping"},{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a","NAME":"b"}}]`))
	f.Fuzz(func(t *testing.T, body []byte) {
		ours, isBatch, err := parseMessages(body)
		if err != nil {
			return
		}
		if !isBatch {
			body = slices.Concat([]byte("["), body, []byte("]"))
		}
		var theirs []struct {
			Method string
			Params struct{ Name string }
		}
		_ = json.Unmarshal(body, &theirs) // a field of another type is passed over
		for i, m := range theirs {
			if m.Method != ours[i].method || m.Method == callTool && m.Params.Name != ours[i].tool {
				t.Fatalf("a server would read %+v, and we read %+v", m, ours[i])
			}
		}
	})
}

func FuzzTrimmedEvents(f *testing.F) {
	f.Add([]byte("id: 1\r\ndata: {\"result\":\r\ndata: {\"tools\":[{\"name\":\"a\"}]}}\r\n\r\n: ping\n\ndata: x"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		reply := &http.Response{Header: http.Header{"Content-Type": {eventStream}}, Body: io.NopCloser(bytes.NewReader(stream))}
		(&Verdict{}).trimTools(reply)
		if got, err := io.ReadAll(reply.Body); err != nil || !bytes.Equal(got, stream) && !bytes.Contains(got, []byte(`"tools"`)) {
			t.Fatalf("with every tool allowed, the stream became %q: %v", got, err)
		}
	})
}

func FuzzJudgingKeepsTheBody(f *testing.F) {
	f.Add("/a/git-receive-pack", "", []byte("0000PACK"))
	f.Add("/mcp", "application/json", []byte(`{"jsonrpc":"2.0","method":"ping"}`))
	f.Add("/form", "multipart/form-data; boundary=b", []byte("--b\r\nContent-Disposition: form-data; name=a\r\n\r\n1\r\n--b--"))
	rules := rulesOf(f, "push a *", "tool a", "POST /form")
	f.Fuzz(func(t *testing.T, path, kind string, body []byte) {
		r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body))
		r.URL.Path = path
		r.Header.Set("Content-Type", kind)
		verdict := New().Judge(r, rules)
		defer verdict.Close()
		if verdict.Refusal != nil {
			verdict.Refusal.Answer(httptest.NewRecorder(), verdict.Refusal.Reason)
		} else if sent, _ := io.ReadAll(r.Body); !bytes.Equal(sent, body) {
			t.Fatalf("the body became %q", sent)
		}
	})
}
