package substrate

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate/extras"
)

// ErrNoLedger is the answer of a target that keeps no request log and counts no tokens.
var ErrNoLedger = errors.New("this target keeps no request log and counts no tokens; only the embedded runtime does, so use --local, " +
	"and if its runtime is of an earlier release, stop that with `axsync local down`")

func (c *Client) extras() extras.ExtrasClient { return extras.NewExtrasClient(c.connection) }

// lacksExtras also takes a refusal for that: a server may check the role first, and no role has
// a method that it does not know.
func lacksExtras(err error) bool {
	return errors.Is(err, ErrNotV1) || HasCode(err, codes.PermissionDenied)
}

func ledgerError(err error) error {
	if lacksExtras(err) {
		return ErrNoLedger
	}
	return err
}

// Scope chooses what to read of a ledger, which also knows deleted tasks. A field that is empty chooses all.
type Scope struct {
	Atespaces []string
	Tasks     []manifest.Key
	Since     time.Time
}

func (s Scope) encode() *extras.Scope {
	scope := &extras.Scope{Atespaces: s.Atespaces}
	for _, task := range s.Tasks {
		scope.Tasks = append(scope.Tasks, ledgerName(task))
	}
	if s.Since.After(time.Unix(0, 0)) {
		scope.Since = s.Since.UnixNano()
	}
	return scope
}

func ledgerName(task manifest.Key) string { return task.Atespace + "/" + task.Name }

func ledgerKey(task string) manifest.Key {
	atespace, name, _ := strings.Cut(task, "/")
	return manifest.Key{Kind: manifest.KindTask, Atespace: atespace, Name: name}
}

func ledgerTime(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds).UTC() }

// Traffic is exact sums of what the gateway allowed.
type Traffic struct {
	// KeptSince is the time before which nothing is known.
	KeptSince time.Time
	// Hosts are sorted by task, host and port.
	Hosts []HostTraffic
	// CutTasks reached more hosts in a day than are kept, so no host is known to be unused by them.
	CutTasks []manifest.Key
}

// HostTraffic is what one task did with one port of a host.
type HostTraffic struct {
	Task manifest.Key
	Host string
	Port int
	TLS  bool
	// Requests were read by the gateway, and Connections were not. Both count when they begin.
	Requests, Connections int64
	// Last is now, while something is open.
	Last time.Time
	Uses []Use
	// UsesCut says that there were more uses, or longer ones, than are kept.
	UsesCut bool
}

// Use is one kind of request. The task chose its texts, which are printable ASCII.
type Use struct {
	Method, Path string
	// Action is what the request did in its own protocol, where the gateway knows that.
	Action string
	Count  int64
	Last   time.Time
}

// Traffic sums whole days, in UTC, from that of scope.Since on.
func (c *Client) Traffic(ctx context.Context, scope Scope, withUses bool) (Traffic, error) {
	reply, err := c.extras().ListTraffic(ctx, &extras.ListTrafficRequest{Scope: scope.encode(), WithUses: withUses})
	if err != nil {
		return Traffic{}, ledgerError(err)
	}
	traffic := Traffic{KeptSince: ledgerTime(reply.KeptSince)}
	for _, task := range reply.CutTasks {
		traffic.CutTasks = append(traffic.CutTasks, ledgerKey(task))
	}
	for _, h := range reply.Hosts {
		host := HostTraffic{
			Task: ledgerKey(h.Task), Host: h.Host, Port: int(h.Port), TLS: h.Tls,
			Requests: h.Requests, Connections: h.Connections, Last: ledgerTime(h.Last), UsesCut: h.UsesCut,
		}
		for _, u := range h.Uses {
			host.Uses = append(host.Uses, Use{u.Method, u.Path, u.Action, u.Count, ledgerTime(u.Last)})
		}
		traffic.Hosts = append(traffic.Hosts, host)
	}
	return traffic, nil
}
