package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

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
	rows := [][]string{{"TIME", "FLEET", "COMMIT", "CHANGES", "BY", "SUBJECT"}}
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
			entry.Time.Local().Format(time.DateTime), string(entry.Fleet), cmp.Or(display.ShortCommit(entry.Commit), "-"), summary, entry.By, entry.Subject,
		})
	}
	t.table("", rows)
}

func (t *Terminal) objectHistory(key manifest.Key, history []state.Apply) {
	var rows [][]string
	for _, entry := range history {
		for _, change := range entry.Changes {
			if change.Key != key {
				continue
			}
			var details []string
			for _, target := range change.Granted {
				if slices.Contains(change.Weakened, target) {
					target += " (unread TLS)"
				}
				details = append(details, "+"+target)
			}
			for _, target := range change.Strengthened {
				details = append(details, "-"+target+" (unread TLS)")
			}
			for _, target := range change.Revoked {
				details = append(details, "-"+target)
			}
			if change.Error != "" {
				details = append(details, "failed: "+change.Error)
			}
			rows = append(rows, []string{
				entry.Time.Local().Format(time.DateTime), cmp.Or(display.ShortCommit(entry.Commit), "-"), change.Action, change.Cause, strings.Join(details, " "),
			})
		}
	}
	t.section("History", rows)
}
