package github

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// maxRebased is the most commits that a pull request lists, and that GitHub rebases.
const maxRebased = 100

// BroughtBy returns the pull request whose merge, squash or rebase put the first commit of a
// line on its branch, or nil. The rest of the line are the commits that followed.
func (c *Client) BroughtBy(ctx context.Context, line []string) (*Pull, error) {
	line = line[:min(len(line), maxRebased)]
	pull, err := find(ctx, c, c.inRepo("commits/%s/pulls", url.PathEscape(line[0])), nil, func(pull Pull) bool {
		return pull.MergedAt != "" && slices.Contains(line, pull.MergeCommit)
	})
	if !hasCode(err, http.StatusNotFound) {
		return pull, err
	}
	// Gitea knows only the last commit of a rebase.
	for i, commit := range line {
		pull, err := c.mergedOnGitea(ctx, c.inRepo("commits/%s/pull", url.PathEscape(commit)))
		if err != nil || pull != nil && i == 0 {
			return pull, err
		}
		if pull == nil {
			continue
		}
		if isRebase, err := c.isRebaseOf(ctx, *pull, line[:i+1]); !isRebase {
			return nil, err
		}
		return pull, nil
	}
	return nil, nil
}

// giteaCommit has what a rebase keeps of a commit.
type giteaCommit struct {
	Commit struct {
		Message string
		Author  struct {
			Email string
			Date  time.Time
		}
	}
	Parents []struct{ SHA string }
}

// isRebaseOf reports whether the commits are copies of the pull request's last ones.
func (c *Client) isRebaseOf(ctx context.Context, pull Pull, commits []string) (bool, error) {
	brief := url.Values{"files": {"false"}, "stat": {"false"}, "verification": {"false"}}
	// Gitea lists the newest first.
	own, err := list[giteaCommit](ctx, c, c.inRepo("pulls/%d/commits", pull.Number), brief)
	own = slices.DeleteFunc(own, func(commit giteaCommit) bool { return len(commit.Parents) > 1 })
	if len(own) < len(commits) {
		return false, err
	}
	for i, id := range commits {
		got, err := read[giteaCommit](ctx, c, c.inRepo("git/commits/%s?%s", url.PathEscape(id), brief.Encode()))
		copied, original := got.content.Commit, own[len(commits)-1-i].Commit
		// The merge may reword the last one.
		isWordedAlike := i == len(commits)-1 || copied.Message == original.Message
		if err != nil || len(got.content.Parents) != 1 || !isWordedAlike || copied.Author.Email != original.Author.Email || !copied.Author.Date.Equal(original.Author.Date) {
			return false, err
		}
	}
	return true, nil
}
