// Package traffic compares what tasks may reach with what they did reach: it says what a plan's
// revocations would cut, and which rules recent traffic needs. It does no I/O.
package traffic

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

// Recent is how far back a plan looks.
const Recent = 7 * 24 * time.Hour

// Log is a target's traffic in a span of time.
type Log struct {
	// From is no earlier than the start of the target's log.
	From, To time.Time
	byTask   map[manifest.Key][]substrate.HostTraffic
	// cut has the tasks of which some hosts are missing.
	cut map[manifest.Key]bool
}

// NewLog leaves out what was last seen before from. Sums are by day, so the rest may count a few hours more.
func NewLog(traffic substrate.Traffic, from, to time.Time) Log {
	l := Log{From: later(from, traffic.KeptSince), To: to, byTask: map[manifest.Key][]substrate.HostTraffic{}, cut: map[manifest.Key]bool{}}
	for _, host := range traffic.Hosts {
		if !host.Last.Before(from) {
			l.byTask[host.Task] = append(l.byTask[host.Task], host)
		}
	}
	for _, task := range traffic.CutTasks {
		l.cut[task] = true
	}
	return l
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (l Log) isSilent(task manifest.Key) bool { return len(l.byTask[task]) == 0 && !l.cut[task] }

// asked is one kind of request, as rules judge it.
type asked struct {
	egress.Request
	substrate.Use
}

// requestsTo reads a host's uses. They are not whole if the log lacks some, or if rules would
// look deeper into one than the gateway did at the time.
func requestsTo(host substrate.HostTraffic, rules *egress.Requests) (requests []asked, isWhole bool) {
	beganEarlier := host.Requests == 0 && !host.Last.IsZero()
	isWhole = !host.UsesCut && host.Connections == 0 && !beganEarlier
	for _, use := range host.Uses {
		request, isClear := requestOf(use)
		if !isClear || rules.IsInDoubt(request) || use.Method == http.MethodPost && rules.HasToolsAt(request) {
			isWhole = false
			continue
		}
		requests = append(requests, asked{request, use})
	}
	return requests, isWhole
}

// requestOf undoes egress.Request.String, which gave the action.
func requestOf(use substrate.Use) (_ egress.Request, isClear bool) {
	words := append(strings.Fields(use.Action), "", "", "")
	kind, path := egress.Kind(words[0]), use.Path
	if path == "" {
		path = "/"
	}
	if kind == egress.Fetch || kind == egress.Push {
		request, err := egress.GitRequest(kind, "/"+words[1])
		ref, refErr := url.PathUnescape(words[2])
		if err == nil && ref != "" {
			request, err = request.To(egress.FullRef(ref))
		}
		return request.Masked(), err == nil && refErr == nil
	}
	method := use.Method
	if kind == egress.WebSocket {
		method = egress.WebSocket
	}
	request, err := egress.NewRequest(method, path, "")
	if err != nil || request.Kind != egress.Plain {
		return request, false
	}
	request = request.Masked()
	if slices.Contains([]egress.Kind{egress.Plain, egress.WebSocket}, kind) {
		return request, true
	}
	// A name may be empty, or end in a space, so the text is checked by writing it again.
	name, _ := url.PathUnescape(words[1])
	for _, read := range []egress.Request{request.AsMCP(), request.Calling(name)} {
		if read.String() == use.Action {
			return read, true
		}
	}
	return request, false
}
