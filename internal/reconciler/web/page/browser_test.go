package page_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	stdsync "sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/axsync/axsync/internal/testbed"
)

// chromium is started once. Each test has a window of it.
var chromium struct {
	once stdsync.Once
	ctx  context.Context
	stop func()
	err  error
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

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
	chromium.once.Do(func() {
		options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
			chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
		allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
		chromium.ctx, _ = chromedp.NewContext(allocator) // Stopping the allocator ends it.
		chromium.stop, chromium.err = stop, chromedp.Do(chromium.ctx)
	})
	testbed.Check(t, chromium.err)
	ctx, closeTab := chromedp.NewContext(chromium.ctx)
	t.Cleanup(closeTab)
	b := browser{ctx, t}
	b.do(chromedp.EmulateViewport(desktop, 800))
	// Otherwise only the newest tab is visible, and the others stop updating.
	must(chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}))
	return b
}

// The widths at which pages are checked.
const phone, desktop = 360, 1280

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// finds waits until a JavaScript condition holds.
func (b browser) finds(condition string) {
	b.t.Helper()
	await(b.t, func() error {
		if holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")); !holds {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			return errors.Join(err, fmt.Errorf("%s does not hold in:\n%s", condition, text))
		}
		return nil
	})
}

// reads waits until the visible text has each part, and none of those that start with "!".
func (b browser) reads(parts ...string) {
	b.t.Helper()
	await(b.t, func() error {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.readyState == 'complete' ? document.body.innerText : ''"))
		return errors.Join(err, has(strings.Join(strings.Fields(text), " "), parts))
	})
}

func (b browser) open(r replica, path string, parts ...string) {
	b.t.Helper()
	b.do(chromedp.Navigate(r.root + path))
	b.reads(parts...)
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.finds(fmt.Sprintf("document.querySelector(%q).click() ?? true", selector))
}

// fits holds if nothing is cut off, no cell is squeezed away, and no number is broken in two.
const fits = `document.documentElement.scrollWidth <= innerWidth
	&& [...document.querySelectorAll('.card')].every(card => card.scrollWidth <= card.clientWidth)
	&& [...document.querySelectorAll('td')].every(td => !td.textContent.trim() || !td.closest('tr').offsetParent || td.offsetWidth >= 8)
	&& [...document.querySelectorAll('.phases b, header nav a')].every(word => word.scrollWidth <= word.clientWidth && word.offsetHeight < 50)`

// search deletes the slash, which chromedp types even when its keydown is cancelled.
func search(text string) chromedp.Action[chromedp.Void] {
	return chromedp.KeyEvent("/" + kb.Backspace + text)
}

func (b browser) prefer(scheme string) {
	must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))
}
