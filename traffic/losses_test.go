package traffic

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/substrate"
)

// planOf has both tasks, which were made at created, go from one Gateway to another.
func planOf(t *testing.T, before, after string, created time.Time) *plan.Plan {
	had, wanted := load(t, before+twoTasks), load(t, after+twoTasks)
	p := &plan.Plan{}
	for key, next := range wanted.Tasks.All() {
		change := &plan.Change{Key: key, Action: plan.Update, Cause: plan.Git}
		change.Egress = plan.Egress{Change: egress.Compare(had.Tasks.Get(key).Egress, next.Egress), Gateway: "g"}
		p.Steps = append(p.Steps, &plan.Step{
			Key: key, Change: change, Actor: &substrate.Actor{Created: created}, Move: &lifecycle.Move{Goal: lifecycle.Goal{Egress: next.Egress}},
		})
	}
	return p
}

func TestLosses(t *testing.T) {
	const api = "{host: api.test}"
	hosts := func(list string) string { return gatewayOf(allow(list), "") }
	rules := func(list string) string { return gatewayOf(allow(api), "requests: [{host: api.test, "+list+"}]") }
	edited := func(host substrate.HostTraffic, edit func(*substrate.HostTraffic)) substrate.HostTraffic {
		edit(&host)
		return host
	}
	elsewhere := []substrate.HostTraffic{reached("a", "elsewhere.test", 443), reached("b", "elsewhere.test", 443)}
	for name, c := range map[string]struct {
		before, after string
		hosts         []substrate.HostTraffic
		want          plan.Use
	}{
		"a host": {hosts(api), hosts(""), []substrate.HostTraffic{reached("a", "api.test", 443, "GET /", "GET /x"), reached("b", "api.test", 443), reached("b", "api.test", 80)},
			plan.Use{Entry: "api.test:443", Tasks: 2, Requests: 2, Connections: 1}},
		"a host last used before the week": {hosts(api), hosts(""),
			[]substrate.HostTraffic{edited(reached("a", "api.test", 443), func(h *substrate.HostTraffic) { h.Last = now.Add(-Recent - time.Hour) })},
			plan.Use{Entry: "api.test:443"}},
		"a connection that is older than the week and open": {hosts(api), hosts(""),
			[]substrate.HostTraffic{edited(reached("a", "api.test", 443), func(h *substrate.HostTraffic) { h.Connections = 0 })},
			plan.Use{Entry: "api.test:443", Tasks: 1, Connections: 1}},
		"a wildcard, less what stays": {hosts("{host: '*.x.test'}"), hosts("{host: a.x.test}"),
			[]substrate.HostTraffic{reached("a", "a.x.test", 443), reached("b", "b.x.test", 443), reached("b", "c.x.test", 443)},
			plan.Use{Entry: "*.x.test:443", Tasks: 1, Connections: 2}},
		"plain TCP": {gatewayOf(allow(""), "tcp: ['db.test:5432']"), hosts("{host: db.test, port: 5432}"), []substrate.HostTraffic{reached("a", "db.test", 5432)},
			plan.Use{Entry: "db.test:5432 tcp", Tasks: 1, Connections: 1}},
		"a request rule, less what stays": {rules("allow: ['GET /a/**', 'GET /b']"), rules("allow: ['GET /a/1', 'GET /b']"),
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /a/1", "GET /a/2", "GET /b")},
			plan.Use{Entry: "api.test:443 GET /a/**", Tasks: 1, Requests: 1}},
		"a request rule whose uses were cut": {rules("allow: ['GET /a', 'GET /b']"), rules("allow: ['GET /b']"),
			[]substrate.HostTraffic{edited(reached("a", "api.test", 443, "GET /b"), func(h *substrate.HostTraffic) { h.UsesCut = true })},
			plan.Use{Entry: "api.test:443 GET /a", Incomplete: true}},
		"a pattern for what is masked": {rules("allow: ['GET /a/*', 'GET /b']"), rules("allow: ['GET /b']"),
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /a/***")}, plan.Use{Entry: "api.test:443 GET /a/*", Tasks: 1, Requests: 1}},
		"a rule that may spell out what is masked": {rules("allow: ['GET /a/x', 'GET /b']"), rules("allow: ['GET /b']"),
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /a/***")}, plan.Use{Entry: "api.test:443 GET /a/x", Incomplete: true}},
		"a branch": {rules("git: [{repo: o/r, push: [main, 'agent/*']}]"), rules("git: [{repo: o/r, push: ['agent/*']}]"),
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /o/r/info/refs push o/r", "POST /o/r/git-receive-pack push o/r main", "POST /o/r/git-receive-pack push o/r agent/x")},
			plan.Use{Entry: "api.test:443 push o/r main", Tasks: 1, Requests: 1}},
		"a tool": {rules("tools: [read, write]"), rules("tools: [read]"),
			[]substrate.HostTraffic{reached("a", "api.test", 443, "POST /mcp mcp /mcp", "POST /mcp tool read /mcp")},
			plan.Use{Entry: "api.test:443 tool write"}},
		"a host's first rules": {hosts(api), rules("allow: ['GET /a']"),
			[]substrate.HostTraffic{reached("a", "api.test", 443, "GET /a", "GET /a WEBSOCKET /a"), reached("b", "api.test", 443)},
			plan.Use{Entry: "api.test:443 other requests", Tasks: 1, Requests: 1, Incomplete: true}},
	} {
		t.Run(name, func(t *testing.T) {
			c.want.Gateway, c.want.From, c.want.To = "default/g", now.Add(-Recent), now
			if c.want.Tasks > 0 {
				c.want.Last = now.Add(-time.Minute)
			}
			got := logOf(append(c.hosts, elsewhere...)...).Losses(planOf(t, c.before, c.after, time.Time{}))
			if difference := cmp.Diff([]plan.Use{c.want}, got); difference != "" {
				t.Error(difference)
			}
		})
	}
}

func TestUnusedClaimsNoMoreThanIsKnown(t *testing.T) {
	dayAgo := now.Add(-24 * time.Hour)
	lose := func(seen substrate.Traffic, created time.Time) plan.Use {
		p := planOf(t, gatewayOf(allow("{host: api.test}"), ""), gatewayOf(allow(""), ""), created)
		return NewLog(seen, now.Add(-Recent), now).Losses(p)[0]
	}
	if use := lose(substrate.Traffic{KeptSince: dayAgo}, time.Time{}); use.From != dayAgo || use.SilentTasks != 2 {
		t.Errorf("with a new log: %+v", use)
	}
	if use := lose(substrate.Traffic{}, dayAgo); use.From != dayAgo {
		t.Errorf("with new tasks: %+v", use)
	}
	if use := lose(substrate.Traffic{CutTasks: []manifest.Key{task("a")}}, time.Time{}); !use.Incomplete || use.SilentTasks != 1 {
		t.Errorf("with a cut log: %+v", use)
	}
}
