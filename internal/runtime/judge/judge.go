// Package judge finds out what an HTTP request asks of a host, and whether request rules allow it.
// Where a server could read a request in another way than we do, the request is refused.
package judge

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/axsync/axsync/egress"
)

// Judge serves one sandbox, and bounds the memory that its requests take.
type Judge struct{ room *semaphore.Weighted }

// New returns a Judge.
func New() *Judge { return &Judge{semaphore.NewWeighted(2 * maxBodyBytes)} }

// Verdict is the outcome for one request. Close it when the request is over.
type Verdict struct {
	// Asked is all that the request does. It may be empty for a host with no rules.
	Asked []egress.Request
	// Refusal is nil if the request may go on.
	Refusal *Refusal

	// rules are those that judged it.
	rules *egress.Requests
	// listsTools is set when the reply may hold an MCP server's tools.
	listsTools  bool
	opensSocket bool
	line        egress.Request
	body        *heldBody
}

// Refusal says why a request may not go on.
type Refusal struct {
	// Reason is safe to show and to keep.
	Reason string
	// Lacks is the rule that would allow the request, with a wildcard for what is masked. It is nil where none would.
	Lacks *egress.Permit
	// IsRoutine is set for a part of a protocol that clients try, and do without.
	IsRoutine bool
	answer    func(w http.ResponseWriter, message string)
}

// Answer gives the message to the client in its own protocol.
func (r *Refusal) Answer(w http.ResponseWriter, message string) {
	if r.answer == nil {
		http.Error(w, message, http.StatusForbidden)
		return
	}
	r.answer(w, message)
}

// Judge may replace the request's body by an equal one. With no rules it refuses nothing,
// and only notes what Git and MCP ask.
func (j *Judge) Judge(r *http.Request, rules *egress.Requests) Verdict {
	if rules == nil && !mayBeGit(r) && !mayBeMCP(r) && methodOf(r) != egress.WebSocket {
		return Verdict{}
	}
	v := Verdict{rules: rules, opensSocket: methodOf(r) == egress.WebSocket}
	if refusal := j.read(r, rules, &v); rules != nil {
		v.Refusal = refusal
	}
	return v
}

func (j *Judge) read(r *http.Request, rules *egress.Requests, v *Verdict) *Refusal {
	var err error
	if v.line, err = egress.NewRequest(methodOf(r), pathOf(r), r.URL.RawQuery); err != nil {
		return unclear(err)
	}
	v.Asked = []egress.Request{v.line}
	if err := checkHead(r); err != nil && rules != nil {
		return unclear(err)
	}
	isPost, hasTools := r.Method == http.MethodPost, rules.HasToolsAt(v.line)
	switch {
	case isPost && v.line.Kind == egress.Push && rules.Allows(v.line):
		return v.readPush(r, rules)
	case isPost && v.line.Kind == egress.Plain && (rules == nil || hasTools && !rules.Allows(v.line)):
		return j.readMessages(r, rules, v)
	case !rules.Allows(v.line) && hasTools && isOptionalInMCP(r):
		return &Refusal{Reason: notAllowed(v.line).Reason, IsRoutine: true, answer: answerNotOffered}
	case !rules.Allows(v.line):
		return notAllowed(v.line)
	case isPost && v.line.Kind == egress.Plain:
		return j.checkBody(r, v)
	}
	if hasTools {
		v.expectTools(r)
	}
	return nil
}

// IsWebSocket reports whether a request asks to open one.
func IsWebSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

func methodOf(r *http.Request) string {
	if IsWebSocket(r) {
		return egress.WebSocket
	}
	return r.Method
}

// pathOf is the path as net/http sends it on.
func pathOf(r *http.Request) string {
	if path := r.URL.EscapedPath(); path != "" {
		return path
	}
	return "/"
}

func unclear(err error) *Refusal {
	return &Refusal{Reason: "the host has request rules, and " + err.Error()}
}

const maxShownBytes = 200

func notAllowed(request egress.Request) *Refusal {
	request = request.Masked()
	text := request.String()
	if len(text) > maxShownBytes {
		text = text[:maxShownBytes] + "..."
	}
	return &Refusal{Reason: "no request rule allows " + text, Lacks: new(request.Permit())}
}

func firstRefused(asked []egress.Request, rules *egress.Requests) *Refusal {
	if i := slices.IndexFunc(asked, func(request egress.Request) bool { return !rules.Allows(request) }); i >= 0 {
		return notAllowed(asked[i])
	}
	return nil
}

var errNoSocket = errors.New("the server answered a WebSocket's start as a plain request")

// Review edits the server's reply, or fails if the task may not have it.
func (v *Verdict) Review(reply *http.Response) error {
	switch {
	case v.rules == nil || reply.StatusCode/100 != 2:
	case v.opensSocket:
		return errNoSocket
	case v.listsTools:
		v.trimTools(reply)
	}
	return nil
}

// HoldsUnder reports whether a request that is under way may go on under other rules.
func (v *Verdict) HoldsUnder(rules *egress.Requests) bool {
	return rules == nil || v.rules != nil && firstRefused(v.Asked, rules) == nil
}

// Actions words what Git, MCP and a WebSocket ask, masked for the request log.
func (v *Verdict) Actions() (actions []string) {
	for _, request := range v.Asked {
		if request.Kind != egress.Plain || v.opensSocket {
			actions = append(actions, request.Masked().String())
		}
	}
	return slices.Compact(actions)
}

// Close gives back the memory of a body that was read.
func (v *Verdict) Close() {
	if v.body != nil {
		v.body.release()
	}
}

var errEncoded = errors.New("its body is compressed, so it cannot be judged")

func checkEncoding(r *http.Request) error {
	if len(r.Header.Values("Content-Encoding")) > 0 {
		return errEncoded
	}
	return nil
}
