package traffic

import (
	"fmt"
	"strings"
	"testing/fstest"
	"time"

	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/substrate"
)

var now = time.Date(2030, 6, 10, 12, 0, 0, 0, time.UTC)

type failer interface {
	Helper()
	Fatalf(format string, values ...any)
}

func object(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: ax.io/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func gatewayOf(rules, entry string) string {
	return object("Gateway", "g", "egress: "+rules) +
		"---\napiVersion: axsync.io/v1\nkind: Settings\nmetadata: {name: s}\nspec: {gateways: [{match: {name: g}, " + entry + "}]}\n"
}

func allow(hosts string) string { return "{allowlist: {hosts: [" + hosts + "]}}" }

var twoTasks = object("Task", "a", "gateway: {name: g}") + object("Task", "b", "gateway: {name: g}")

func tryLoad(text string) manifest.Result {
	return manifest.NewLoader(manifest.Options{}).Load(fstest.MapFS{"fleet.yaml": {Data: []byte(text)}})
}

func load(t failer, text string) *manifest.Fleet {
	t.Helper()
	result := tryLoad(text)
	if len(result.Errors) > 0 {
		t.Fatalf("%v in\n%s", result.Errors, text)
	}
	return result.Fleet
}

func task(name string) manifest.Key {
	return manifest.Key{Kind: manifest.KindTask, Atespace: "default", Name: name}
}

// reached is a task's traffic a minute ago: with no uses, one connection. A use is "METHOD PATH", and an action may follow.
func reached(name, host string, port int, uses ...string) substrate.HostTraffic {
	h := substrate.HostTraffic{Task: task(name), Host: host, Port: port, TLS: port == 443, Last: now.Add(-time.Minute), Requests: int64(len(uses))}
	if uses == nil {
		h.Connections = 1
	}
	for _, use := range uses {
		words := append(strings.SplitN(use, " ", 3), "")
		h.Uses = append(h.Uses, substrate.Use{Method: words[0], Path: words[1], Action: words[2], Count: 1, Last: h.Last})
	}
	return h
}

func logOf(hosts ...substrate.HostTraffic) Log {
	return NewLog(substrate.Traffic{Hosts: hosts}, now.Add(-Recent), now)
}
