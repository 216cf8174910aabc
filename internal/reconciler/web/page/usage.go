package page

import (
	"errors"
	"fmt"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// spender is a task's tokens.
type spender struct {
	report.UsageSum
	Key       manifest.Key
	IsDeleted bool
}

func (s *screen) usage() {
	body := struct {
		Usage  *view.Usage
		Err    error
		Models capped[report.UsageSum]
		Tasks  paged[spender]
	}{}
	body.Usage, body.Err = s.config.View.Usage(s.Snapshot, sumFreshness)
	if body.Err == nil {
		shown := pageOf(body.Usage.Tasks, s.Query)
		var rows []spender
		for _, sum := range shown.Items {
			key := taskKey(sum.Atespace + "/" + sum.Task)
			rows = append(rows, spender{sum, key, s.Snapshot.Find(key) == nil})
		}
		body.Tasks, body.Models = withItems(shown, rows), capAt(body.Usage.Models, pageSize)
	}
	s.Title, s.Body = "Usage", body
}

// ledgerProblem stands where tokens or requests would, so that nobody reads a zero there.
func ledgerProblem(err error) string {
	if errors.Is(err, substrate.ErrNoLedger) {
		return "Not known: this target keeps no request log and counts no tokens. Only the embedded runtime does."
	}
	return "Not known: " + text(err) + "."
}

// chart is tokens by day.
type chart struct {
	Bars        []bar
	Peak        int64
	First, Last string
}

// bar has its measures as percentages of the chart.
type bar struct {
	X, Y, Width, Height string
	Day                 string
	Tokens              int64
}

func chartOf(days []report.UsageSum) chart {
	const gap, leastHeight = 0.2, 1.0
	c := chart{First: days[0].Day, Last: days[len(days)-1].Day}
	for _, day := range days {
		c.Peak = max(c.Peak, day.Tokens.Total)
	}
	percent := func(share float64) string { return fmt.Sprintf("%.2f%%", share) }
	step := 100 / float64(len(days))
	for i, day := range days {
		if tokens := day.Tokens.Total; tokens > 0 {
			height := max(leastHeight, 100*float64(tokens)/float64(c.Peak))
			c.Bars = append(c.Bars, bar{percent(step * (float64(i) + gap/2)), percent(100 - height), percent(step * (1 - gap)), percent(height), day.Day, tokens})
		}
	}
	return c
}
