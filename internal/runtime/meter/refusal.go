package meter

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

// Refusal is why a request to a host with a budget is not sent.
type Refusal struct {
	// Spent says that the budget is used up. Otherwise the request could spend what cannot be counted.
	Spent   bool
	Message string
}

func (r *Refusal) Error() string { return r.Message }

var (
	errUncountable = &Refusal{Message: "under a budget, only model calls and requests that cost nothing may go to this host"}
	errBackground  = &Refusal{Message: "under a budget, a model call cannot run in the background"}
	errUnreadable  = &Refusal{Message: "under a budget, a model call must be JSON, plain or in gzip"}
)

// RefusalStatus is one on which clients give up: they retry 429, and take 401 and 403 for a bad key.
const RefusalStatus = http.StatusBadRequest

type providerError struct {
	Type   string      `json:"type,omitempty"`
	Status int         `json:"status,omitempty"`
	Error  errorDetail `json:"error"`
}

type errorDetail struct {
	Type string `json:"type,omitempty"`
	// Code is a number for Google, and a word for OpenAI.
	Code    any    `json:"code,omitempty"`
	Status  string `json:"status,omitempty"`
	Message string `json:"message"`
}

// errorFor words the refusal as the provider would whose API the request is for.
func (r *Refusal) errorFor(request *http.Request) (status int, encoded []byte) {
	status = RefusalStatus
	body := providerError{Error: errorDetail{Type: "invalid_request_error", Message: "axsync's egress gateway refused this call: " + r.Message}}
	switch {
	case modelInPath(request) != "" || request.Header.Get("X-Goog-Api-Key") != "":
		body.Error.Type, body.Error.Code, body.Error.Status = "", RefusalStatus, "FAILED_PRECONDITION"
	case strings.Contains(request.URL.Path, "/messages"):
		body.Type = "error"
		if r.Spent { // after a 400, Claude Code tries the call again in other forms
			status, body.Error.Type = http.StatusPaymentRequired, "billing_error"
		}
	case r.Spent:
		body.Error.Code = "budget_spent"
	}
	if isSocket(request) {
		body.Type, body.Status = "error", status
	}
	encoded, _ = json.Marshal(body) // it has only strings and numbers
	return status, encoded
}

func (r *Refusal) responseTo(request *http.Request) *http.Response {
	status, body := r.errorFor(request)
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}, "X-Should-Retry": {"false"}},
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)), Request: request,
	}
}
