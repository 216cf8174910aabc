package main

import (
	"testing"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
)

func TestACommentSaysWhatIsUsedButNotToAFork(t *testing.T) {
	f := newHostedFleet(t)
	_, stop := f.follow()
	revoke := edits{"gateway.yaml": gatewayYAML("a.example.com", "b.example.com", "c.example.com")}
	own, _ := f.open("own", false, revoke)
	holds(t, becomes(t, "Loses", f.comment(own)), "**Use when planned:** `d.example.com:443`: unused so far", "1 task reached no host at all")
	fork, head := f.open("fork", true, edits{"gateway.yaml": gatewayYAML("a.example.com")})
	holds(t, becomes(t, "Loses", f.comment(fork)), "!Use when planned", "!unused")
	stop()
	job := f.step(githubtest.BotToken, f.checkOut(fork, head, true))
	holds(t, f.axsync(0, job.env, "plan", "--local", "-o", "markdown"), "Loses", "!unused")
}
