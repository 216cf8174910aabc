package clone

import (
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func TestOnlyACleanCheckoutAdvances(t *testing.T) {
	for name, c := range map[string]struct {
		work  func(checkout *testbed.Repo)
		depth int
		stays string
	}{
		"a clean one":       {work: func(*testbed.Repo) {}},
		"a shallow one":     {work: func(*testbed.Repo) {}, depth: 1},
		"a file of set-up":  {work: func(r *testbed.Repo) { r.Write("own", "x") }},
		"an edit":           {work: func(r *testbed.Repo) { r.Write("a", "mine") }, stays: "not committed"},
		"an untracked file": {work: func(r *testbed.Repo) { r.Write("notes", "mine") }, stays: "not committed"},
		"a commit":          {work: func(r *testbed.Repo) { r.Write("a", "mine"); r.Commit("Work") }, stays: "not pushed"},
		"another branch":    {work: func(r *testbed.Repo) { r.Git("checkout", "-q", "-b", "work") }, stays: "another branch"},
		"an ignored file that the branch adds": {
			work: func(r *testbed.Repo) { r.Write("new", "mine"); r.Write(".git/info/exclude", "new\n") }, stays: "adds a file",
		},
	} {
		t.Run(name, func(t *testing.T) {
			remote := testbed.NewRepo(t)
			remote.Write(".gitignore", "cache\n")
			remote.Write("a", "1")
			remote.Write("old/file", "1")
			remote.Commit("First")
			server := httptest.NewServer(remote.Handler())
			defer server.Close()
			repo, checkout := launch.Repo{URL: server.URL, Ref: "main", Depth: c.depth}, testbed.NewRepo(t)
			testbed.Check(t, Into(t.Context(), checkout.Dir, repo, nil))
			checkout.Write("cache/kept", "x")
			c.work(checkout)
			before := checkout.Git("rev-parse", "HEAD") + checkout.Git("status", "--short")

			remote.Write("a", "2")
			remote.Write("new", "2")
			remote.Remove("old/file")
			tip := remote.Commit("Second")
			for range 2 {
				err := Advance(t.Context(), checkout.Dir, repo, nil, func(path string) bool { return path == "own" })
				if why, _ := errors.AsType[Stays](err); (err == nil) != (c.stays == "") || !strings.Contains(string(why), c.stays) {
					t.Fatalf("got %v, want %q", err, c.stays)
				}
			}
			if c.stays == "" {
				testbed.Equal(t, strings.TrimSpace(checkout.Git("rev-parse", "HEAD")), tip)
				testbed.Equal(t, checkout.Git("status", "--short", "--", ":!own"), "")
			} else {
				testbed.Equal(t, checkout.Git("rev-parse", "HEAD")+checkout.Git("status", "--short"), before)
			}
			_, err := os.Stat(filepath.Join(checkout.Dir, "cache/kept"))
			testbed.Check(t, err)
		})
	}
}
