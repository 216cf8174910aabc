package judge

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
)

func rulesOf(t testing.TB, texts ...string) *egress.Requests {
	permits := make([]egress.Permit, len(texts))
	for i, text := range texts {
		testbed.Check(t, permits[i].UnmarshalText([]byte(text)))
	}
	return egress.NewRequests(permits)
}

// requestOf reads a request's line and headers, which "|" parts.
func requestOf(t *testing.T, head, body string) *http.Request {
	line, headers, _ := strings.Cut(head+"|", "|")
	text := fmt.Sprintf("%s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n%s\r\n%s", line, len(body), strings.ReplaceAll(headers, "|", "\r\n"), body)
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
	testbed.Check(t, err)
	return r
}

func pushOf(lines ...string) (body string) {
	for _, line := range lines {
		line = strings.Repeat("1", 40) + " " + strings.Repeat("0", 40) + " " + line
		body += fmt.Sprintf("%04x%s", len(line)+4, line)
	}
	return body + "0000"
}

func call(params string) string {
	return `{"jsonrpc":"2.0","id":7,"method":"tools/call","params":` + params + `}`
}

const (
	mcp      = "POST /mcp|Content-Type: application/json|Accept: application/json, text/event-stream"
	form     = "POST /items|Content-Type: application/x-www-form-urlencoded"
	jsonPost = "POST /items|Content-Type: application/json"
	receive  = "POST /app.git/git-receive-pack"
)

func TestVerdicts(t *testing.T) {
	rules := rulesOf(t, "GET /docs/**", "POST /items", "push app agent/*", "tool search")
	const passes, override, notRPC = "", "another method or path", "not JSON-RPC"
	for name, c := range map[string]struct{ head, body, want string }{
		"a path":                      {"GET /docs/a?b=c", "", passes},
		"another":                     {"GET /secret?key=value", "", "allows GET /secret\n"},
		"a dot segment":               {"GET /docs/%2e./secret", "", `".." segment`},
		"an upgrade":                  {"GET /docs/a|Upgrade: WebSocket", "", "allows WEBSOCKET /docs/a"},
		"a GET with a body":           {"GET /docs/a", "DELETE / HTTP/1.1", "a further request"},
		"a method in a header":        {"POST /items|X_HTTP_Method_Override: DELETE", "", override},
		"a path in a header":          {"GET /docs|X-Original-URL: /secret", "", override},
		"a method in the query":       {"POST /items?a=1;%5FMethod=DELETE", "", override},
		"a form":                      {form, "payment_method=card&a=_method", passes},
		"a method in a form":          {form, "a=1&_method=DELETE", override},
		"a method in a bare body":     {"POST /items", "_method=DELETE", override},
		"a method in a part":          {"POST /items|Content-Type: Multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; NAME=\"_method\"\r\n\r\nPUT", override},
		"a method after much space":   {"POST /items|Content-Type: multipart/form-data; boundary=b", "--b\r\nContent-Disposition: form-data; name=\"" + strings.Repeat(" ", 1000) + "_method\"\r\n\r\nPUT", override},
		"a method before a NUL":       {form, "_method%00x=DELETE", override},
		"a type that is dropped":      {"POST /items|Content-Type: text/plain|Connection: Content-Type", "_method=PUT", "other headers"},
		"a method in JSON":            {jsonPost, `{"a":1,"_method":"DELETE"}`, override},
		"an escaped method in JSON":   {"POST /items|Content-Type: application/vnd.api+json", `{"\u005fm\u0065thod":"DELETE"}`, override},
		"JSON that only has the word": {jsonPost, `{"a":{"_method":"PUT"},"payment_method":"&_method=PUT"}`, passes},
		"compressed JSON":             {jsonPost + "|Content-Encoding: gzip", "x", "compressed"},
		"a compressed form":           {form + "|Content-Encoding: gzip", "x", "compressed"},
		"a push":                      {receive, pushOf("refs/heads/agent/a\x00report-status", "refs/heads/agent/b") + "PACK", passes},
		"Git's probe":                 {receive, "0000", passes},
		"a second ref":                {receive, pushOf("refs/heads/agent/a\x00report-status", "refs/heads/main"), "ng refs/heads/agent/a no request rule allows push app main"},
		"options on a later line":     {receive, pushOf("refs/heads/agent/a", "refs/heads/agent/b\x00push-options"), "push options"},
		"a ref that climbs":           {receive, pushOf("refs/heads/agent/.."), "cannot be read"},
		"a signed push":               {receive, "000epush-cert\x000000", "cannot be read"},
		"a push with no end":          {receive, strings.TrimSuffix(pushOf("refs/heads/agent/a"), "0000"), "cannot be read"},
		"too many refs":               {receive, pushOf(strings.Fields(strings.Repeat("refs/heads/agent/a ", 2000))...), "cannot be read"},
		"a compressed push":           {receive + "|Content-Encoding: gzip", "0000", "compressed"},
		"a tool":                      {mcp + "|Mcp-Name: search", call(`{"name":"s\u0065arch","arguments":{"name":"x"}}`), passes},
		"another tool":                {mcp, call(`{"name":"drop"}`), `{"jsonrpc":"2.0","id":7,"error":{"code":-32602,"message":"no request rule allows tool drop /mcp"}}`},
		"another in a batch":          {mcp, "[" + call(`{"name":"search"}`) + "," + call(`{"name":"drop"}`) + "]", `[{"jsonrpc"`},
		"a repeated key":              {mcp, call(`{"name":"search","name":"drop"}`), notRPC},
		"a key in another case":       {mcp, call(`{"name":"search","Name":"drop"}`), notRPC},
		"a key that folds":            {mcp, call(`{"name":"search"},"paramſ":{"name":"drop"}`), notRPC},
		"a second message":            {mcp, call(`{"name":"search"}`) + call(`{"name":"drop"}`), notRPC},
		"another API's fields":        {mcp, `{"jsonrpc":"2.0","query":"mutation {}"}`, notRPC},
		"another tool in a header":    {mcp + "|Mcp-Name: drop", call(`{"name":"search"}`), "different calls"},
		"another charset":             {"POST /mcp|Content-Type: application/json; charset=utf-7", call(`{"name":"search"}`), "UTF-8"},
		"a resource":                  {mcp, `{"jsonrpc":"2.0","id":1,"method":"resources/read"}`, "no other part of MCP"},
		"MCP at another path":         {strings.Replace(mcp, "/mcp", "/archive", 1), call(`{"name":"search"}`), "allows POST /archive"},
		"the end of a session":        {"DELETE /repos/mcp|Mcp-Session-Id: 1", "", "405"},
		"a message beyond the limit":  {mcp, call(`{"name":"search"}`) + strings.Repeat(" ", maxBodyBytes), "32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			r := requestOf(t, c.head, c.body)
			verdict := New().Judge(r, rules)
			defer verdict.Close()
			if verdict.Refusal == nil {
				if sent, _ := io.ReadAll(r.Body); c.want != passes || string(sent) != c.body {
					t.Fatalf("it passes, with the body %q", sent)
				}
				return
			}
			answer := httptest.NewRecorder()
			verdict.Refusal.Answer(answer, verdict.Refusal.Reason)
			if got := fmt.Sprint(answer.Code, " ", answer.Body); c.want == passes || !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestAHostWithNoRulesTakesAnythingAndItsActionsAreNoted(t *testing.T) {
	for _, c := range []struct{ head, body, want string }{
		{"GET /a/../b|X-Original-URL: /", "", ""},
		{receive, pushOf("refs/heads/main\x00push-options", "refs/tags/v1"), "push app main,push app refs/tags/v1"},
		{receive, "junk", "push app"},
		{mcp, call(`{"name":"drop"}`), "tool drop /mcp"},
		{mcp, `{"model":"x"}`, ""},
		{"GET /live|Upgrade: websocket", "", "WEBSOCKET /live"},
	} {
		r := requestOf(t, c.head, c.body)
		verdict := New().Judge(r, nil)
		sent, _ := io.ReadAll(r.Body)
		if got := strings.Join(verdict.Actions(), ","); verdict.Refusal != nil || got != c.want || string(sent) != c.body {
			t.Errorf("%s: refusal %v, actions %q, body %q", c.head, verdict.Refusal, got, sent)
		}
		if verdict.HoldsUnder(rulesOf(t, "* /**")) {
			t.Errorf("%s would go on under rules that never judged it", c.head)
		}
	}
}

func TestToolsAreTrimmedFromAList(t *testing.T) {
	const listed, trimmed = `{"id":1,"result":{"next":"c","tools":[{"name":"drop"},{"name":"search","x":1}]}}`, `{"id":1,"result":{"next":"c","tools":[{"name":"search","x":1}]}}`
	for _, c := range []struct{ kind, sent, want string }{
		{"application/json", listed, trimmed},
		{"application/json", "[" + listed + "]", "[" + trimmed + "]"},
		{eventStream, ": hello\n\nid: 4\r\ndata: " + listed + "\r\n\r\n", ": hello\n\nid: 4\r\ndata: " + trimmed + "\n\n"},
	} {
		verdict := New().Judge(requestOf(t, mcp, `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`), rulesOf(t, "tool search"))
		reply := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {c.kind}}, Body: io.NopCloser(strings.NewReader(c.sent))}
		testbed.Check(t, verdict.Review(reply))
		if got, _ := io.ReadAll(reply.Body); string(got) != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestARuleForAWebSocketReadsNoPage(t *testing.T) {
	verdict := New().Judge(requestOf(t, "GET /a|Upgrade: websocket", ""), rulesOf(t, "WEBSOCKET /**"))
	if verdict.Refusal != nil || verdict.Review(&http.Response{StatusCode: http.StatusSwitchingProtocols}) != nil {
		t.Error("the WebSocket is refused")
	}
	if verdict.Review(&http.Response{StatusCode: http.StatusOK}) == nil {
		t.Error("a plain reply passes")
	}
}
