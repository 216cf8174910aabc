package main

import (
	"fmt"
	"net/http"
	"regexp"
	"testing"
)

func TestGiteaAReviewApprovesOnlyItsOwnChange(t *testing.T) {
	t.Parallel()
	f := newGiteaFleet(t)
	f.follow("--sandbox", "simulated")
	becomes(t, "^success", f.status(f.Git("rev-parse", "main"), syncContext))
	reviewer := f.gitea.AddUser("reviewer")
	f.gitea.Do(http.MethodPut, giteaRepo+"/collaborators/reviewer", `{"permission":"write"}`, nil)
	land := func(branch string, files edits, approved bool) func() string {
		f.Git("pull", "--quiet", "origin", "main")
		f.push(branch, files)
		number := f.open(branch, branch)
		if approved {
			f.check(f.gitea.Try(reviewer, http.MethodPost, fmt.Sprintf("%s/pulls/%d/reviews", giteaRepo, number), `{"event":"APPROVED"}`, nil))
		}
		return f.status(f.merge(number), syncContext)
	}
	const rule = "fleet: acme\npolicy: {rules: [{name: widening, for: Change, approvers: [reviewer], " +
		"requireApproval: 'change.running && size(change.egress.added) > 0'}]}\n"
	becomes(t, "^success", land("rule", edits{"axsync.yaml": rule}, false))

	becomes(t, "^success", land("reviewed", edits{"gateway.yaml": gatewayYAML("a.example.com", "new.example.com")}, true))
	holds(t, f.axsync(0, nil, "history", "--local"), "reviewer in pull request 2")

	t.Log("a change that drops the rule and breaks it is held, and a later review does not vouch for it")
	becomes(t, "^pending: needs", land("sneaky", edits{"axsync.yaml": "fleet: acme\n", "gateway.yaml": gatewayYAML("a.example.com", "new.example.com", "more.example.com")}, false))
	status := land("innocent", edits{"gateway.yaml": "# Tidy\n" + gatewayYAML("a.example.com", "new.example.com", "more.example.com")}, true)
	becomes(t, "^pending: needs.*widening", status)
	f.approveAll()
	becomes(t, "^success", status)
	if history := f.axsync(0, nil, "history", "--local"); regexp.MustCompile("pull request [34]").MatchString(history) {
		t.Errorf("a review was taken for another's change:\n%s", history)
	}
}
