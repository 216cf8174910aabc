package page

import (
	"fmt"
	"html/template"
	"iter"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
)

// The tones are classes of the style sheet.
const (
	good    = "good"
	bad     = "bad"
	waiting = "waiting"
	done    = "done"
	quiet   = "quiet"
)

// maxErrors is how many errors of a rejected revision are listed.
const maxErrors = 200

var phaseTones = map[lifecycle.Phase]string{
	lifecycle.PhaseRunning: good, lifecycle.PhaseSucceeded: done, lifecycle.PhaseFailed: bad, lifecycle.PhasePending: waiting,
	lifecycle.PhaseSuspended: "paused", lifecycle.PhaseRetired: quiet, lifecycle.PhaseTerminating: quiet,
}

var functions = template.FuncMap{
	"text": text, "count": count, "number": number, "name": nameOf, "taskPath": taskPath, "lines": lines,
	"commitPath": CommitPath, "pullPath": pullPath, "reachPath": reachPath, "groupPath": groupPath, "isWildcard": isWildcard,
	"comma": humanize.Comma, "bytes": func(n int64) string { return humanize.Bytes(uint64(n)) }, "edits": editsOf,
	"runRow": report.RunRow, "request": report.RequestText, "ledgerProblem": ledgerProblem, "chart": chartOf,
	"tokens": tokensOf, "person": personOf, "isPattern": func(host string) bool { return strings.HasPrefix(host, "*") },
	"errors":     func(verdict *view.Verdict) capped[manifest.Diagnostic] { return capAt(verdict.Errors, maxErrors) },
	"approvers":  func(lists [][]string) string { return report.ApproversText(lists, strings.Clone) },
	"tokenCount": func(n int64) string { return count(int(n), "token") },
	"short":      display.ShortCommit,
	"phaseTone":  func(phase lifecycle.Phase) string { return phaseTones[phase] },
	"gradeTone": func(grade report.Grade) string {
		return map[report.Grade]string{report.Passed: good, report.Waiting: waiting, report.Failed: bad}[grade]
	},
	"instant": func(moment time.Time) string { return moment.UTC().Format(time.RFC3339) },
	"seconds": func(seconds float64) time.Duration {
		return time.Duration(seconds * float64(time.Second)).Round(time.Millisecond)
	},
}

// text is for what users, agents and servers wrote. The templates escape it; this hides
// passwords in URLs, and shows characters that would reorder their neighbours.
func text(value any) string { return report.Plain(display.Redact(fmt.Sprint(value))) }

// lines is text for what has several lines.
func lines(written string) (shown []string) {
	for line := range strings.Lines(written) {
		shown = append(shown, text(strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")))
	}
	return shown
}

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string {
	return number(n) + strings.TrimPrefix(display.Count(n, noun), strconv.Itoa(n))
}

func tokensOf(usage launch.Usage) int64 { return usage.PromptTokens + usage.CompletionTokens }

// personOf leaves out an author's address.
func personOf(author string) string {
	name, _, _ := strings.Cut(author, " <")
	return name
}

func nameOf(key manifest.Key) string {
	return strings.TrimPrefix(key.FullName(), "default/")
}

func taskPath(key manifest.Key) string { return "task?name=" + key.FullName() }

func reachPath(target string) string { return "reach?host=" + url.QueryEscape(target) }

func groupPath(group *view.Group) string {
	return "tasks?like=" + group.Tasks[0].FullName()
}

func isWildcard(rule egress.Rule) bool { return egress.IsWildcard(rule.Target()) }

// pageSize is how many rows a list has, whatever the size of the fleet.
const pageSize = 50

// paged is one page of a list.
type paged[T any] struct {
	Items []T
	// Total is 0 where it is not known.
	First, Last, Total int
	// Previous and Next are links, or empty.
	Previous, Next string
}

func pageOf[T any](items []T, query url.Values) paged[T] {
	return pageFrom(slices.Values(items), len(items), query)
}

// pageFrom keeps only its page of a sequence of total items.
func pageFrom[T any](items iter.Seq[T], total int, query url.Values) paged[T] {
	current := min(pageNumber(query), max(1, (total+pageSize-1)/pageSize))
	var kept []T
	skip := (current - 1) * pageSize
	for item := range items {
		if len(kept) == pageSize {
			break
		}
		if skip--; skip < 0 {
			kept = append(kept, item)
		}
	}
	p := pageAt(current, kept, current*pageSize < total, query)
	p.Total = total
	return p
}

func pageNumber(query url.Values) int {
	asked, _ := strconv.ParseInt(query.Get("page"), 10, 24) // Too large a number gives the largest.
	return max(int(asked), 1)
}

func pageAt[T any](current int, items []T, hasMore bool, query url.Values) paged[T] {
	skipped := (current - 1) * pageSize
	p := paged[T]{Items: items, First: skipped + 1, Last: skipped + len(items)}
	if current > 1 {
		p.Previous = with(query, "page", strconv.Itoa(current-1))
	}
	if hasMore {
		p.Next = with(query, "page", strconv.Itoa(current+1))
	}
	return p
}

// withItems puts rows in the place of a page's items.
func withItems[T, Row any](p paged[T], rows []Row) paged[Row] {
	return paged[Row]{rows, p.First, p.Last, p.Total, p.Previous, p.Next}
}

// with links to the first page of the same screen, with one parameter changed.
func with(query url.Values, name, value string) string {
	changed := url.Values{name: {value}}
	for other, values := range query {
		if other != name && other != "page" {
			changed[other] = values
		}
	}
	return "?" + changed.Encode()
}

func firstOf[T any](items []T, limit int) []T { return items[:min(len(items), limit)] }

// capped is the start of a list, with a count of the rest.
type capped[T any] struct {
	Items []T
	More  int
}

func capAt[T any](items []T, limit int) capped[T] {
	return capped[T]{firstOf(items, limit), max(0, len(items)-limit)}
}
