package page_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/testbed"
)

func TestALargeApplyIsInEveryTasksHistory(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	f.edit("axsync.yaml", "count: 60", "count: 1350", "Scale up")
	r := f.follow(page.Config{})
	r.shows("", "In sync", "1,352 Running")
	commit := f.edit("gateways.yaml", "{host: api.github.com}", "{host: api.github.com}, {host: pypi.org}", "Allow packages")
	r.shows("history", "Allow packages")
	b.open(r, "task?name=review-1234", "update by git +pypi.org:443", "axsync tests", commit[:7]+" Allow packages")
	b.click("#history tbody a")
	b.reads("1–50 of 1,352")

	b.do(chromedp.EmulateViewport(phone, 800))
	b.open(r, "", "1,353 Tasks")
	b.finds(fits)
}

func TestCommitsAreFoundAndHistoryIsSearched(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	f.edit("axsync.yaml", "tasks:", "prune: {keep: 0s}\ntasks:", "Keep nothing")
	r := f.follow(page.Config{})
	r.shows("", "In sync")
	f.Write("README.md", "Words\n")
	idle := f.Commit("Write words")
	f.replace("gateways.yaml", "proxy.example.com", "new.example.com")
	f.Git("commit", "--all", "--author", "release bot <bot@example.com>", "--message", "Move the proxy")
	moved := f.Git("rev-parse", "HEAD")
	r.shows("history", "Move the proxy")
	f.edit("tasks.yaml", "name: librarian", "name: archivist", "Rename")
	r.shows("task?name=librarian", "Deleted")

	b.open(r, "task?name=librarian", "Deleted", "create by git", "Rename")
	b.open(r, page.CommitPath(moved[:7]), "Not the commit in force", "Move the proxy", "+new.example.com:443 −proxy.example.com:443")
	b.open(r, page.CommitPath(idle[:7]), "Write words", "no change by this commit")
	b.open(r, "commit?id=0123456", "No such commit")
	r.answers(http.StatusNotFound, "commit?id=0123456", "commit?id="+strings.Repeat("a", 40))

	b.open(r, "history", "Rename")
	b.do(search("Release BOT"))
	b.reads("Move the proxy", "!Rename")
	r.shows("history?host=new.example.com", "+new.example.com:443", "release bot", "!proxy.example.com", "!Rename")
	r.shows("history?task=archivist", "Rename", "!Move the proxy")
	r.shows("history?q=nobody", "Nothing in the history matches")
}

func TestEveryApplyOfAWatchedDirectoryOpens(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	f.replace("axsync.yaml", "count: 60", "count: 1")
	r := f.watch()
	r.shows("", "In sync", "The files of a watched directory")
	host := "proxy.example.com"
	for i := 1; i <= 11; i++ {
		next := fmt.Sprintf("host%d.example.com", i)
		f.replace("gateways.yaml", host, next)
		host = next
		testbed.Eventually(t, func() error {
			return has(string(must(json.Marshal(must(f.target.State.History(t.Context(), "acme", 1))))), []string{next})
		})
	}
	r.shows("history", "+"+host)
	b.open(r, "history")
	b.finds("[...document.querySelectorAll('tbody tr')].find(row => row.innerText.includes('+host1.example.com')).querySelector('a').click() ?? true")
	b.reads("uncommitted", "Object Kind", "+host1.example.com:443", "!host2")
}
