package ledger

import (
	"strings"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/substrate/extras"
)

// The bounds of one task's sums for one day.
const (
	maxHosts       = 2000
	maxUses        = 2000
	maxUsesForHost = 500
)

// endpoint is where traffic goes. The zero value stands for all hosts past maxHosts.
type endpoint struct {
	host string
	port int32
	tls  bool
}

func endpointOf(entry *extras.Request) endpoint { return endpoint{entry.Host, entry.Port, entry.Tls} }

type hostRow struct {
	changeFlag
	endpoint
	day, requests, connections, last int64
	uses                             int
	cut                              bool
}

func (h *hostRow) statement(task string) statement {
	return statement{`REPLACE INTO hosts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`, []any{task, h.day, h.host, h.port, h.tls, h.requests, h.connections, h.last, h.cut}}
}

type use struct {
	endpoint
	method, path, action string
}

type useRow struct {
	changeFlag
	use
	day, count, last int64
}

func (u *useRow) statement(task string) statement {
	return statement{`REPLACE INTO uses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, []any{task, u.day, u.host, u.port, u.tls, u.method, u.path, u.action, u.count, u.last}}
}

// Begin counts a request or connection that is allowed. Until End, its host counts as in use.
func (r *Run) Begin(entry *extras.Request) {
	a, to := r.account, endpointOf(entry)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open[to]++
	host := a.touch(to, entry.Time)
	if entry.Method == "" {
		host.connections++
	} else {
		host.requests++
	}
	a.countUses(host, entry, +1, entry.Time)
}

// Withdraw takes back the count of a request that was refused after it had begun.
func (r *Run) Withdraw(entry *extras.Request) {
	a := r.account
	a.mu.Lock()
	defer a.mu.Unlock()
	if host := a.touch(endpointOf(entry), entry.Time); host.requests > 0 {
		host.requests--
		a.countUses(host, entry, -1, entry.Time)
	}
}

// countUses counts a connection as the use that has no method.
func (a *account) countUses(host *hostRow, entry *extras.Request, count, now int64) {
	if len(entry.Actions) == 0 {
		a.countUse(host, entry, "", count, now)
	}
	for _, action := range entry.Actions {
		a.countUse(host, entry, action, count, now)
	}
}

// End logs an entry that has begun.
func (r *Run) End(entry *extras.Request) {
	a, to := r.account, endpointOf(entry)
	a.mu.Lock()
	a.open[to]--
	if a.open[to] == 0 {
		delete(a.open, to)
	}
	if host := a.touch(to, entry.Time+entry.Duration); entry.Method == "" {
		a.countUses(host, entry, 0, entry.Time+entry.Duration)
	}
	a.mu.Unlock()
	r.Log(entry)
}

func (a *account) touch(to endpoint, now int64) *hostRow {
	a.turnTo(dayOf(now))
	host := a.hosts[to]
	if host == nil && len(a.hosts) >= maxHosts {
		to = endpoint{}
		host = a.hosts[to]
	}
	if host == nil {
		to.host = strings.Clone(to.host)
		host = &hostRow{endpoint: to, day: a.day}
		a.hosts[to] = host
		defer a.ledger.hurry() // or a kill could leave a host that was used looking unused
	}
	host.last = max(host.last, now)
	a.change(host)
	return host
}

func (a *account) countUse(host *hostRow, entry *extras.Request, action string, count, now int64) {
	key := use{host.endpoint, printable(entry.Method, maxMethodBytes), printable(entry.Path, maxTextBytes), printable(action, maxTextBytes)}
	row := a.uses[key]
	isExact := key.method == entry.Method && key.path == entry.Path && key.action == action
	if !isExact || row == nil && (host.uses >= maxUsesForHost || len(a.uses) >= maxUses) {
		host.cut = true
		return
	}
	if row == nil {
		// The texts are parts of a request's head, which they would keep in memory.
		key.method, key.path, key.action = strings.Clone(key.method), strings.Clone(key.path), strings.Clone(action)
		row = &useRow{use: key, day: a.day}
		a.uses[key] = row
		host.uses++
	}
	row.count += count
	row.last = max(row.last, now)
	a.change(row)
}

// touchOpen marks as used now the hosts to which something is still open.
func (l *Ledger) touchOpen() {
	now := l.now().UnixNano()
	for _, a := range l.allAccounts() {
		a.mu.Lock()
		for to := range a.open {
			a.touch(to, now)
		}
		a.mu.Unlock()
	}
}

func (a *account) loadTraffic() error {
	today := []any{a.task, a.day}
	h := hostRow{day: a.day}
	err := eachRow(a.ledger.db, `SELECT host, port, tls, requests, connections, last, cut FROM hosts WHERE task = ? AND day = ?`,
		today, []any{&h.host, &h.port, &h.tls, &h.requests, &h.connections, &h.last, &h.cut}, func() bool {
			a.hosts[h.endpoint] = new(h)
			return true
		})
	if err != nil || len(a.hosts) == 0 {
		return err
	}
	u := useRow{day: a.day}
	return eachRow(a.ledger.db, `SELECT host, port, tls, method, path, action, count, last FROM uses WHERE task = ? AND day = ?`,
		today, []any{&u.host, &u.port, &u.tls, &u.method, &u.path, &u.action, &u.count, &u.last}, func() bool {
			a.uses[u.use] = new(u)
			if host := a.hosts[u.endpoint]; host != nil {
				host.uses++
			}
			return true
		})
}

// Traffic answers ListTraffic.
func (l *Ledger) Traffic(query *extras.ListTrafficRequest) (*extras.Traffic, error) {
	l.touchOpen()
	l.save()
	traffic := &extras.Traffic{KeptSince: max(l.since, (dayOf(l.now().UnixNano())-trafficDays)*int64(day))}
	args := scopeArgs(query.Scope, dayOf(query.Scope.GetSince()))
	type key struct {
		task string
		endpoint
	}
	byKey := map[key]*extras.HostTraffic{}
	var k key
	var h hostRow
	err := eachRow(l.db, `SELECT task, host, port, tls, sum(requests), sum(connections), max(last), max(cut) FROM hosts
		WHERE `+inScope(query.Scope)+` AND day >= ?3 GROUP BY 1, 2, 3, 4 ORDER BY 1, 2, 3, 4`,
		args, []any{&k.task, &k.host, &k.port, &k.tls, &h.requests, &h.connections, &h.last, &h.cut}, func() bool {
			if k.endpoint == (endpoint{}) {
				traffic.CutTasks = append(traffic.CutTasks, k.task)
				return true
			}
			byKey[k] = &extras.HostTraffic{
				Task: k.task, Host: k.host, Port: k.port, Tls: k.tls, Requests: h.requests, Connections: h.connections, Last: h.last, UsesCut: h.cut,
			}
			traffic.Hosts = append(traffic.Hosts, byKey[k])
			return true
		})
	if err != nil || !query.WithUses {
		return traffic, err
	}
	var u useRow
	return traffic, eachRow(l.db, `SELECT task, host, port, tls, method, path, action, sum(count), max(last) FROM uses
		WHERE `+inScope(query.Scope)+` AND day >= ?3 GROUP BY 1, 2, 3, 4, 5, 6, 7 ORDER BY 1, 2, 3, 4, 5, 6, 7`,
		args, []any{&k.task, &k.host, &k.port, &k.tls, &u.method, &u.path, &u.action, &u.count, &u.last}, func() bool {
			// A socket that began earlier may still be open.
			isRecent := u.last >= query.Scope.GetSince() || strings.HasPrefix(u.action, egress.WebSocket)
			switch host := byKey[k]; {
			case host == nil:
			case u.method == "" && !isRecent && host.Requests > 0:
				host.Connections = 0
			case u.method != "" && isRecent && u.count > 0:
				host.Uses = append(host.Uses, &extras.Use{Method: u.method, Path: u.path, Action: u.action, Count: u.count, Last: u.last})
			}
			return true
		})
}
