package github

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	gh "github.com/google/go-github/v66/github"
)

// State is how a commit stands.
type State string

// The states that GitHub knows.
const (
	Pending State = "pending"
	Success State = "success"
	Failure State = "failure"
	Error   State = "error"
)

const maxDescription = 140

// Status is a commit status. Commit is a full hash, and Context ignores case.
type Status struct {
	Commit, Context  string
	State            State
	Description, URL string
	// OnlyReplaces leaves a commit alone that has no status in this context.
	OnlyReplaces bool
}

// statusKey is what a newer status replaces.
type statusKey struct{ commit, context string }

func (s Status) key() statusKey { return statusKey{s.Commit, strings.ToLower(s.Context)} }

func (s Status) changes(shown Status) bool {
	if s.OnlyReplaces && shown.State == "" {
		return false
	}
	return s.State != shown.State || s.Description != shown.Description || s.URL != shown.URL
}

func (c *Client) createStatus(ctx context.Context, status Status) error {
	body := &gh.RepoStatus{State: new(string(status.State)), Context: &status.Context, Description: &status.Description}
	if status.URL != "" {
		body.TargetURL = &status.URL
	}
	return c.do(ctx, func() (*gh.Response, error) {
		_, response, err := c.api.Repositories.CreateStatus(ctx, c.owner, c.name, status.Commit, body)
		return response, err
	})
}

// combinedStatus holds the latest status of each context. Gitea's plain list is not in order.
type combinedStatus struct {
	Statuses []struct {
		Context     string `json:"context"`
		State       State  `json:"state"`
		GiteaState  State  `json:"status"`
		Description string `json:"description"`
		URL         string `json:"target_url"`
	} `json:"statuses"`
}

// currentStatus returns the zero Status if the commit has none in that context.
func (c *Client) currentStatus(ctx context.Context, key statusKey) (Status, error) {
	for combined, err := range pages[combinedStatus](ctx, c, c.inRepo("commits/%s/status", url.PathEscape(key.commit)), nil) {
		if err != nil {
			return Status{}, err
		}
		for _, found := range combined.Statuses {
			status := Status{
				Commit: key.commit, Context: found.Context, State: cmp.Or(found.State, found.GiteaState), Description: found.Description, URL: found.URL,
			}
			if status.key() == key {
				return status, nil
			}
		}
	}
	return Status{}, nil
}

// SetStatus posts one status now, unless the commit shows it already.
func (c *Client) SetStatus(ctx context.Context, status Status) error {
	status.Description = plainLine(status.Description, maxDescription)
	shown, err := c.currentStatus(ctx, status.key())
	if err != nil || !status.changes(shown) {
		return err
	}
	return c.createStatus(ctx, status)
}
