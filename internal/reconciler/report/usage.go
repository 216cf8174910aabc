package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// UsageGroups are what usage can be summed by, in the order of the columns.
var UsageGroups = []string{"day", "task", "run", "model"}

// UsageGroup leaves empty what the sums are not by.
type UsageGroup struct {
	Day      string `json:"day,omitempty"`
	Atespace string `json:"atespace,omitempty"`
	Task     string `json:"task,omitempty"`
	Run      int    `json:"run,omitempty"`
	Model    string `json:"model,omitempty"`
}

// UsageSum is one line of `axsync usage`.
type UsageSum struct {
	UsageGroup
	Calls   int64            `json:"calls"`
	Refused int64            `json:"refused"`
	Tokens  substrate.Tokens `json:"tokens"`
	// Cost is nil if none of the tokens has a price. It leaves out the UnpricedTokens.
	Cost           *float64 `json:"cost,omitempty"`
	UnpricedTokens int64    `json:"unpricedTokens"`
}

// Usage is what tasks have spent.
type Usage struct {
	Items []UsageSum `json:"items"`
	Total UsageSum   `json:"total"`

	by []string
}

// NewUsage sums by some of UsageGroups.
func NewUsage(spendings []substrate.Spending, by []string, prices manifest.Prices) Usage {
	usage, places := Usage{Items: []UsageSum{}, by: by}, map[UsageGroup]int{}
	for _, spending := range spendings {
		usage.Total.add(spending, prices)
		if spending.Calls == 0 && slices.Contains(by, "model") {
			continue // a refused call has no model
		}
		group := groupOf(spending, by)
		if _, known := places[group]; !known {
			places[group] = len(usage.Items)
			usage.Items = append(usage.Items, UsageSum{UsageGroup: group})
		}
		usage.Items[places[group]].add(spending, prices)
	}
	slices.SortFunc(usage.Items, func(a, b UsageSum) int {
		return cmp.Or(cmp.Compare(a.Day, b.Day), cmp.Compare(a.Atespace, b.Atespace), cmp.Compare(a.Task, b.Task), a.Run-b.Run, cmp.Compare(a.Model, b.Model))
	})
	return usage
}

func groupOf(spending substrate.Spending, by []string) (group UsageGroup) {
	for _, name := range by {
		switch name {
		case "day":
			group.Day = spending.Day.Format(time.DateOnly)
		case "task":
			group.Atespace, group.Task = spending.Task.Atespace, spending.Task.Name
		case "run":
			group.Run = spending.Run
		case "model":
			group.Model = spending.Model
		}
	}
	return group
}

// add prices an estimate as output, which is the dearest kind.
func (s *UsageSum) add(spending substrate.Spending, prices manifest.Prices) {
	t := spending.Tokens
	s.Calls, s.Refused, s.Tokens = s.Calls+spending.Calls, s.Refused+spending.Refused, s.Tokens.Plus(t)
	price, hasPrice := prices.Of(spending.Model)
	if !hasPrice || t.Total == 0 {
		s.UnpricedTokens += t.Total
		return
	}
	if s.Cost == nil {
		s.Cost = new(float64)
	}
	*s.Cost += (float64(t.Input)*price.Input + float64(t.CacheRead)*price.CacheRead + float64(t.CacheWrite)*price.CacheWrite +
		float64(t.Output+t.Estimated)*price.Output) / 1e6
}

// Lines are a table, and what it leaves unsaid.
func (u Usage) Lines() []string {
	if u.Total.Calls+u.Total.Refused == 0 {
		return []string{"No model call is recorded."}
	}
	groups := slices.DeleteFunc(slices.Clone(UsageGroups), func(name string) bool { return !slices.Contains(u.by, name) })
	heading := append(slices.Clone(groups), "calls", "input", "cache-read", "cache-write", "output", "estimated", "total")
	if u.Total.Cost != nil {
		heading = append(heading, "cost")
	}
	rows := [][]string{strings.Fields(strings.ToUpper(strings.Join(heading, " ")))}
	for _, sum := range u.Items {
		names := map[string]string{"day": sum.Day, "task": sum.Atespace + "/" + sum.Task, "run": strconv.Itoa(sum.Run), "model": cmp.Or(sum.Model, "unknown")}
		var row []string
		for _, name := range groups {
			row = append(row, names[name])
		}
		rows = append(rows, append(row, sum.cells()...)[:len(heading)])
	}
	if len(u.Items) > 1 {
		rows = append(rows, slices.Concat([]string{"total"}, make([]string, len(groups)-1), u.Total.cells())[:len(heading)])
	}
	lines := Columns(rows)
	if u.Total.Cost != nil && u.Total.UnpricedTokens > 0 {
		lines = append(lines, fmt.Sprintf("The cost leaves out %s tokens of models that have no price in %s.", humanize.Comma(u.Total.UnpricedTokens), manifest.ConfigFile))
	}
	if u.Total.Refused > 0 {
		lines = append(lines, fmt.Sprintf("A spent budget refused %s; see `axsync requests --refused`.", display.Count(int(u.Total.Refused), "call")))
	}
	return lines
}

func (s UsageSum) cells() (cells []string) {
	t := s.Tokens
	for _, count := range []int64{s.Calls, t.Input, t.CacheRead, t.CacheWrite, t.Output, t.Estimated, t.Total} {
		cells = append(cells, humanize.Comma(count))
	}
	if s.Cost == nil {
		return append(cells, "-")
	}
	return append(cells, strconv.FormatFloat(*s.Cost, 'f', 4, 64))
}
