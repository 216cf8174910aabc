package page_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/substrate/extras"
)

// limit gives triage a budget and request rules, and the digest a schedule.
func (f *fleet) limit() {
	f.edit("axsync.yaml", "tasks:", `gateways:
  - match: {name: coding}
    requests: [{host: api.github.com, allow: ["GET /repos/acme/app/**", "POST /repos/acme/app/pulls"]}]
tasks:
  - {match: {name: triage}, budget: {tokensPerRun: 2000000, tokensPerDay: 10000000}}
  - {match: {name: librarian}, schedule: "0 3 1 1 *"}`, "Limit what the agents may do")
}

func triageRequests(path string) map[string][]*extras.Request {
	return map[string][]*extras.Request{"triage": {
		{Host: "api.anthropic.com", Method: "POST", Path: "/v1/messages", Status: 200, SentBytes: 48000, ReceivedBytes: 9000,
			Model: "claude-sonnet-4-5", Tokens: &extras.Tokens{Input: 1200000, Output: 34567}},
		{Host: "api.github.com", Method: "DELETE", Path: path, Refused: "RequestNotAllowed"},
	}}
}

func TestRunsUsageAndRequests(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	f.limit()
	open := f.follow(page.Config{})
	open.shows("", "In sync")
	const secretPath = "/hooks/s3cret/" + markup
	f.call(triageRequests(secretPath))
	locked := f.follow(page.Config{Access: page.Access{Token: token}})

	open.shows("task?name=triage", "Run 1 1,234,567 of a budget of 2,000,000")
	b.open(open, "task?name=triage", "Today 1,234,567 of a budget of 10,000,000", "may send GET /repos/acme/app/**", "may send it nothing else",
		"DELETE api.github.com RequestNotAllowed", "POST api.anthropic.com Allowed 200", "!Log and output")
	b.open(open, "task?name=librarian", "Schedule", "Next slot in ", "It has not run yet")
	b.open(open, "usage", "1,234,567 in 30 days", "claude-sonnet-4-5 1 1,234,567", "triage 1 1,234,567")
	b.finds("document.querySelectorAll('.chart rect').length == 1")

	b.open(open, "reach?host=api.github.com", "61 tasks can reach api.github.com, only with the requests below", "may send POST /repos/acme/app/pulls")
	b.open(open, "reach?host=api.anthropic.com", "1 task made 1 request to it")
	b.open(open, "reach?use=unused", "proxy.example.com:443 unused so far", "!made 1 request")

	t.Log("what an agent wrote needs the token")
	if _, source := open.get("task?name=triage"); strings.Contains(source, "s3cret") {
		t.Errorf("a path is shown with no token:\n%s", source)
	}
	open.answers(http.StatusForbidden, "log?name=triage")
	b.open(locked, "task?name=triage", "DELETE api.github.com"+secretPath)
	b.finds("!document.querySelector('main img')")
	b.open(locked, "log?name=triage", "up to its last 200 lines the sandbox is simulated", "There is none to show")
}
