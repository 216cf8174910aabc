// Package notify posts drift and failures to a JSON webhook, in a form that Slack accepts.
package notify

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/sync"
)

const (
	formatVersion  = 1
	requestTimeout = 10 * time.Second
	maxTries       = 5
	maxTasks       = 20
)

// Kind is what happened.
type Kind string

// The kinds of event.
const (
	Drift     Kind = "drift"
	Healed    Kind = "healed"
	DriftGone Kind = "driftGone"
	Failed    Kind = "failed"
	Recovered Kind = "recovered"
	// Outage says that a loop cannot do something, and OutageOver that it can again.
	Outage     Kind = "outage"
	OutageOver Kind = "outageOver"
)

// Event is the body of one request.
type Event struct {
	FormatVersion int `json:"formatVersion"`
	// Text is what a chat shows. Send fills it in.
	Text    string `json:"text"`
	Kind    Kind   `json:"event"`
	Fleet   string `json:"fleet"`
	Env     string `json:"env,omitempty"`
	Commit  string `json:"commit,omitempty"`
	Message string `json:"message"`
	// Tasks has a line for each of the first tasks that drifted or failed.
	Tasks []string `json:"tasks,omitempty"`
	// Duty and Since are those of an outage.
	Duty  sync.Duty `json:"duty,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// NewEvent describes a fleet at a commit.
func NewEvent(kind Kind, identity plan.Identity, commit, message string) Event {
	return Event{FormatVersion: formatVersion, Kind: kind, Fleet: identity.Fleet, Env: identity.Env, Commit: commit, Message: message}
}

// DriftEvent is of the kind Drift or Healed.
func DriftEvent(kind Kind, identity plan.Identity, commit string, changes []*plan.Change) Event {
	event := NewEvent(kind, identity, commit, display.Count(len(changes), "task")+" changed outside Git")
	for _, change := range changes[:min(len(changes), maxTasks)] {
		line := change.FullName() + ": " + strings.Join(change.Drift, "; ")
		if beyond := change.Egress.Removed; len(beyond) > 0 {
			line += "; it could reach " + strings.Join(beyond[:min(len(beyond), maxTasks)], ", ")
		}
		event.Tasks = append(event.Tasks, line)
	}
	return event
}

func failedRunsEvent(r sync.Report) Event {
	event := NewEvent(Failed, r.Identity, r.Commit, display.Count(len(r.FailedRuns), "task")+" failed")
	for _, run := range r.FailedRuns[:min(len(r.FailedRuns), maxTasks)] {
		event.Tasks = append(event.Tasks, run.FullName()+": "+run.Reason)
	}
	return event
}

var (
	headlines = map[Kind]string{
		Drift: "has drifted", Healed: "drifted, and was healed", DriftGone: "matches Git again", Failed: "failed to sync", Recovered: "has recovered",
		Outage: "is not looked after", OutageOver: "is looked after again",
	}
	// Slack reads mentions and links between angle brackets, and has no escape for a backtick.
	slackText = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "'")
)

func (e Event) text() string {
	lines := []string{report.Plain(e.Message)}
	for _, task := range e.Tasks {
		lines = append(lines, report.Plain(task))
	}
	at := ""
	if e.Commit != "" {
		at = fmt.Sprintf(" at %.7s", e.Commit)
	}
	owner := plan.Identity{Fleet: e.Fleet, Env: e.Env}.Owner()
	headline := headlines[e.Kind]
	if e.Kind == Failed && len(e.Tasks) > 0 {
		headline = "has a failed run"
	}
	return fmt.Sprintf("axsync: fleet %s %s%s\n```\n%s\n```", cmp.Or(owner, "(not named yet)"), headline, at, slackText.Replace(strings.Join(lines, "\n")))
}

// Webhook is where events go. Its URL is a secret, and no error quotes it.
type Webhook struct {
	url    string
	client *http.Client
}

// NewWebhook checks the URL, and sends nothing.
func NewWebhook(address string) (*Webhook, error) {
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errors.New("the notification webhook must be an http or https URL")
	}
	// A redirect would turn the POST into a GET, which looks like success.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return &Webhook{address, &http.Client{Timeout: requestTimeout, CheckRedirect: stay}}, nil
}

// Send posts an event, and tries again while the server is away or busy.
func (w *Webhook) Send(ctx context.Context, event Event) error {
	event.Text = event.text()
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	_, err = backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, w.post(ctx, body) }, backoff.WithMaxTries(maxTries))
	if err != nil {
		return fmt.Errorf("the notification webhook: %w", err)
	}
	return nil
}

func (w *Webhook) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(errors.Unwrap(err))
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return errors.Unwrap(err) // The *url.Error around it quotes the URL.
	}
	defer response.Body.Close()
	refusal := fmt.Errorf("it answered %d", response.StatusCode)
	switch code := response.StatusCode; {
	case code < http.StatusMultipleChoices:
		return nil
	case code != http.StatusTooManyRequests && code < http.StatusInternalServerError:
		return backoff.Permanent(refusal)
	}
	if seconds, err := strconv.Atoi(response.Header.Get("Retry-After")); err == nil {
		return errors.Join(refusal, backoff.RetryAfter(seconds))
	}
	return refusal
}
