package page

import (
	"slices"
	"strconv"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/state"
)

const appliesPerCommit = 10

func (s *screen) history() { s.Title, s.Body = "History", pageOf(s.Snapshot.Applies, s.Query) }

// commit also shows the applies of a watched directory, which have the empty commit.
func (s *screen) commit() {
	id := s.Query.Get("id")
	if s.Title = "No such commit"; strings.Trim(id, "0123456789abcdef") != "" {
		return
	}
	body := struct {
		ID, Subject string
		Standing    standing
		Applies     []state.Apply
	}{ID: id, Standing: standing{quiet, "Not the commit in force", ""}}
	for _, apply := range s.Snapshot.Applies {
		if apply.Commit == id && len(body.Applies) < appliesPerCommit {
			body.Subject, body.Applies = apply.Subject, append(body.Applies, apply)
		}
	}
	switch {
	case s.Invalid != nil && s.Invalid.Commit == id:
		body.Standing = standingOf(s.Invalid)
	case id == s.Commit:
		body.Subject, body.Standing = s.Subject, s.inForce()
	}
	s.Title, s.Body = "Commit", body
}

type planLine struct{ Text, Class string }

func (s *screen) pull() {
	if s.Title = "No such open pull request"; s.config.Pulls == nil {
		return
	}
	pulls := s.config.Pulls()
	i := slices.IndexFunc(pulls, func(pull review.Open) bool { return strconv.Itoa(pull.Number) == s.Query.Get("number") })
	if i < 0 {
		return
	}
	s.Title, s.Body = "#"+strconv.Itoa(pulls[i].Number), struct {
		review.Open
		Lines []planLine
	}{pulls[i], planLines(pulls[i].Plan)}
}

func planLines(plan string) (lines []planLine) {
	for line := range strings.Lines(plan) {
		sign, _, _ := strings.Cut(strings.TrimLeft(line, " "), " ")
		class := map[string]string{"+": "added", "-": "removed", "~": "changed", "!": "changed"}[sign]
		if class == "" && !strings.HasPrefix(line, " ") {
			class = "heading"
		}
		lines = append(lines, planLine{line, class})
	}
	return lines
}
