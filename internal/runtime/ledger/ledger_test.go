package ledger

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/charmbracelet/log"
	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate/extras"
)

var noon = time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC)

type rig struct {
	*Ledger
	t       testing.TB
	elapsed atomic.Int64
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t}
	r.openIn(t.TempDir())
	return r
}

func (r *rig) openIn(dir string) {
	opened, err := open(dir, log.New(io.Discard), func() time.Time { return noon.Add(time.Duration(r.elapsed.Load())) })
	testbed.Check(r.t, err)
	r.t.Cleanup(func() { _ = opened.Close() })
	r.Ledger = opened
}

func (r *rig) restart() {
	testbed.Check(r.t, r.Close())
	r.openIn(r.dir)
}

func (r *rig) run(task string, number int) *Run {
	run, err := r.Run(task, RunID{fmt.Sprint(task, number), number})
	testbed.Check(r.t, err)
	return run
}

func (r *rig) get(run *Run, host, path string, actions ...string) {
	entry := &extras.Request{Time: r.now().UnixNano(), Host: host, Port: 443, Tls: true, Method: "GET", Path: path, Actions: actions}
	run.Begin(entry)
	run.End(entry)
}

func (r *rig) entries(query *extras.ListRequestsRequest) (lines []string, cursor int64) {
	found, err := r.Requests(r.t.Context(), query)
	testbed.Check(r.t, err)
	for _, e := range found.Requests {
		lines = append(lines, fmt.Sprint(e.Task, " ", e.Run, " ", e.Host, e.Path))
	}
	return lines, found.Cursor
}

func (r *rig) traffic(since time.Duration) *extras.Traffic {
	traffic, err := r.Traffic(&extras.ListTrafficRequest{Scope: &extras.Scope{Since: r.now().Add(-since).UnixNano()}, WithUses: true})
	testbed.Check(r.t, err)
	return traffic
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEntriesAreFilteredAndFollowed(t *testing.T) {
	r := newRig(t)
	for i, task := range []string{"a/one", "a/two", "b/one"} {
		r.elapsed.Add(int64(time.Minute))
		r.get(r.run(task, i+1), fmt.Sprintf("h%d.x.test", i), "/\x1b[2J")
	}
	r.run("b/one", 3).Log(&extras.Request{Time: r.now().UnixNano() + 1, Host: "evil.test", Refused: "NotInPolicy"})
	all := []string{`a/one 1 h0.x.test/\x1b[2J`, `a/two 2 h1.x.test/\x1b[2J`, `b/one 3 h2.x.test/\x1b[2J`, "b/one 3 evil.test"}
	r.restart()
	for query, want := range map[*extras.ListRequestsRequest][]string{
		{Last: 9}:                    all,
		{Last: 2}:                    all[2:],
		{Last: 9, Run: 2}:            all[1:2],
		{Last: 9, Host: "*.x.test"}:  all[:3],
		{Last: 9, OnlyRefused: true}: all[3:],
		{Last: 9, Scope: &extras.Scope{Atespaces: []string{"a"}}}:  all[:2],
		{Last: 9, Scope: &extras.Scope{Tasks: []string{"a/one"}}}:  all[:1],
		{Last: 9, Scope: &extras.Scope{Since: r.now().UnixNano()}}: all[2:],
	} {
		got, _ := r.entries(query)
		same(t, got, want)
	}
	_, cursor := r.entries(&extras.ListRequestsRequest{})
	for _, host := range []string{"next.test", "last.test"} {
		r.get(r.run("a/one", 1), host, "/")
		var got []string
		got, cursor = r.entries(&extras.ListRequestsRequest{Cursor: cursor})
		same(t, got, []string{"a/one 1 " + host + "/"})
	}
}

func TestANoisyTaskLosesOnlyItsOwnEntriesAndNoCount(t *testing.T) {
	r := newRig(t)
	r.sizes.maxTask, r.sizes.maxAll = 20<<10, 30<<10
	r.get(r.run("a/quiet", 1), "x.test", "/once")
	for i := range 4000 {
		r.get(r.run(fmt.Sprint("a/noisy", i%2), 1), "x.test", fmt.Sprint("/", i))
		if i%50 == 0 {
			r.save()
		}
	}
	got, _ := r.entries(&extras.ListRequestsRequest{Last: 10000})
	if all := strings.Join(got, "\n"); len(got) > 1000 || !strings.Contains(all, "/once") || !strings.Contains(all, "/3999") {
		t.Errorf("kept %d entries", len(got))
	}
	var stored int64
	testbed.Check(t, r.db.QueryRow(`SELECT sum(size) FROM chunks`).Scan(&stored))
	if stored > r.sizes.maxAll {
		t.Errorf("the log has %d bytes", stored)
	}
	var sums []string
	for _, h := range r.traffic(day).Hosts {
		sums = append(sums, fmt.Sprint(h.Task, " ", h.Requests, len(h.Uses), h.UsesCut))
	}
	same(t, sums, []string{"a/noisy0 2000 500 true", "a/noisy1 2000 500 true", "a/quiet 1 1 false"})
}

func TestSumsGoOnOverRestartsAndDays(t *testing.T) {
	r := newRig(t)
	for range 10 {
		r.get(r.run("a/one", 1), "git.test", "/app", "push app one", "push app two")
		r.restart()
		r.get(r.run("a/one", 1), "git.test", "/app", "push app one")
		r.elapsed.Add(int64(day))
	}
	week := r.traffic(7 * day)
	host := week.Hosts[0]
	same(t, []int64{week.KeptSince, host.Requests, host.Last, host.Uses[0].Count, host.Uses[1].Count},
		[]int64{noon.UnixNano(), 14, noon.Add(9 * day).UnixNano(), 14, 7})

	open := &extras.Request{Time: r.now().UnixNano(), Host: "db.test", Port: 5432}
	r.run("a/one", 1).Begin(open)
	r.elapsed.Add(int64(40 * day))
	later := r.traffic(100 * day)
	if len(later.Hosts) != 1 || later.Hosts[0].Last != r.now().UnixNano() || later.KeptSince <= noon.Add(10*day).UnixNano() {
		t.Errorf("only the open connection should be left, as in use: %v", later)
	}
}

func TestUsesAreThoseSinceTheTimeThatWereNotRefused(t *testing.T) {
	r := newRig(t)
	run := r.run("a/one", 1)
	r.get(run, "api.test", "/old")
	unread := &extras.Request{Time: r.now().UnixNano(), Host: "api.test", Port: 443, Tls: true}
	run.Begin(unread)
	run.End(unread)
	r.elapsed.Add(int64(time.Hour))
	r.get(run, "api.test", "/new")
	refused := &extras.Request{Time: r.now().UnixNano(), Host: "api.test", Port: 443, Tls: true, Method: "POST", Path: "/refused"}
	run.Begin(refused)
	run.Withdraw(refused)
	run.End(refused)
	for since, want := range map[time.Duration]string{2 * time.Hour: "1 /new /old", time.Minute: "0 /new"} {
		hosts := r.traffic(since).Hosts
		got := fmt.Sprint(hosts[0].Connections)
		for _, use := range hosts[0].Uses {
			got += " " + use.Path
		}
		same(t, got, want)
	}
}

func TestATaskWithTooManyHostsIsNamed(t *testing.T) {
	r := newRig(t)
	run := r.run("a/crawler", 1)
	for i := range maxHosts + 5 {
		r.get(run, fmt.Sprintf("h%d.test", i), "/"+strings.Repeat("x", maxTextBytes))
	}
	traffic := r.traffic(day)
	same(t, fmt.Sprint(traffic.CutTasks, len(traffic.Hosts), traffic.Hosts[0].UsesCut), "[a/crawler] 2000 true")
}

func TestADamagedLedgerIsRefusedWithTheWayOut(t *testing.T) {
	dir := t.TempDir()
	testbed.Check(t, os.WriteFile(filepath.Join(dir, fileName), []byte(strings.Repeat("damage", 1000)), 0o600))
	if _, err := Open(dir, log.New(io.Discard)); err == nil || !strings.Contains(err.Error(), "move "+dir+" away") {
		t.Errorf("got %v", err)
	}
}

func BenchmarkRecordingARequest(b *testing.B) {
	r := newRig(b)
	run := r.run("a/one", 1)
	for b.Loop() {
		r.get(run, "api.github.com", "/repos/acme/app/issues/1234/comments")
	}
	r.save()
}
