package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/plan"
)

// withUse gives each revocation its use, if the plan knows it.
func withUse(groups []reachGroup, uses []plan.Use) []reachGroup {
	known := map[[2]string]*plan.Use{}
	for i, use := range uses {
		known[[2]string{use.Gateway, use.Entry}] = &uses[i]
	}
	for _, group := range groups {
		for i, line := range group.lines {
			if !line.granted && !line.unread && line.credential == "" {
				group.lines[i].use = known[[2]string{group.gateway, line.entry()}]
			}
		}
	}
	return groups
}

// Span words the time that a log covers. It rounds down, so as never to claim more.
func Span(from, to time.Time) string {
	const day = 24 * time.Hour
	switch span := to.Sub(from); {
	case span >= 2*day:
		return display.Count(int(span/day), "day")
	case span >= time.Hour:
		return display.Count(int(span/time.Hour), "hour")
	}
	return underAnHour
}

const underAnHour = "less than an hour"

// UseText gives "3 tasks made 1,204 requests to it in the last 7 days, the last 2 minutes ago".
func UseText(use plan.Use) string {
	span := Span(use.From, use.To)
	within, unused := "in the last "+span, "unused for "+span
	if span == underAnHour {
		within, unused = "in "+span+" of log", "unused so far, in "+span+" of log"
	}
	switch {
	case use.Tasks == 0 && use.Incomplete:
		return "use not known: the log does not show all that its tasks did"
	case use.Tasks == 0 && use.SilentTasks > 0:
		return unused + "; " + display.Count(use.SilentTasks, "task") + " reached no host at all"
	case use.Tasks == 0:
		return unused
	}
	made := strings.Join(slices.Concat(amount(use.Requests, "request"), amount(use.Connections, "connection")), " and ")
	if use.Incomplete {
		made = "at least " + made
	}
	last := "just now"
	if use.To.Sub(use.Last) >= time.Minute {
		last = humanize.RelTime(use.Last, use.To, "ago", "")
	}
	return fmt.Sprintf("%s made %s to it %s, the last %s", display.Count(use.Tasks, "task"), made, within, last)
}

// amount is empty for none.
func amount(count int64, noun string) []string {
	switch count {
	case 0:
		return nil
	case 1:
		return []string{"1 " + noun}
	}
	return []string{humanize.Comma(count) + " " + noun + "s"}
}

// usePoint joins the Gateways, and puts first what is still in use.
func usePoint(uses []plan.Use) string {
	var sums []plan.Use
	for _, same := range partition(uses, func(use plan.Use) string { return use.Entry }) {
		sum := plan.Use{Entry: same[0].Entry}
		for _, use := range same {
			sum.Add(use)
		}
		sums = append(sums, sum)
	}
	slices.SortStableFunc(sums, func(a, b plan.Use) int { return b.Last.Compare(a.Last) })
	return firstOf(partition(sums, UseText), maxPoints, ". ", func(alike []plan.Use) string {
		return firstOf(alike, maxPoints, ", ", func(use plan.Use) string { return Code(use.Entry) }) + ": " + UseText(alike[0])
	})
}
