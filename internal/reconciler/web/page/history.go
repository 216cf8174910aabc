package page

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

const editsPerEntry = 4

// history is some entries of it, or why they cannot be read.
type history struct {
	paged[entry]
	HasMore bool
	Oldest  time.Time
	Err     error
}

// entry is an apply, as a row.
type entry struct {
	state.Apply
	ID string
	// What is the summary, or for one task what was done to it.
	What    string
	Edits   capped[edit]
	Failure string
	IsDrift bool
}

// edit is one grant or revocation.
type edit struct {
	Granted bool
	Text    string
}

func editsOf(change state.AppliedChange) (edits []edit) {
	for _, signed := range report.EgressEdits(change) {
		edits = append(edits, edit{signed[0] == '+', signed[1:]})
	}
	return edits
}

func entryOf(apply state.Apply, isOfOneTask bool) entry {
	e := entry{Apply: apply, ID: view.IDOf(apply), What: apply.Summary}
	if isOfOneTask && len(apply.Changes) == 1 {
		e.What = apply.Changes[0].Action + " by " + apply.Changes[0].Cause
	}
	changes := slices.Clone(apply.Changes)
	for _, alike := range apply.More {
		changes = append(changes, alike.AppliedChange)
	}
	var edits []edit
	seen := map[edit]bool{}
	for _, change := range changes {
		e.Failure, e.IsDrift = cmp.Or(e.Failure, change.Error), e.IsDrift || change.Cause == string(plan.Drift) && !isOfOneTask
		for _, edit := range editsOf(change) {
			if !seen[edit] {
				seen[edit], edits = true, append(edits, edit)
			}
		}
	}
	e.Edits = capAt(edits, editsPerEntry)
	return e
}

// recent gives the newest entries that a search finds.
func (s *screen) recent(search view.Search, limit int) history {
	search.Limit = limit
	found, err := s.config.View.History(search, freshness)
	if found == nil {
		return history{Err: err}
	}
	h := history{HasMore: found.HasMore, Oldest: found.Oldest, Err: err}
	for _, apply := range found.Applies {
		h.Items = append(h.Items, entryOf(apply, search.Task != "" && search.Atespace != ""))
	}
	return h
}

// pageOfHistory gives the page that the address asks for.
func (s *screen) pageOfHistory(search view.Search) history {
	current := pageNumber(s.Query)
	search.Skip = (current - 1) * pageSize
	h := s.recent(search, pageSize)
	h.paged = pageAt(current, h.Items, h.HasMore, s.Query)
	return h
}

// refuseUnfound is for a thing that only the history could know of. One that cannot be read proves no absence.
func (s *screen) refuseUnfound(h history, title string) (refused bool) {
	switch {
	case len(h.Items) > 0:
		return false
	case h.Err != nil:
		s.refuse(http.StatusServiceUnavailable, "The history cannot be read", text(h.Err))
	case !h.Oldest.IsZero():
		s.refuse(http.StatusNotFound, title, "The history goes back to "+h.Oldest.UTC().Format(time.RFC3339)+".")
	default:
		s.refuse(http.StatusNotFound, title, "")
	}
	return true
}

func (s *screen) history() {
	field := func(name string) string { return strings.TrimSpace(s.Query.Get(name)) }
	body := struct {
		History  history
		IsSearch bool
		Problem  error
	}{IsSearch: field("q")+field("task")+field("host") != ""}
	search := view.Search{Words: field("q"), Task: field("task")}
	if atespace, name, isQualified := strings.Cut(search.Task, "/"); isQualified {
		search.Atespace, search.Task = atespace, name
	}
	if field("host") != "" {
		search.Host, body.Problem = egress.ParseEndpoint(field("host"))
	}
	if body.Problem == nil {
		body.History = s.pageOfHistory(search)
	}
	s.Title, s.Body = "History", body
}

func (s *screen) apply() {
	found := s.recent(view.Search{ID: cmp.Or(s.Query.Get("id"), "none")}, 1)
	if s.refuseUnfound(found, "No such entry in the history") {
		return
	}
	shown := found.Items[0]
	total := len(shown.Changes)
	for _, alike := range shown.More {
		total += len(alike.Names)
	}
	s.Title, s.Body = text(shown.Summary), struct {
		Entry   entry
		Changes paged[state.AppliedChange]
		// Unlisted counts the changes of which an earlier release kept no record.
		Unlisted int
	}{shown, pageFrom(shown.All(), total, s.Query), len(shown.Changes) + shown.Omitted - total}
}

var commitPrefix = regexp.MustCompile(`^[0-9a-f]{4,64}$`)

func (s *screen) commit() {
	asked := strings.ToLower(s.Query.Get("id"))
	if !commitPrefix.MatchString(asked) {
		s.refuse(http.StatusNotFound, "No such commit", "Give at least four digits of its ID.")
		return
	}
	id, subject := s.resolve(asked)
	found := s.pageOfHistory(view.Search{Commit: cmp.Or(id, asked)})
	if id == "" {
		// A rewritten branch no longer has all that the history names.
		if s.refuseUnfound(found, "No such commit") {
			return
		}
		id, subject = found.Items[0].Commit, found.Items[0].Subject
	}
	if slices.ContainsFunc(found.Items, func(e entry) bool { return e.Commit != id }) {
		s.refuse(http.StatusNotFound, "Several commits start so", "Give more digits of the ID.")
		return
	}
	s.Title, s.Body = "Commit", struct {
		ID, Subject string
		Standing    standing
		IsInvalid   bool
		History     history
	}{id, subject, s.standingAt(id), s.Invalid != nil && s.Invalid.Commit == id, found}
}

// resolve returns "" unless the repository, or the loop, knows one commit that starts with prefix.
func (s *screen) resolve(prefix string) (id, subject string) {
	if s.config.Commits != nil {
		if repository := s.config.Commits(); repository != nil {
			revision, err := repository.At(prefix)
			if err == nil && strings.HasPrefix(revision.Commit, prefix) {
				return revision.Commit, revision.Subject
			}
		}
	}
	if strings.HasPrefix(s.Commit, prefix) {
		return s.Commit, s.Subject
	}
	return "", ""
}

func (s *screen) standingAt(commit string) standing {
	switch {
	case s.Watches && commit == s.Commit:
		return standing{quiet, "Checked out", "axsync follows the directory's files, which may differ from this commit."}
	case s.Invalid != nil && s.Invalid.Commit == commit:
		return standingOf(s.Invalid)
	case commit == s.Orders.Rollback.Commit:
		return standing{waiting, "In force, by a rollback", ""}
	case commit != s.Commit:
		return standing{quiet, "Not the commit in force", ""}
	case s.Trouble != nil || len(s.Outages) > 0:
		return s.Standing()
	}
	return s.latest()
}
