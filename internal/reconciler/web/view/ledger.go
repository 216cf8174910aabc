package view

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/traffic"
)

// The reads in this file fail with substrate.ErrNoLedger on a cluster.

const (
	// UsageDays is how far back tokens are summed.
	UsageDays = 30
	// RecentRequests is how many entries of the request log are shown for a task.
	RecentRequests = 20

	day = 24 * time.Hour
)

// Usage is the tokens of the last UsageDays.
type Usage struct {
	Total report.UsageSum
	// Days has every day, and ends with today in UTC. Tasks and Models start with the largest.
	Days, Tasks, Models []report.UsageSum
}

// Activity is what the gateway has seen of one task, which may be deleted.
type Activity struct {
	*Usage
	// Requests is newest first.
	Requests []substrate.Request
}

// Usage covers the fleet's tasks, and those that were deleted from its atespaces.
func (v *View) Usage(s *Snapshot, maxAge time.Duration) (*Usage, error) {
	return orLast(v.usage.get(maxAge, func(ctx context.Context) (*Usage, error) {
		return v.readUsage(ctx, substrate.Scope{Atespaces: s.atespaces}, func(spending substrate.Spending) bool {
			return len(s.atespaces) == 0 || s.foreign[spending.Task]
		})
	}))
}

// orLast makes do with the last sums while a large fleet's next ones are being read.
func orLast[T any](last *T, err error) (*T, error) {
	if last != nil && errors.Is(err, errSlow) {
		return last, nil
	}
	return last, err
}

func (v *View) readUsage(ctx context.Context, scope substrate.Scope, isForeign func(substrate.Spending) bool) (*Usage, error) {
	scope.Since = time.Now().UTC().Truncate(day).Add(-(UsageDays - 1) * day)
	spendings, err := v.target.Substrate.Usage(ctx, scope)
	if err != nil {
		return nil, err
	}
	spendings = slices.DeleteFunc(spendings, isForeign)
	largestFirst := func(by string) []report.UsageSum {
		sums := report.NewUsage(spendings, []string{by}, nil).Items
		slices.SortStableFunc(sums, func(a, b report.UsageSum) int { return cmp.Compare(b.Tokens.Total, a.Tokens.Total) })
		return sums
	}
	byDay := report.NewUsage(spendings, []string{"day"}, nil)
	usage := &Usage{Total: byDay.Total, Days: make([]report.UsageSum, UsageDays), Tasks: largestFirst("task"), Models: largestFirst("model")}
	for i := range usage.Days {
		usage.Days[i].Day = scope.Since.Add(time.Duration(i) * day).Format(time.DateOnly)
		for _, sum := range byDay.Items {
			if sum.Day == usage.Days[i].Day {
				usage.Days[i] = sum
			}
		}
	}
	return usage, nil
}

// Activity reads the ledger for one task.
func (v *View) Activity(key manifest.Key, maxAge time.Duration) (*Activity, error) {
	return v.activity.get(key, maxAge, func(ctx context.Context, _ *Activity) (*Activity, error) {
		scope := substrate.Scope{Tasks: []manifest.Key{key}}
		usage, err := v.readUsage(ctx, scope, func(substrate.Spending) bool { return false })
		if err != nil {
			return nil, err
		}
		requests, _, err := v.target.Substrate.Requests(ctx, substrate.RequestQuery{Scope: scope, Last: RecentRequests})
		slices.Reverse(requests)
		return &Activity{usage, requests}, err
	})
}

// Traffic is what the fleet's tasks have reached lately.
func (v *View) Traffic(s *Snapshot, maxAge time.Duration) (*traffic.Log, error) {
	return orLast(v.traffic.get(maxAge, func(ctx context.Context) (*traffic.Log, error) {
		from := time.Now().UTC().Add(-traffic.Recent)
		seen, err := v.target.Substrate.Traffic(ctx, substrate.Scope{Atespaces: s.atespaces, Since: from}, false)
		return new(traffic.NewLog(seen, from, time.Now().UTC())), err
	}))
}
