package traffic_test

import (
	"testing"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/traffic"
)

func TestTrafficCountsForTheRuleThatDecidesIt(t *testing.T) {
	to := time.Date(2030, 5, 8, 0, 0, 0, 0, time.UTC)
	from, created := to.Add(-traffic.Recent), to.Add(-time.Hour)
	busy, silent, stranger := manifest.Key{Name: "busy"}, manifest.Key{Name: "silent"}, manifest.Key{Name: "stranger"}
	policy := egress.NewPolicy([]egress.Rule{
		{Host: "*.example.com", Port: 443, Protocol: egress.Passthrough}, {Host: "api.example.com", Port: 443, Protocol: egress.HTTPS},
	})
	seen := substrate.Traffic{Hosts: []substrate.HostTraffic{
		{Task: busy, Host: "a.example.com", Port: 443, TLS: true, Connections: 2, Last: to},
		{Task: busy, Host: "b.example.com", Port: 443, TLS: true, Connections: 3, Last: created},
		{Task: stranger, Host: "api.example.com", Port: 443, TLS: true, Requests: 9, Last: to},
	}}
	uses := traffic.NewLog(seen, from, to).UseByTarget(policy, []manifest.Key{busy, silent}, created)
	testbed.Equal(t, uses, map[string]plan.Use{
		"*.example.com:443":   {From: from, To: to, Tasks: 1, Connections: 5, Last: to},
		"api.example.com:443": {From: created, To: to, SilentTasks: 1},
	})

	seen.CutTasks = []manifest.Key{busy}
	uses = traffic.NewLog(seen, from, to).UseByTarget(policy, []manifest.Key{busy}, created)
	testbed.Equal(t, uses["api.example.com:443"].Incomplete, true)
}
