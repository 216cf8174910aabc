package github

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// Pull is a pull request, as the API and the events of Actions give it.
type Pull struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	Author user   `json:"user"`
	Head   Branch `json:"head"`
	Base   Branch `json:"base"`
	// MergeCommit means nothing while MergedAt is empty.
	MergeCommit string `json:"merge_commit_sha"`
	MergedAt    string `json:"merged_at"`
}

// Branch is one end of a pull request.
type Branch struct {
	Name   string `json:"ref"`
	Commit string `json:"sha"`
	// Repo is empty for a fork that was deleted.
	Repo struct {
		ID            int64  `json:"id"`
		DefaultBranch string `json:"default_branch"`
	} `json:"repo"`
}

// IsFork reports whether the head may come from someone who cannot push to the repository.
func (p Pull) IsFork() bool { return p.Head.Repo.ID == 0 || p.Head.Repo.ID != p.Base.Repo.ID }

// OpenPulls lists the open pull requests into a branch; "" is the default branch.
func (c *Client) OpenPulls(ctx context.Context, branch string) ([]Pull, error) {
	pulls, err := list[Pull](ctx, c, c.inRepo("pulls"), url.Values{"state": {"open"}})
	return slices.DeleteFunc(pulls, func(pull Pull) bool { return pull.Base.Name != cmp.Or(branch, pull.Base.Repo.DefaultBranch) }), err
}

// Pull returns one pull request as it is now.
func (c *Client) Pull(ctx context.Context, number int) (Pull, error) {
	got, err := read[Pull](ctx, c, c.inRepo("pulls/%d", number))
	return got.content, err
}

// MergedAs returns the pull request whose merge made the commit, or nil. For a rebase that is
// the last commit. Its Head.Commit is the head that was merged.
func (c *Client) MergedAs(ctx context.Context, commit string) (*Pull, error) {
	path := c.inRepo("commits/%s/pull", url.PathEscape(commit))
	pull, err := find(ctx, c, path+"s", nil, func(pull Pull) bool { return pull.MergedAt != "" && pull.MergeCommit == commit })
	if hasCode(err, http.StatusNotFound) {
		return c.mergedOnGitea(ctx, path)
	}
	return pull, err
}

// mergedOnGitea corrects both ends, which there follow their branches even after the merge.
func (c *Client) mergedOnGitea(ctx context.Context, path string) (*Pull, error) {
	got, err := read[struct {
		Pull
		MergeBase string `json:"merge_base"`
	}](ctx, c, path)
	if hasCode(err, http.StatusNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	pull := got.content.Pull
	refs, err := read[[]struct{ Object struct{ SHA string } }](ctx, c, c.inRepo("git/refs/pull/%d/head", pull.Number))
	if err != nil {
		return nil, err
	}
	if len(refs.content) != 1 {
		return nil, fmt.Errorf("pull request %d has no head", pull.Number)
	}
	pull.Head.Commit, pull.Base.Commit = refs.content[0].Object.SHA, got.content.MergeBase
	return &pull, nil
}
