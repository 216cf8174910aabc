package report

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/axsync/axsync/substrate"
)

// RequestTable keeps its columns in line from one part of a followed log to the next.
type RequestTable struct {
	widths []int
}

// Lines starts with a heading, the first time that there are requests.
func (t *RequestTable) Lines(requests []substrate.Request) (lines []string) {
	var rows [][]string
	if t.widths == nil && len(requests) > 0 {
		rows = [][]string{{"TIME", "TASK", "RUN", "VERDICT", "STATUS", "SENT", "RECEIVED", "TOKENS", "REQUEST"}}
		t.widths = make([]int, len(rows[0]))
	}
	for _, r := range requests {
		rows = append(rows, []string{
			r.Time.Local().Format(time.DateTime), r.Atespace + "/" + r.Task, strconv.Itoa(r.Run), r.Verdict, countOrDash(int64(r.Status)),
			humanize.Bytes(uint64(r.SentBytes)), humanize.Bytes(uint64(r.ReceivedBytes)), countOrDash(r.Tokens.Total), RequestText(r),
		})
	}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			t.widths[i] = max(t.widths[i], len(cell))
		}
	}
	for _, row := range rows {
		for i, cell := range row {
			row[i] = fmt.Sprintf("%-*s", t.widths[i], cell)
		}
		lines = append(lines, strings.Join(row, "  "))
	}
	return lines
}

func countOrDash(count int64) string {
	if count == 0 {
		return "-"
	}
	return humanize.Comma(count)
}

// RequestText leaves out the usual port of TLS.
func RequestText(r substrate.Request) string {
	const tlsPort = 443
	host := r.Host
	if r.Port != 0 && (r.Port != tlsPort || !r.TLS) {
		host += ":" + strconv.Itoa(r.Port)
	}
	text := cmp.Or(r.Method, r.Kind()) + " " + host + r.Path
	if len(r.Actions) > 0 {
		text += " (" + strings.Join(r.Actions, ", ") + ")"
	}
	if r.Cut {
		text += " [cut by a revocation]"
	}
	return text
}
