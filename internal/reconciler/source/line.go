package source

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// Line lists, oldest first, up to limit commits after since along the first parents of tip.
// Base is the commit before them, and is empty if they begin with the repository's first.
func (r *Repository) Line(since, tip string, limit int) (commits []string, base string) {
	for base = tip; base != since && base != "" && len(commits) < limit; {
		commit, err := r.store.commit(plumbing.NewHash(base))
		if err != nil {
			break
		}
		parent := ""
		if len(commit.ParentHashes) > 0 {
			parent = commit.ParentHashes[0].String()
			// What the oldest commit of a shallow clone changed cannot be known.
			if _, err := r.store.commit(commit.ParentHashes[0]); err != nil {
				break
			}
		}
		commits, base = append(commits, base), parent
	}
	slices.Reverse(commits)
	return commits, base
}

// Author is who a commit says wrote it. Nothing vouches for that.
type Author struct{ Name, Email string }

func (a Author) String() string { return a.Name + " <" + a.Email + ">" }

// Authors lists, sorted, who wrote the commits that tip reaches and base does not. Whoever
// only merged them is not among those. With an empty base it is the author of tip.
func (r *Repository) Authors(base, tip string) (authors []Author) {
	if walk, _ := r.walkRange(plumbing.NewHash(base), plumbing.NewHash(tip)); walk != nil {
		for _, commit := range walk.seen {
			if !commit.belowBase && len(commit.ParentHashes) < 2 {
				authors = append(authors, Author{commit.Author.Name, commit.Author.Email})
			}
		}
	}
	if commit, err := r.store.commit(plumbing.NewHash(tip)); authors == nil && err == nil {
		return []Author{{commit.Author.Name, commit.Author.Email}}
	}
	slices.SortFunc(authors, func(a, b Author) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(authors)
}

var pullInSubject = regexp.MustCompile(`^Merge pull request #(\d+) |\(#(\d+)\)(?:$| from )`)

// PullIn returns the pull request that GitHub or Gitea named in the subject of a merge or a squash, or 0.
func PullIn(subject string) int {
	match := pullInSubject.FindStringSubmatch(subject)
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[1] + match[2])
	return number
}
