package substrate

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
)

// maxStatusBytes bounds what an agent can make us read.
const maxStatusBytes = 64 << 10

// StatusRequest asks a task's runner how its run stands.
type StatusRequest struct {
	// Worker is the task's, by which the runner knows that an eviction is over.
	Worker string
	// Follow asks for each later status too, and Beat for one at that interval even with no change.
	Follow bool
	Beat   time.Duration
}

func (s StatusRequest) path() string {
	query := url.Values{"worker": {s.Worker}}
	if s.Follow {
		query.Set("follow", "true")
		query.Set("beat", s.Beat.String())
	}
	return launch.StatusPath + "?" + query.Encode()
}

// StatusFeed is an answer that a runner keeps open. Unlike a new request, it wakes no task.
type StatusFeed struct {
	lines *bufio.Scanner
	close func()
}

// Next waits for a status. It fails once the runner has stopped or the router has cut the answer.
func (f *StatusFeed) Next() (launch.Status, error) {
	if !f.lines.Scan() {
		return launch.Status{}, fmt.Errorf("reading the runner's status: %w", cmp.Or(f.lines.Err(), io.EOF))
	}
	return parseStatus(f.lines.Bytes())
}

// Close also ends a call of Next.
func (f *StatusFeed) Close() { f.close() }

// Status asks once.
func (r *Router) Status(ctx context.Context, key manifest.Key) (launch.Status, error) {
	status, _, err := r.AskStatus(ctx, key, StatusRequest{})
	return status, err
}

// AskStatus returns the present status, and a feed if one was asked for and the runner gives
// it. The feed outlives ctx, and must be closed.
func (r *Router) AskStatus(ctx context.Context, key manifest.Key, request StatusRequest) (launch.Status, *StatusFeed, error) {
	first, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	keep := context.AfterFunc(first, func() { end(first.Err()) })
	response, err := r.ask(life, http.MethodGet, key, request.path())
	if answeredWith(err, http.StatusNotFound) {
		status, err := r.readiness(first, key)
		return status, nil, err
	}
	if err != nil {
		return launch.Status{}, nil, err
	}
	if !request.Follow || response.Header.Get(launch.FollowHeader) == "" {
		defer response.Body.Close()
		text, err := io.ReadAll(io.LimitReader(response.Body, maxStatusBytes))
		if err != nil {
			return launch.Status{}, nil, fmt.Errorf("reading the runner's status: %w", err)
		}
		status, err := parseStatus(text)
		return status, nil, err
	}
	// Ending the request closes its body.
	feed := &StatusFeed{lines: bufio.NewScanner(response.Body), close: func() { end(nil) }}
	feed.lines.Buffer(nil, maxStatusBytes)
	status, err := feed.Next()
	if err != nil {
		return status, nil, err
	}
	keep()
	return status, feed, nil
}

func parseStatus(text []byte) (launch.Status, error) {
	var status launch.Status
	if err := json.Unmarshal(text, &status); err != nil {
		return launch.Status{}, fmt.Errorf("reading the runner's status: %w", err)
	}
	if status.ExitCode < 0 || status.ExitCode > 255 {
		return launch.Status{}, fmt.Errorf("the runner reported the impossible exit code %d", status.ExitCode)
	}
	if !status.KnowsRuns && !status.Simulated && status.Stage != launch.Paused {
		status.Conditions = append(status.Conditions, oldRunner)
	}
	return maskStatus(status), nil
}

// readiness is all that an image's own runner tells.
func (r *Router) readiness(ctx context.Context, key manifest.Key) (launch.Status, error) {
	status := launch.Status{Stage: launch.Preparing, Conditions: []launch.Condition{{
		Type: "ExitReported", Status: "False", Reason: "OwnRunner", Message: "the image's runner reports no exit code, log or idleness",
	}}}
	body, err := r.Get(ctx, key, launch.ReadyPath)
	if answeredWith(err, http.StatusServiceUnavailable) {
		return status, nil
	}
	if err != nil {
		return launch.Status{}, err
	}
	status.Stage = launch.Running
	return status, body.Close()
}
