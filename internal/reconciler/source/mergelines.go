package source

import (
	"cmp"
	"slices"
	"strings"
	"time"

	linediff "github.com/go-git/go-git/v5/utils/diff"
	"github.com/sergi/go-diff/diffmatchpatch"
)

// diffTimeout bounds the search for the shortest edit; past it, hunks are coarser.
const diffTimeout = 2 * time.Second

// hunk replaces the ancestor's bytes from start up to end.
type hunk struct {
	start, end int
	text       string
}

// mergeLines applies the edits of both sides. As in Git, edits that overlap or touch
// conflict, unless they are the same.
func mergeLines(ancestor, ours, theirs string) (merged string, clean bool) {
	hunks := slices.Concat(hunksOf(ancestor, ours), hunksOf(ancestor, theirs))
	slices.SortStableFunc(hunks, func(a, b hunk) int { return cmp.Compare(a.start, b.start) })
	var text strings.Builder
	done := 0
	for i, next := range slices.Compact(hunks) {
		if i > 0 && next.start <= done {
			return "", false
		}
		text.WriteString(ancestor[done:next.start])
		text.WriteString(next.text)
		done = next.end
	}
	return text.String() + ancestor[done:], true
}

func hunksOf(before, after string) []hunk {
	var hunks []hunk
	at := 0
	for _, part := range linediff.DoWithTimeout(before, after, diffTimeout) {
		if part.Type == diffmatchpatch.DiffEqual {
			at += len(part.Text)
			continue
		}
		if len(hunks) == 0 || hunks[len(hunks)-1].end < at {
			hunks = append(hunks, hunk{start: at, end: at})
		}
		if last := &hunks[len(hunks)-1]; part.Type == diffmatchpatch.DiffInsert {
			last.text += part.Text
		} else {
			at += len(part.Text)
			last.end = at
		}
	}
	return hunks
}
