package report

import (
	"testing"
	"time"

	"github.com/axsync/axsync/plan"
)

func TestUseText(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for want, use := range map[string]plan.Use{
		"3 tasks made 1,204 requests to it in the last 7 days, the last 2 minutes ago": {From: now.Add(-7 * day), Tasks: 3, Requests: 1204, Last: now.Add(-2 * time.Minute)},
		"1 task made at least 1 request and 2 connections to it in the last 47 hours, the last just now": {
			From: now.Add(time.Second - 2*day), Tasks: 1, Requests: 1, Connections: 2, Last: now, Incomplete: true,
		},
		"unused for 7 days": {From: now.Add(-7 * day)},
		"unused for 6 days; 2 tasks reached no host at all":           {From: now.Add(time.Second - 7*day), SilentTasks: 2},
		"unused so far, in less than an hour of log":                  {From: now.Add(-time.Minute)},
		"use not known: the log does not show all that its tasks did": {From: now.Add(-7 * day), Incomplete: true},
	} {
		use.To = now
		if got := UseText(use); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
