package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

// Entry is one apply of one fleet.
type Entry struct {
	Fleet state.Owner `json:"fleet"`
	state.Apply
}

// History writes one line for each apply.
func (t *Terminal) History(entries []Entry) {
	if len(entries) == 0 {
		return
	}
	rows := [][]string{{"TIME", "FLEET", "COMMIT", "CHANGES", "BY", "AUTHOR", "SUBJECT"}}
	for _, entry := range entries {
		summary := entry.Summary
		if entry.Failed > 0 {
			summary += fmt.Sprintf("; %d failed", entry.Failed)
		}
		for _, change := range entry.Changes {
			if change.Cause == string(plan.Drift) {
				summary += " (drift)"
				break
			}
		}
		rows = append(rows, []string{
			entry.Time.Local().Format(time.DateTime), string(entry.Fleet), originText(entry.Origin), summary, entry.By, cmp.Or(entry.Author, "-"), entry.Subject,
		})
	}
	t.table("", rows)
}

// originText gives "1a2b3c4 #12", or says that there is no commit.
func originText(origin state.Origin) string {
	switch {
	case origin.Uncommitted:
		return "uncommitted"
	case origin.Pull != 0:
		return fmt.Sprintf("%s #%d", display.ShortCommit(origin.Commit), origin.Pull)
	}
	return cmp.Or(display.ShortCommit(origin.Commit), "-")
}

// Audit writes each entry with who is behind it, and its changes. Like changes read as one.
func (t *Terminal) Audit(entries []Entry) {
	const maxNamed = 10
	for _, entry := range entries {
		t.line("%s  %s", t.bold.Render(entry.Time.Local().Format(time.DateTime)+"  "+Plain(string(entry.Fleet))), Plain(entry.Summary))
		rows := [][]string{{"by", entry.By}}
		switch {
		case entry.Uncommitted:
			rows = append(rows, []string{"commit", "none: uncommitted edits"})
		case entry.Reason() != "":
			rows = append(rows, []string{"reason", entry.Reason()})
		case entry.Commit != "" && (len(entry.Changes) > 0 || entry.Author != ""):
			rows = append(rows, []string{"commit", strings.TrimSpace(display.ShortCommit(entry.Commit) + " " + entry.Subject)})
		}
		if entry.Author != "" {
			rows = append(rows, []string{"author", entry.Author})
		}
		if entry.Pull != 0 {
			rows = append(rows, []string{"pull request", fmt.Sprint("#", entry.Pull)})
		}
		for _, alike := range partition(entry.Changes, func(c state.AppliedChange) [5]string {
			return [5]string{string(c.Kind), c.Action, c.Cause, c.ApprovedBy, detailsOf(c)}
		}) {
			first := alike[0]
			text := detailsOf(first) + " " + string(first.Kind) + " " + firstOf(alike, maxNamed, ", ", state.AppliedChange.FullName)
			if first.Cause == string(plan.Drift) {
				text += " (drift)"
			}
			if first.ApprovedBy != "" {
				text += "; approved by " + first.ApprovedBy
			}
			rows = append(rows, []string{first.Action, strings.TrimSpace(text)})
		}
		for _, row := range rows {
			t.line("  %-12s  %s", Plain(row[0]), Plain(row[1]))
		}
		t.line("")
	}
}

func detailsOf(change state.AppliedChange) string {
	details := EgressEdits(change)
	if change.Error != "" {
		details = append(details, "failed: "+change.Error)
	}
	return strings.Join(details, " ")
}

// EgressEdits words what a change granted and revoked. Each starts with + or -.
func EgressEdits(change state.AppliedChange) (details []string) {
	for _, edit := range editsOf(egress.Change{
		Added: change.Granted, Removed: change.Revoked, Weakened: change.Weakened, Strengthened: change.Strengthened,
		CredentialsAdded: change.CredentialsGranted, CredentialsRemoved: change.CredentialsRevoked,
	}) {
		switch text := edit.sign() + edit.target; {
		case edit.credential != "":
			details = append(details, text+" (credential "+edit.credential+")")
		case edit.right != "":
			details = append(details, text+" ("+edit.phrase()+")")
		case edit.unread:
			details = append(details, text+" (unread TLS)")
		default:
			details = append(details, text)
		}
	}
	return details
}

func (t *Terminal) objectHistory(key manifest.Key, history []state.Apply) {
	var rows [][]string
	for _, entry := range history {
		for change := range entry.All() {
			if change.Key == key {
				rows = append(rows, []string{entry.Time.Local().Format(time.DateTime), originText(entry.Origin), change.Action, change.Cause, detailsOf(change)})
			}
		}
	}
	t.section("History", rows)
}
