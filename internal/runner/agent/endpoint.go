package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/axsync/axsync/internal/display"
)

const (
	maxTries      = 6
	maxRetryAfter = 60
	maxReplyBytes = 16 << 20
	maxErrorBytes = 800
	tryTimeout    = 10 * time.Minute
)

type object = map[string]json.RawMessage

// endpoint is where a provider takes a conversation. It passes a Model's parameters on as they were written, and retries.
type endpoint struct {
	client     *http.Client
	base, path string
	header     http.Header
	parameters object
	// within names the field of a request that holds parameters, if they are not at its top.
	within string
}

func (e endpoint) post(ctx context.Context, request, reply any) error {
	address, err := url.JoinPath(e.base, e.path)
	if err != nil {
		return err
	}
	body, err := e.withParameters(request)
	if err != nil {
		return err
	}
	waits := backoff.NewExponentialBackOff()
	waits.InitialInterval, waits.Multiplier = time.Second, 2
	answer, err := backoff.Retry(ctx, func() ([]byte, error) { return e.try(ctx, address, body) },
		backoff.WithBackOff(waits), backoff.WithMaxTries(maxTries))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(answer, reply); err != nil {
		return fmt.Errorf("reading the reply: %w", err)
	}
	return nil
}

func (e endpoint) try(ctx context.Context, address string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, backoff.Permanent(err)
	}
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}}
	maps.Copy(request.Header, e.header)
	response, err := e.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxReplyBytes))
	switch status := response.StatusCode; {
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return nil, refusalOf(response, answer)
	case status >= http.StatusMultipleChoices:
		return nil, backoff.Permanent(refusalOf(response, answer))
	case err != nil:
		return nil, backoff.Permanent(fmt.Errorf("reading the reply: %w", err))
	}
	return answer, nil
}

// refusal is a reply with an error's status. It wraps the wait that the provider asked for, if any.
type refusal struct {
	text string
	wait error
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.wait }

func refusalOf(response *http.Response, body []byte) refusal {
	var parsed struct{ Error struct{ Message string } }
	_ = json.Unmarshal(body, &parsed) // any other body is quoted
	r := refusal{text: response.Status}
	if reason := cmp.Or(parsed.Error.Message, strings.TrimSpace(string(body))); reason != "" {
		r.text += ": " + display.Shorten(reason, maxErrorBytes)
	}
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil && seconds >= 0 {
		r.wait = backoff.RetryAfter(min(seconds, maxRetryAfter))
	}
	return r
}

func (e endpoint) withParameters(request any) ([]byte, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	var fields object
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, err
	}
	parameters := maps.Clone(e.parameters)
	for _, own := range []string{"model", "messages", "system", "tools", "stream"} {
		delete(parameters, own)
	}
	if e.within == "" {
		maps.Copy(fields, parameters)
	} else if len(parameters) > 0 {
		if fields[e.within], err = json.Marshal(parameters); err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields)
}
