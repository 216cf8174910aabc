package github

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// MaxBody is the size of the largest comment or issue, in bytes. GitHub counts characters.
const MaxBody = 65536

// Comment is a comment on a pull request. Its ID is 0 until it exists.
type Comment struct {
	ID   int64  `json:"id"`
	Body string `json:"body"`
	URL  string `json:"html_url"`
	User user   `json:"user"`
}

// FindComment returns our own comment that starts with the marker; anyone can paste a marker.
func (c *Client) FindComment(ctx context.Context, pull int, marker string) (Comment, error) {
	self, err := c.self(ctx)
	if err != nil {
		return Comment{}, err
	}
	found, err := find(ctx, c, c.inRepo("issues/%d/comments", pull), nil, func(comment Comment) bool {
		return comment.User.is(self) && strings.HasPrefix(comment.Body, marker)
	})
	if found == nil {
		return Comment{}, err
	}
	return *found, nil
}

// PutComment gives a comment from FindComment a body, and writes only if that is a change.
// After an error, find the comment again: the write may have taken effect.
func (c *Client) PutComment(ctx context.Context, pull int, comment Comment, body string) (Comment, error) {
	if sameText(comment.Body, body) {
		return comment, nil
	}
	method, path := http.MethodPatch, c.inRepo("issues/comments/%d", comment.ID)
	if comment.ID == 0 {
		method, path = http.MethodPost, c.inRepo("issues/%d/comments", pull)
	}
	err := c.write(ctx, method, path, map[string]string{"body": body}, &comment)
	return comment, err
}

// sameText allows for a server that trims what it stores.
func sameText(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }

type issue struct {
	Number int       `json:"number"`
	State  string    `json:"state"`
	Body   string    `json:"body"`
	URL    string    `json:"html_url"`
	User   user      `json:"user"`
	Pull   *struct{} `json:"pull_request"`
}

func (c *Client) findIssue(ctx context.Context, marker, state string) (*issue, error) {
	self, err := c.self(ctx)
	if err != nil {
		return nil, err
	}
	// GitHub and Gitea each ignore the other's filters.
	filters := url.Values{"state": {state}, "creator": {self}, "created_by": {self}, "type": {"issues"}}
	return find(ctx, c, c.inRepo("issues"), filters, func(found issue) bool {
		return found.Pull == nil && found.User.is(self) && strings.HasPrefix(found.Body, marker)
	})
}

// OpenIssue makes our one issue with the marker say text, and be open. It returns the issue's URL.
func (c *Client) OpenIssue(ctx context.Context, marker, title, text string) (string, error) {
	found, err := c.findIssue(ctx, marker, "all")
	if err != nil {
		return "", err
	}
	body := marker + "\n" + text
	if found == nil {
		found = &issue{}
		err = c.write(ctx, http.MethodPost, c.inRepo("issues"), map[string]string{"title": title, "body": body}, found)
	} else if found.State != "open" || !sameText(found.Body, body) {
		err = c.editIssue(ctx, found.Number, "open", body)
	}
	return found.URL, err
}

// CloseIssue closes our issue with the marker, if it is open, and puts a note above its text.
func (c *Client) CloseIssue(ctx context.Context, marker, note string) error {
	found, err := c.findIssue(ctx, marker, "open")
	if found == nil {
		return err
	}
	return c.editIssue(ctx, found.Number, "closed", marker+"\n"+note+"\n"+strings.TrimPrefix(found.Body, marker))
}

func (c *Client) editIssue(ctx context.Context, number int, state, body string) error {
	return c.write(ctx, http.MethodPatch, c.inRepo("issues/%d", number), map[string]string{"state": state, "body": body}, nil)
}
