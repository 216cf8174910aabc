package page_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/reconciler/web/page"
)

func TestUpdatesKeepFocusSelectionAndTyping(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	r := f.follow(page.Config{})
	r.shows("", "In sync", "62 Running")

	b.open(r, "tasks", "librarian")
	b.do(chromedp.KeyEvent("jj"))
	b.finds("(window.unreloaded = true) && document.activeElement.innerText == 'nightly-digest'")
	b.finds("getSelection().selectAllChildren(document.activeElement.closest('tr').cells[2]) ?? true")
	f.edit("tasks.yaml", "---", "---\napiVersion: ax.io/v1alpha1\nkind: Task\nmetadata: {name: archivist}\nspec: {command: [sort]}\n---", "Add a first row")
	b.reads("archivist")
	b.finds("window.unreloaded && document.activeElement.innerText == 'nightly-digest' && getSelection().toString().trim() == 'research'")

	t.Log("a section enters above the search")
	b.open(r, "", "In sync")
	b.do(search("en.wiki"))
	f.finish(1, "triage")
	b.reads("Needs attention")
	b.do(chromedp.KeyEvent("pedia.org\r"))
	b.reads("2 tasks can reach en.wikipedia.org")

	t.Log("a pattern finds the hosts under it, and a scheme asks about its own port")
	b.open(r, "reach")
	b.do(search("*.anthropic.com"))
	b.reads("64 tasks can reach a host under *.anthropic.com.")
	b.open(r, "reach?host=ssh://git@api.github.com/x", "No task can reach api.github.com:22.")

	r.Close()
	b.reads("axsync does not answer", "!In sync")
}

func TestEveryScreenFitsAndTakesTheKeys(t *testing.T) {
	f, b, host := newFleet(t), newBrowser(t), githubtest.New(t)
	long := strings.Repeat("x", 63)
	f.replace("gateways.yaml", "proxy.example.com", long+"."+long+".example.com")
	f.replace("gateways.yaml", "name: research", "name: "+long)
	f.replace("tasks.yaml", "name: research", "name: "+long)
	f.replace("tasks.yaml", "name: research", "name: "+long)
	f.Commit(strings.Repeat(long, 3))
	r := f.followAt(f.Dir, page.Config{Access: page.Access{Token: token}}, host)
	r.shows("", "In sync")
	f.pull(host, 1, "gateways.yaml", "arxiv.org", long+".org")
	f.edit("axsync.yaml", "tasks:", "policy:\n  rules: [{name: grants, for: Change, requireApproval: 'true', message: "+strings.Repeat(long, 4)+"}]\ntasks:", "Add a rule")
	f.edit("gateways.yaml", "{host: api.github.com}", "{host: api.github.com}, {host: "+long+".example.org}", "Grant")
	r.shows("", "Waiting for approval", "axsync approve", "#1")

	for _, path := range append(r.screens(f), "nothing") {
		b.open(r, path)
		b.finds("document.querySelector('main h1') && !document.querySelector('main img')")
		for _, width := range []int64{phone, desktop} {
			b.do(chromedp.EmulateViewport(width, 800))
			b.finds(fits)
		}
		b.do(chromedp.KeyEvent("jjk"))
		b.finds("(document.activeElement.closest('tr') ?? undefined) === [...document.querySelectorAll('tbody tr')].find(row => row.offsetParent)")
		b.do(chromedp.KeyEvent("/"))
		b.finds("document.readyState == 'complete' && document.activeElement.type == 'search'")
	}
	b.do(chromedp.KeyEvent(kb.Escape + "gu"))
	b.reads("Tokens by day")
	b.do(chromedp.KeyEvent("gt"))
	b.reads("1–50 of 63")
	b.do(chromedp.KeyEvent("n"))
	b.reads("51–63 of 63")
	for scheme, background := range map[string]string{"light": "rgb(245, 246, 249)", "dark": "rgb(14, 17, 23)"} {
		b.prefer(scheme)
		b.finds(fmt.Sprintf("getComputedStyle(document.body).backgroundColor == %q", background))
	}
}

var applyLink = regexp.MustCompile(`apply\?id=\w+`)

// screens has an address for each.
func (r replica) screens(f *fleet) []string {
	_, history := r.get("history?task=triage")
	return []string{
		"", "tasks", "task?name=triage", "log?name=triage", "reach", "usage", "history",
		applyLink.FindString(history), page.CommitPath(f.Git("rev-parse", "HEAD")), "pull?number=1",
	}
}

func TestABrowserStaysLiveBehindATokenAndAPrefix(t *testing.T) {
	f, b := newFleet(t), newBrowser(t)
	r := f.follow(page.Config{Access: page.Access{Token: token}})
	proxy := httptest.NewServer(http.StripPrefix("/agents", r.Config.Handler))
	defer proxy.Close()
	b.do(chromedp.Navigate(strings.Replace(proxy.URL, "//", "//viewer:"+token+"@", 1) + "/agents/"))
	b.reads("In sync")
	f.edit("gateways.yaml", "proxy.example.com", "new.example.com", "Move the proxy")
	b.reads("Move the proxy")
	b.do(chromedp.KeyEvent("gt"))
	b.reads("1–50 of 63")
	b.do(search("tria"))
	b.finds("document.querySelectorAll('tbody tr').length == 1")
	b.do(chromedp.KeyEvent(kb.ArrowDown + "\r"))
	b.reads(markup, "Log and output")
}
