package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/runtime/ledger" //nolint:depguard // a simulated task sends nothing, so its traffic is written for it
	"github.com/axsync/axsync/substrate/extras"
)

// trafficCommands gives each task twelve requests, to four of its hosts, and a model call.
func trafficCommands(l *tally, size int) {
	r, s := newRig("simulated"), shape{tasks: size, atespaces: size / 100, oneFile: true}
	defer r.close()
	l.scene = "with traffic: "
	s.write(r.fleet)
	r.run("apply", "--yes")
	r.run("local", "down")
	book := must(ledger.Open(filepath.Join(r.home, "ledger"), log.New(io.Discard)))
	for _, a := range s.agents() {
		run := must(book.Run(a.atespace+"/"+a.name, ledger.RunID{Key: a.name, Number: 1}))
		for i := range 12 {
			entry := &extras.Request{
				Time: time.Now().UnixNano(), Host: hosts[i%4], Port: 443, Tls: true, Method: "GET", Path: fmt.Sprint("/part/", i), Status: 200,
			}
			run.Begin(entry)
			run.End(entry)
		}
		charge, _ := run.Charge(egress.Meter{})
		charge.Settle("model", &extras.Tokens{Input: 1000, Output: 100})
	}
	check(book.Close())
	r.run("apply", "--yes")

	const one = "team-0/agent-000000"
	for _, words := range []string{"requests", "requests " + one, "requests --refused", "usage", "usage " + one, "tighten", "tighten --gateway team-0/agents"} {
		l.run(r, words, 0)
	}
	gateways := filepath.Join(r.fleet, "gateways.yaml")
	write(gateways, strings.Replace(string(must(os.ReadFile(gateways))), "{host: pypi.org}, ", "", 1))
	l.scene = "a revocation for 100 tasks: "
	l.run(r, "plan", 0)
}
