package page_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/axsync/axsync/internal/reconciler/github/githubtest"
	"github.com/axsync/axsync/internal/reconciler/web/page"
	"github.com/axsync/axsync/internal/reconciler/web/view"
	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/substrate"
	"github.com/axsync/axsync/substrate/extras"
)

// TestPictures photographs every screen into $AXSYNC_TEST_PICTURES, for a fleet of
// $AXSYNC_TEST_TASKS. The earlier days of the chart are made up.
func TestPictures(t *testing.T) {
	directory := os.Getenv("AXSYNC_TEST_PICTURES")
	if directory == "" {
		t.Skip("AXSYNC_TEST_PICTURES names no directory")
	}
	f, b, host := newFleet(t), newBrowser(t), githubtest.New(t)
	tasks := must(strconv.Atoi(cmp.Or(os.Getenv("AXSYNC_TEST_TASKS"), "63")))
	f.replace("axsync.yaml", "count: 60", fmt.Sprint("count: ", max(1, tasks-3)))
	if tasks == 3 {
		f.replace("tasks.yaml", "---\napiVersion: ax.io/v1alpha1\nkind: Task\nmetadata: {name: nightly-digest}\nspec: {gateway: {name: research}, command: [digest], suspend: true}\n", "")
	}
	f.replace("tasks.yaml", `[echo, "`+markup+`"]`, "[claude, -p, Triage the new issues]")
	f.Git("commit", "--all", "--amend", "--no-edit")
	f.limit()
	proxy := testbed.NewProxy(t, f.home.ControlSocket())
	proxy.Hook(func(call *testbed.Call) error { return addEarlierDays(call, tasks-3) })
	f.viewed = must(substrate.Dial(substrate.Config{Address: proxy.Address}))
	defer f.viewed.Close()
	r := f.followAt(f.Dir, page.Config{Access: page.Access{Token: token}}, host)
	for status := ""; !strings.Contains(status, "In sync"); time.Sleep(time.Second) {
		_, status = r.get("")
	}
	f.edit("gateways.yaml", "proxy.example.com", "proxy.golang.org", "Let the coding agents fetch modules")
	r.shows("history", "fetch modules")
	f.pull(host, 1, "gateways.yaml", "{host: arxiv.org,", "{host: pypi.org}, {host: arxiv.org,")
	r.shows("", "In sync", "Agents gain reach")
	f.finish(42, "review-0")
	r.shows("", "1 task failed")
	if tasks < 1000 {
		f.call(triageRequests("/repos/acme/app"))
		r.shows("task?name=triage", "RequestNotAllowed", "Ready True")
		r.shows("", "1 task failed", "!cannot")
	}

	for _, path := range r.screens(f) {
		began := time.Now()
		_, source := r.get(path)
		first := time.Since(began)
		r.get(path)
		t.Logf("/%s: %d bytes, in %s and then in %s", path, len(source), first, time.Since(began)-first)
		name, _, _ := strings.Cut(cmp.Or(path, "overview"), "?")
		r.shows(path, "!not answered yet")
		b.open(r, path)
		for _, width := range []int64{phone, desktop} {
			b.do(chromedp.EmulateViewport(width, 400))
			b.finds(fits)
			for _, scheme := range []string{"light", "dark"} {
				b.prefer(scheme)
				file := filepath.Join(directory, fmt.Sprintf("%s-%d-%s.png", name, width, scheme))
				testbed.Check(t, os.WriteFile(file, must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100))), 0o644))
			}
		}
	}
}

func addEarlierDays(call *testbed.Call, reviewers int) error {
	err := call.Forward()
	usage, isUsage := call.Reply.(*extras.Usage)
	request, _ := call.Request.(*extras.ListUsageRequest)
	if !isUsage || request.ActorUid != "" {
		return err
	}
	names := []string{"default/triage"}
	for i := 0; i < reviewers && len(request.Scope.Tasks) == 0; i++ {
		names = append(names, fmt.Sprint("default/review-", i))
	}
	for _, name := range names {
		for age := int64(1); age < view.UsageDays; age++ {
			usage.Spendings = append(usage.Spendings, &extras.Spending{
				Task: name, Day: time.Now().UTC().Truncate(24*time.Hour).AddDate(0, 0, -int(age)).UnixNano(), Model: "claude-sonnet-4-5",
				Calls: 40, Tokens: &extras.Tokens{Input: 200_000 + age*age*73_331%900_000, CacheRead: 310_400, Output: 41_250},
			})
		}
	}
	return err
}
