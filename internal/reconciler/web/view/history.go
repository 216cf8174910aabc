package view

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/state"
)

// Search chooses one page of the history. A field that is empty chooses all.
type Search struct {
	// Host, Task and Atespace are as in a state.Query.
	Host           egress.Endpoint
	Task, Atespace string
	// Words must each be in the commit, the subject, the summary or a person's name.
	Words string
	// Commit is the start of one, and ID is an entry's.
	Commit, ID  string
	Skip, Limit int
}

// Found is the answer to a Search.
type Found struct {
	// Applies is newest first, and HasMore says that older ones match too.
	Applies []state.Apply
	HasMore bool
	// Oldest is set if the search came to the end of a history from which earlier entries are gone.
	Oldest time.Time

	// newest is the ID of the latest entry of the whole history.
	newest string
}

// IDOf names an entry, whichever of its changes a search has kept.
func IDOf(entry state.Apply) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, entry.Time.UnixNano(), entry.Seconds, entry.Origin, entry.By, entry.Summary)))
}

// History searches as `axsync history` does. While the history stays the same, asking again reads one entry.
func (v *View) History(search Search, maxAge time.Duration) (*Found, error) {
	owner := v.News().Owner()
	return v.searches.get(search, maxAge, func(ctx context.Context, last *Found) (*Found, error) {
		latest, err := v.target.State.History(ctx, owner, 1)
		if err != nil || len(latest) == 0 {
			return &Found{}, err
		}
		found := &Found{newest: IDOf(latest[0])}
		if last != nil && last.newest == found.newest {
			return last, nil
		}
		if search != (Search{Limit: search.Limit}) {
			v.scanning.Lock()
			defer v.scanning.Unlock()
		}
		end := search.Skip + search.Limit
		applies, oldest, err := search.query().Search(ctx, v.target.State, owner, end+1)
		found.Applies = slices.Clone(applies[min(search.Skip, len(applies)):min(end, len(applies))])
		found.HasMore, found.Oldest = len(applies) > end, oldest
		return found, err
	})
}

func (s Search) query() state.Query {
	query := state.Query{Task: s.Task, Atespace: s.Atespace}
	if s.Host.Host != "" {
		query.Host = &s.Host
	}
	words := strings.Fields(strings.ToLower(s.Words))
	query.Keep = func(entry state.Apply) bool {
		return strings.HasPrefix(entry.Commit, s.Commit) && (s.ID == "" || s.ID == IDOf(entry)) && hasWords(entry, words)
	}
	return query
}

func hasWords(entry state.Apply, words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(fmt.Sprintf("%s %s %s %s #%d", entry.Subject, entry.Author, entry.By, entry.Summary, entry.Pull))
	return !slices.ContainsFunc(words, func(word string) bool {
		return !strings.Contains(text, word) && !strings.HasPrefix(entry.Commit, word)
	})
}
