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

// ApprovedByAll returns, sorted, who approved the pull request, or nil unless someone from each list did.
func (c *Client) ApprovedByAll(ctx context.Context, pull Pull, lists [][]string) (all []string, err error) {
	for _, approvers := range lists {
		names, err := c.Approvals(ctx, pull, approvers)
		if len(names) == 0 {
			return nil, err
		}
		all = append(all, names...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

// Approvals returns, sorted, who among the approvers has a standing approval of the pull
// request's exact head. An approver is a user, "org/team" or "*". The author never counts.
// A team that cannot be read is an error only if nobody else has approved.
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
		named, failure := c.isAmong(ctx, login, approvers)
		if named {
			approved = append(approved, login)
		}
		err = cmp.Or(err, failure)
	}
	if approved == nil {
		return nil, err
	}
	return approved, nil
}

func (c *Client) isAmong(ctx context.Context, login string, approvers []string) (_ bool, err error) {
	for _, approver := range approvers {
		approver = strings.TrimPrefix(approver, "@")
		if approver == "*" || strings.EqualFold(approver, login) {
			return true, nil
		}
		if org, team, isTeam := strings.Cut(approver, "/"); isTeam {
			member, failure := c.isMember(ctx, org, team, login)
			if member {
				return true, nil
			}
			err = cmp.Or(err, failure)
		}
	}
	return false, err
}

func (c *Client) isMember(ctx context.Context, org, name, login string) (bool, error) {
	teams := "orgs/" + url.PathEscape(org) + "/teams"
	membership, err := read[struct{ State string }](ctx, c, teams+"/"+url.PathEscape(name)+"/memberships/"+url.PathEscape(login))
	if !hasCode(err, http.StatusNotFound) && !IsForbidden(err) {
		return membership.content.State == "active", err
	}
	// GitHub answers alike for a stranger and for a team that the token cannot see. Gitea knows
	// its teams by number, and gives them no slug.
	type team struct {
		ID         int64
		Name, Slug string
	}
	found, listErr := find(ctx, c, teams, nil, func(t team) bool { return strings.EqualFold(cmp.Or(t.Slug, t.Name), name) })
	switch {
	case listErr != nil && Fix(listErr) == "":
		return false, listErr
	case found == nil || IsForbidden(err):
		return false, &requestError{message: "the team " + org + "/" + name + " does not exist, or the token cannot see it", fix: teamFix}
	case found.Slug != "":
		return false, nil
	}
	member, err := read[user](ctx, c, "teams/"+strconv.FormatInt(found.ID, 10)+"/members/"+url.PathEscape(login))
	if hasCode(err, http.StatusNotFound) {
		return false, nil
	}
	return member.content.is(login), err
}

const teamFix = "use a token that may read the organization's members, which a workflow's github.token may not; or name users as approvers"
