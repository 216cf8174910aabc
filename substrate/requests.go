package substrate

import (
	"cmp"
	"context"
	"time"

	"github.com/axsync/axsync/substrate/extras"
)

// Allowed is the Verdict of a request that was not refused.
const Allowed = "Allowed"

// Request is an entry of the request log. The task chose its texts, which are printable ASCII.
type Request struct {
	// Time is when it began. It enters the log when it ends.
	Time     time.Time `json:"time"`
	Atespace string    `json:"atespace"`
	Task     string    `json:"task"`
	Run      int       `json:"run"`
	Host     string    `json:"host"`
	// Port is 0 when the task got no further than DNS.
	Port int  `json:"port,omitempty"`
	TLS  bool `json:"tls,omitempty"`
	// Method is empty for a connection that the gateway does not read.
	Method  string   `json:"method,omitempty"`
	Path    string   `json:"path,omitempty"`
	Actions []string `json:"actions,omitempty"`
	// Verdict is Allowed, or the reason for a refusal.
	Verdict string `json:"verdict"`
	// Cut says that it was allowed, and a revocation ended it.
	Cut           bool    `json:"cut,omitempty"`
	Status        int     `json:"status,omitempty"`
	SentBytes     int64   `json:"sentBytes"`
	ReceivedBytes int64   `json:"receivedBytes"`
	Seconds       float64 `json:"seconds"`
	Model         string  `json:"model,omitempty"`
	Tokens        Tokens  `json:"tokens,omitzero"`
}

// Kind says how far the gateway saw into it: "HTTP", "TLS", "TCP" or "DNS".
func (r Request) Kind() string {
	switch {
	case r.Method != "":
		return "HTTP"
	case r.Port == 0:
		return "DNS"
	case r.TLS:
		return "TLS"
	}
	return "TCP"
}

// Cursor is a place in the request log.
type Cursor int64

// RequestQuery chooses entries of the request log.
type RequestQuery struct {
	Scope
	// Host is a name or *.DOMAIN.
	Host        string
	Run         int
	OnlyRefused bool
	// Last is how many of the latest entries to give, unless After is set.
	Last int
	// After asks for the next entries, and waits a few seconds for some.
	After Cursor
}

// Requests gives the oldest first, and the place from which to go on.
func (c *Client) Requests(ctx context.Context, query RequestQuery) ([]Request, Cursor, error) {
	reply, err := c.extras().ListRequests(ctx, &extras.ListRequestsRequest{
		Scope: query.encode(), Host: query.Host, Run: int32(query.Run), OnlyRefused: query.OnlyRefused, Last: int32(query.Last), Cursor: int64(query.After),
	})
	if err != nil {
		return nil, query.After, ledgerError(err)
	}
	requests := make([]Request, len(reply.Requests))
	for i, r := range reply.Requests {
		task := ledgerKey(r.Task)
		requests[i] = Request{
			Time: ledgerTime(r.Time), Atespace: task.Atespace, Task: task.Name, Run: int(r.Run), Host: r.Host, Port: int(r.Port), TLS: r.Tls,
			Method: r.Method, Path: r.Path, Actions: r.Actions, Verdict: cmp.Or(r.Refused, Allowed), Cut: r.Cut, Status: int(r.Status),
			SentBytes: r.SentBytes, ReceivedBytes: r.ReceivedBytes, Seconds: time.Duration(r.Duration).Seconds(), Model: r.Model, Tokens: tokensOf(r.Tokens),
		}
	}
	return requests, Cursor(reply.Cursor), nil
}
