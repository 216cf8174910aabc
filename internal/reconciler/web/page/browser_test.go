package page_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/axsync/axsync/internal/reconciler/report"
	"github.com/axsync/axsync/internal/reconciler/review"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/testbed"
)

type browser struct {
	ctx context.Context
	t   *testing.T
}

func newBrowser(t *testing.T) browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	if err != nil {
		testbed.Skip(t, "chromium is not installed")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(closeTab)
	return browser{ctx, t}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// finds waits until a JavaScript condition holds.
func (b browser) finds(condition string) {
	b.t.Helper()
	testbed.Eventually(b.t, func() error {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); !holds {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return errors.Join(err, fmt.Errorf("%s does not hold in:\n%s", condition, text))
		}
		return nil
	})
}

func (b browser) reads(text string) {
	b.t.Helper()
	b.finds(fmt.Sprintf("document.readyState == 'complete' && document.body.innerText.includes(%q)", text))
}

// search deletes the slash, which chromedp types even when its keydown is cancelled.
func search(text string) chromedp.Action[chromedp.Void] {
	return chromedp.KeyEvent("/" + kb.Backspace + text)
}

func (b browser) prefer(scheme string) {
	must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))
}

// photograph keeps a picture in $AXSYNC_TEST_PICTURES, if that is set.
func (b browser) photograph(name string) {
	if directory := os.Getenv("AXSYNC_TEST_PICTURES"); directory != "" {
		if err := os.WriteFile(filepath.Join(directory, name+".png"), must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))), 0o644); err != nil {
			b.t.Error(err)
		}
	}
}

func TestInABrowser(t *testing.T) {
	f := newFleet(t)
	pull := review.Open{
		Number: 7, Title: markup, Author: "contributor", Head: strings.Repeat("a", 40),
		Verdict: &report.Verdict{Headline: "Agents gain reach", Reason: "2 to update"}, Plan: "Egress\n  + pypi.org:443\n  - " + markup + "\n",
	}
	b, r := newBrowser(t), f.follow(page.Config{Pulls: func() []review.Open { return []review.Open{pull} }})
	r.shows("", "In sync", "62 Running")

	t.Log("the page changes without a reload, and keeps the focus and what was typed")
	b.do(chromedp.Navigate(r.URL), search("en.wiki"))
	b.finds("window.unreloaded = true")
	f.edit("gateways.yaml", "proxy.example.com", "docs.example.com", "Let the coding agents read the docs")
	b.finds("document.querySelector('.picture').textContent.includes('docs.example.com:443')")
	b.finds("window.unreloaded && document.activeElement.value == 'en.wiki'")

	t.Log("the keyboard is enough")
	b.do(chromedp.KeyEvent("pedia.org\r"))
	b.reads("2 tasks can reach en.wikipedia.org")
	b.do(chromedp.KeyEvent("gt"))
	b.reads("1–50 of 63")
	b.do(search("tria"))
	b.finds("document.querySelectorAll('tbody tr').length == 1")
	b.do(chromedp.KeyEvent(kb.ArrowDown + "\r"))
	b.reads(markup)

	t.Log("every page fits a phone, and follows the colour scheme")
	for _, path := range []string{"", "tasks?q=i", "task?name=triage", "reach", "history", "pull?number=7", page.CommitPath(f.Git("rev-parse", "HEAD"))} {
		name, _, _ := strings.Cut(path, "?")
		b.do(chromedp.Navigate(r.URL+"/"+path), chromedp.EmulateViewport(1160, 700))
		b.finds("document.querySelector('main h1') && !document.querySelector('main img')")
		for scheme, background := range map[string]string{"light": "rgb(245, 246, 249)", "dark": "rgb(14, 17, 23)"} {
			b.prefer(scheme)
			b.finds(fmt.Sprintf("getComputedStyle(document.body).backgroundColor == %q", background))
			b.photograph(scheme + "-" + name)
		}
		b.do(chromedp.EmulateViewport(375, 700))
		b.finds("document.documentElement.scrollWidth <= 375 && [...document.querySelectorAll('.card')].every(card => card.scrollWidth <= card.clientWidth)")
		b.photograph("phone-" + name)
	}

	t.Log("a page that is no longer current says so")
	r.Close()
	b.reads("axsync does not answer")
}

func TestABrowserStaysLiveBehindATokenAndAPrefix(t *testing.T) {
	f := newFleet(t)
	b, r := newBrowser(t), f.follow(page.Config{Access: page.Access{Token: token}})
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
}
