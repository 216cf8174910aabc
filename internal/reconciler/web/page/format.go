package page

import (
	"fmt"
	"html/template"
	"net/url"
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

var phaseTones = map[lifecycle.Phase]string{
	lifecycle.PhaseRunning: good, lifecycle.PhaseSucceeded: done, lifecycle.PhaseFailed: bad, lifecycle.PhasePending: waiting,
	lifecycle.PhaseSuspended: "paused", lifecycle.PhaseRetired: quiet, lifecycle.PhaseTerminating: quiet,
}

var functions = template.FuncMap{
	"text": text, "count": count, "number": number, "name": nameOf, "taskPath": taskPath, "reason": reasonOf,
	"commitPath": CommitPath, "pullPath": pullPath, "reachPath": reachPath, "groupPath": groupPath, "isWildcard": isWildcard,
	"short":     display.ShortCommit,
	"phaseTone": func(phase lifecycle.Phase) string { return phaseTones[phase] },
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

func number(n int) string { return humanize.Comma(int64(n)) }

func count(n int, noun string) string {
	return number(n) + strings.TrimPrefix(display.Count(n, noun), strconv.Itoa(n))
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

// reasonOf is the one condition that a list shows. Lists ask no runner, so they say nothing
// of a running task's readiness.
func reasonOf(task *view.Task) launch.Condition {
	switch conditions := task.Status.Conditions; {
	case task.Drift != nil:
		return launch.Condition{Reason: "Drifted", Message: strings.Join(task.Drift.Drift, "; ")}
	case len(conditions) > 1:
		return conditions[1]
	case task.Status.Phase == lifecycle.PhaseRunning:
		return launch.Condition{}
	case task.Record.Name == "":
		return launch.Condition{Reason: "NotApplied"}
	}
	return task.Status.Ready()
}

// pageSize is how many rows a list has, whatever the size of the fleet.
const pageSize = 50

// paged is one page of a list.
type paged[T any] struct {
	Items              []T
	First, Last, Total int
	// Previous and Next are links, or empty.
	Previous, Next string
}

func pageOf[T any](items []T, query url.Values) paged[T] {
	asked, _ := strconv.Atoi(query.Get("page"))
	last := max(1, (len(items)+pageSize-1)/pageSize)
	current := min(max(asked, 1), last)
	p := paged[T]{First: (current-1)*pageSize + 1, Last: min(current*pageSize, len(items)), Total: len(items)}
	p.Items = items[p.First-1 : p.Last]
	if current > 1 {
		p.Previous = with(query, "page", strconv.Itoa(current-1))
	}
	if current < last {
		p.Next = with(query, "page", strconv.Itoa(current+1))
	}
	return p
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
