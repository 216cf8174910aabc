package source

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/manifest"
)

func repoWithTask(t testing.TB, name string) *testbed.Repo {
	repo := testbed.NewRepo(t)
	repo.Write(name+".yaml", taskText(name))
	repo.Commit("First")
	return repo
}

// pin commits a submodule at the module's HEAD, with no checkout.
func pin(repo *testbed.Repo, dir, url string, module *testbed.Repo) string {
	repo.Git("config", "--file", ".gitmodules", "submodule."+dir+".path", dir)
	repo.Git("config", "--file", ".gitmodules", "submodule."+dir+".url", url)
	repo.Git("update-index", "--add", "--cacheinfo", "160000,"+module.Git("rev-parse", "HEAD")+","+dir)
	repo.Git("add", ".gitmodules")
	repo.Git("commit", "--message", "Pin "+dir)
	return repo.Git("rev-parse", "HEAD")
}

// serveSideBySide serves each repository at /NAME.
func serveSideBySide(t *testing.T, repos map[string]*testbed.Repo) *httpServer {
	mux := http.NewServeMux()
	for name, repo := range repos {
		mux.Handle("/"+name+"/", http.StripPrefix("/"+name, repo.Handler()))
	}
	server := &httpServer{backend: mux}
	server.Server = httptest.NewServer(server)
	t.Cleanup(server.Close)
	return server
}

func TestTheLoopAndACheckoutReadSubmodules(t *testing.T) {
	t.Parallel()
	top, team, inner := repoWithTask(t, "top"), repoWithTask(t, "team"), repoWithTask(t, "inner")
	server := serveSideBySide(t, map[string]*testbed.Repo{"top": top, "team": team, "inner": inner})
	pin(team, "inner", "../inner", inner)
	first := pin(top, "teams/a", server.URL+"/team", team)
	inner.Commit("The pin is no tip any more")
	const want = "teams/a/inner/inner.yaml:inner teams/a/team.yaml:team top.yaml:top"

	git, loop := follow(t, GitOptions{URL: server.URL + "/top"}), reader{}
	testbed.Equal(t, summary(loop.poll(t, git)), want)

	laptop := testbed.NewRepo(t)
	laptop.Git("remote", "add", "origin", server.URL+"/top")
	laptop.Git("pull", "origin", "main")
	summarizes(t, openFS(t, laptop.Dir), "teams/a: error: cannot be read: it is a submodule that is not checked out")
	testbed.Equal(t, summary(loadFS(next(t, follow(t, GitOptions{URL: laptop.Dir})).FS)), want)
	laptop.Git("submodule", "update", "--init", "--recursive")
	testbed.Equal(t, summary(loadFS(openFS(t, laptop.Dir))), want)

	team.Write("team.yaml", taskText("renamed"))
	team.Git("commit", "--message", "Rename", "team.yaml")
	pin(top, "teams/a", server.URL+"/team", team)
	testbed.Equal(t, summary(loop.poll(t, git)), strings.Replace(want, ":team", ":renamed", 1))
	laptop.Git("pull", "origin", "main")
	summarizes(t, openFS(t, laptop.Dir), "and the repository pins")

	for _, repository := range []*Repository{git.Repository(), openRepo(t, laptop.Dir)} {
		earlier, err := repository.At(first)
		testbed.Check(t, err)
		testbed.Equal(t, summary(loadFS(earlier.FS)), want)
	}
}

func TestASubmoduleThatIsLeftOutIsNotFetched(t *testing.T) {
	top, vendored := repoWithTask(t, "top"), repoWithTask(t, "vendored")
	server := serveHTTP(t, vendored)
	top.Write("axsync.yaml", "exclude: [vendor]")
	top.Commit("Exclude")
	pin(top, "vendor/lib", server.URL, vendored)
	result := loadFS(next(t, follow(t, GitOptions{URL: top.Dir})).FS)
	testbed.Equal(t, summary(result), "top.yaml:top")
	testbed.Check(t, result.Fleet.ProveAbsent(taskKey("gone"), "gone.yaml"))
	testbed.Equal(t, server.login.Load(), nil)
}

func TestCredentialsGoOnlyToTheirOwnServer(t *testing.T) {
	top, own, other := repoWithTask(t, "top"), repoWithTask(t, "own"), repoWithTask(t, "other")
	home, elsewhere := serveSideBySide(t, map[string]*testbed.Repo{"top": top, "own": own}), serveHTTP(t, other)
	pin(top, "own", home.URL+"/own", own)
	pin(top, "other", elsewhere.URL, other)
	for login, options := range map[string]GitOptions{
		"x-access-token:token-secret": {URL: home.URL + "/top", Token: token},
		"me:url-secret":               {URL: strings.Replace(home.URL, "//", "//me:url-secret@", 1) + "/top"},
	} {
		files := next(t, follow(t, options)).FS
		home.login.Store("")
		testbed.Equal(t, summary(loadFS(files)), "other/other.yaml:other own/own.yaml:own top.yaml:top")
		testbed.Equal(t, []any{home.login.Load(), elsewhere.login.Load()}, []any{login, ":"})
	}
}

func TestARemoteCannotNameARepositoryOnThisMachine(t *testing.T) {
	top, private := repoWithTask(t, "top"), repoWithTask(t, "private")
	git := follow(t, GitOptions{URL: serveHTTP(t, top).URL})
	for _, url := range []string{private.Dir, "file://" + private.Dir} {
		pin(top, "m", url, private)
		_, err := fs.ReadDir(next(t, git).FS, "m")
		failsWith(t, err, "may not name one on this machine")
		testbed.Equal(t, errors.Is(err, fs.ErrNotExist), false)
	}
	summarizes(t, next(t, follow(t, GitOptions{URL: top.Dir})).FS, "m/private.yaml:private")
}

func TestASubmoduleThatCannotBeReadIsAnErrorUntilItCan(t *testing.T) {
	t.Parallel()
	top, team := repoWithTask(t, "top"), repoWithTask(t, "team")
	var isUp atomic.Bool
	backend := team.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isUp.Load() {
			http.Error(w, "down", http.StatusServiceUnavailable)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	pin(top, "team", server.URL, team)
	cache := t.TempDir()
	git, loop := follow(t, GitOptions{URL: top.Dir, CacheDir: cache}), reader{}
	isMended := func() error {
		if got := summary(loop.poll(t, git)); got != "team/team.yaml:team top.yaml:top" {
			return errors.New(got)
		}
		return nil
	}
	failsWith(t, isMended(), "team: error: cannot be read: submodule team: "+server.URL)
	stays(t, git)
	isUp.Store(true)
	testbed.Eventually(t, isMended)
	<-git.Hints()
	stays(t, git)

	testbed.Check(t, os.RemoveAll(cache))
	team.Commit("Later")
	pin(top, "team", server.URL, team)
	testbed.Eventually(t, isMended)

	top.Git("rm", "--cached", ".gitmodules")
	top.Git("commit", "--message", "Forget")
	summarizes(t, next(t, follow(t, GitOptions{URL: top.Dir})).FS, ".gitmodules does not say where it comes from")
}

func TestASlowSubmoduleHoldsUpNothingElse(t *testing.T) {
	top, team := repoWithTask(t, "top"), repoWithTask(t, "team")
	release, backend := make(chan struct{}), team.Handler()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-release
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	git, loop := follow(t, GitOptions{URL: top.Dir}), reader{}
	git.submoduleWait = 0
	loop.poll(t, git)
	top.Write("top.yaml", taskText("top")+taskText("new"))
	top.Git("add", "top.yaml")
	pin(top, "team", server.URL, team)
	result := loop.poll(t, git)
	close(release)
	testbed.Equal(t, strings.Contains(summary(result), "is still being fetched"), true)
	testbed.Equal(t, result.Readable.Tasks.Keys(), []manifest.Key{taskKey("new"), taskKey("top")})
	<-git.Hints()
	testbed.Equal(t, summary(loop.poll(t, git)), "team/team.yaml:team top.yaml:new top.yaml:top")
}

func TestNoSubmoduleIsFetchedForAFork(t *testing.T) {
	top, other := repoWithTask(t, "top"), repoWithTask(t, "other")
	base, server := top.Git("rev-parse", "HEAD"), serveHTTP(t, other)
	for i, url := range []string{server.URL, filepath.Join("..", filepath.Base(other.Dir))} {
		top.Git("reset", "--hard", base)
		merged, _, err := follow(t, GitOptions{URL: top.Dir}).Repository().Merge(base, pin(top, "m", url, other))
		testbed.Check(t, err)
		summarizes(t, merged.FS, "not fetched for a fork")
		testbed.Equal(t, fmt.Sprint(server.fetches.Load()), fmt.Sprint(i))
		summarizes(t, merged.Trusted(t.Context()).FS, "m/other.yaml:other")
	}
}
