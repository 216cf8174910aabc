package github

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

const queuePrefix = "heads/gh-readonly-queue/"

// QueueEntry is the commit that a merge queue has made of a pull request and of those ahead of it.
type QueueEntry struct {
	Ref    string `json:"head_ref"`
	Commit string `json:"head_sha"`
	// Base is the commit that it was made on.
	Base string `json:"base_sha"`
}

var queueRef = regexp.MustCompile(`gh-readonly-queue/(.+)/pr-(\d+)-([0-9a-f]{40})$`)

// Number is that of the entry's pull request, or 0 if its ref does not say.
func (e QueueEntry) Number() int {
	match := queueRef.FindStringSubmatch(e.Ref)
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[2])
	return number
}

// Queue lists the entries of a branch's merge queue. Gitea has none.
func (c *Client) Queue(ctx context.Context, branch string) (entries []QueueEntry, err error) {
	refs, err := read[[]struct {
		Ref    string
		Object struct{ SHA string }
	}](ctx, c, c.inRepo("git/matching-refs/%s", queuePrefix))
	if hasCode(err, http.StatusNotFound) {
		return nil, nil
	}
	for _, ref := range refs.content {
		if match := queueRef.FindStringSubmatch(ref.Ref); match != nil && match[1] == strings.TrimPrefix(branch, "refs/heads/") {
			entries = append(entries, QueueEntry{ref.Ref, ref.Object.SHA, match[3]})
		}
	}
	return entries, err
}
