package review

import (
	"cmp"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/reconciler/github"
	"github.com/axsync/axsync/internal/reconciler/report"
)

// maxPlanText bounds what is kept for each open pull request.
const maxPlanText = 128 << 10

// Open is an open pull request, for showing.
type Open struct {
	Number              int
	Title, Author, Head string
	// Verdict is nil until Head has been planned. Plan is as the terminal shows it.
	Verdict *report.Verdict
	Plan    string
}

// Links gives the addresses that commit statuses lead to.
type Links interface {
	Commit(commit string) string
	Pull(number int) string
}

// Open lists the open pull requests, newest first.
func (s *Service) Open() []Open {
	t := s.leadership.Load()
	if t == nil {
		return nil
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return slices.Clone(t.shown)
}

func (t *leadership) showListed(listed []github.Pull) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	shown := make([]Open, len(listed))
	for i, pull := range listed {
		if at, found := t.findShown(pull.Number); found && t.shown[at].Head == pull.Head.Commit {
			shown[i] = t.shown[at]
		}
		shown[i].Number, shown[i].Title, shown[i].Author, shown[i].Head = pull.Number, pull.Title, pull.Author.Login, pull.Head.Commit
	}
	slices.SortFunc(shown, func(a, b Open) int { return cmp.Compare(b.Number, a.Number) })
	t.shown = shown
}

func (t *leadership) findShown(number int) (int, bool) {
	return slices.BinarySearchFunc(t.shown, number, func(open Open, number int) int { return cmp.Compare(number, open.Number) })
}

func terminalText(review report.Review) string {
	var drawn strings.Builder
	terminal := report.NewTerminal(&drawn)
	terminal.Diagnostics(slices.Concat(review.Errors, review.Warnings))
	if review.Plan != nil {
		terminal.Plan(review.Plan)
	}
	text := drawn.String()
	if len(text) > maxPlanText {
		text = text[:strings.LastIndexByte(text[:maxPlanText], '\n')+1] + "The plan is cut here; `axsync plan` shows all of it.\n"
	}
	return text
}

func (t *leadership) showDraft(number int, d *draft) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if at, found := t.findShown(number); found {
		t.shown[at].Verdict, t.shown[at].Plan = new(d.verdict), d.text
	}
}

// postOutcome links a commit's status to its page, if there is one.
func (t *leadership) postOutcome(status github.Status) {
	if t.config.Links != nil {
		status.URL = t.config.Links.Commit(status.Commit)
	}
	t.statuses.Post(status)
}
