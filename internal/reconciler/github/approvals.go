package github

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

type review struct {
	ID     int64  `json:"id"`
	User   user   `json:"user"`
	State  string `json:"state"`
	Commit string `json:"commit_id"`
	// Dismissed is Gitea's; GitHub changes State.
	Dismissed bool `json:"dismissed"`
}

// Approvals returns, sorted, who among the approvers has a standing approval of the pull
// request's exact head. An approver is a user or "org/team". The author never counts.
func (c *Client) Approvals(ctx context.Context, pull Pull, approvers []string) ([]string, error) {
	reviews, err := list[review](ctx, c, c.inRepo("pulls/%d/reviews", pull.Number), nil)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(reviews, func(a, b review) int { return cmp.Compare(a.ID, b.ID) })
	standing := map[string]bool{}
	for _, review := range reviews {
		switch review.State {
		case "APPROVED", "CHANGES_REQUESTED", "REQUEST_CHANGES", "DISMISSED":
			standing[review.User.Login] = review.State == "APPROVED" && !review.Dismissed && review.Commit == pull.Head.Commit
		}
	}
	var approved []string
	for _, login := range slices.Sorted(maps.Keys(standing)) {
		if !standing[login] || login == "" || pull.Author.is(login) {
			continue
		}
		if named, err := c.isAmong(ctx, login, approvers); err != nil {
			return nil, err
		} else if named {
			approved = append(approved, login)
		}
	}
	return approved, nil
}

func (c *Client) isAmong(ctx context.Context, login string, approvers []string) (bool, error) {
	for _, approver := range approvers {
		approver = strings.TrimPrefix(approver, "@")
		if strings.EqualFold(approver, login) {
			return true, nil
		}
		if org, team, isTeam := strings.Cut(approver, "/"); isTeam {
			if member, err := c.isMember(ctx, org, team, login); member || err != nil && !hasCode(err, http.StatusNotFound) {
				return member, err
			}
		}
	}
	return false, nil
}

func (c *Client) isMember(ctx context.Context, org, name, login string) (bool, error) {
	teams := "orgs/" + url.PathEscape(org) + "/teams"
	membership, err := read[struct{ State string }](ctx, c, teams+"/"+url.PathEscape(name)+"/memberships/"+url.PathEscape(login))
	if !hasCode(err, http.StatusNotFound) {
		return membership.content.State == "active", err
	}
	// Gitea knows its teams by number, and gives them no slug.
	type team struct {
		ID         int64
		Name, Slug string
	}
	found, err := find(ctx, c, teams, nil, func(t team) bool { return t.Slug == "" && strings.EqualFold(t.Name, name) })
	if found == nil {
		return false, err
	}
	member, err := read[user](ctx, c, "teams/"+strconv.FormatInt(found.ID, 10)+"/members/"+url.PathEscape(login))
	return member.content.is(login), err
}
