package runner

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func repoWith(t *testing.T, content string) http.Handler {
	repo := testbed.NewRepo(t)
	repo.Write("f", content)
	repo.Commit("1")
	return repo.Handler()
}

func checkout(url, dir string) launch.Repo { return launch.Repo{URL: url, Dir: dir, Ref: "main"} }

func TestNestedClonesRunInParallel(t *testing.T) {
	var both sync.WaitGroup
	both.Add(2)
	meeting := func(git http.Handler) string {
		arrive := sync.OnceFunc(both.Done)
		return serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			arrive()
			both.Wait()
			git.ServeHTTP(w, r)
		}))
	}
	workspace := &launch.Workspace{Git: []launch.Repo{checkout(meeting(repoWith(t, "i")), "lib/inner"), checkout(meeting(repoWith(t, "o")), ".")}}
	wantLine(t, t.TempDir(), "a", shell("cat f lib/inner/f", workspace), "oi")
}

func TestAServerThatDemandsMultiAckIsCloned(t *testing.T) {
	repo := checkout(serveHTTP(t, testbed.DemandMultiAck(repoWith(t, "cloned"))), ".")
	for _, repo.Depth = range []int{0, 1} {
		wantLine(t, t.TempDir(), "a", shell("cat f", &launch.Workspace{Git: []launch.Repo{repo}}), "cloned")
	}
}

func TestAKilledCloneIsMadeAgain(t *testing.T) {
	git, root, fetching := repoWith(t, "whole"), t.TempDir(), make(chan struct{})
	var stalled atomic.Bool
	url := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && !stalled.Swap(true) {
			fetching <- struct{}{}
			<-fetching
			return
		}
		git.ServeHTTP(w, r)
	}))
	spec := shell("git fsck && cat f", &launch.Workspace{Git: []launch.Repo{checkout(url, ".")}})
	first := start(t, root, launch.Assignment{Run: "a", Spec: spec})
	<-fetching
	first.kill()
	close(fetching)
	wantLine(t, root, "a", spec, "whole")
}

func TestAnExistingCheckoutIsLeftAlone(t *testing.T) {
	root := t.TempDir()
	from := func(content string) *launch.Workspace {
		return &launch.Workspace{Git: []launch.Repo{checkout(serveHTTP(t, repoWith(t, content)), "r")}}
	}
	wantLine(t, root, "a", shell("printf +edit >>r/f", from("old")), "")
	wantReasons(t, wantLine(t, root, "b", shell("cat r/f", from("new")), "old+edit"), workKept.reason)
}

func TestAFailedCloneStartsNothingUntilANewRun(t *testing.T) {
	git, root := repoWith(t, "x"), t.TempDir()
	var up atomic.Bool
	url := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !up.Load() {
			http.NotFound(w, r)
			return
		}
		git.ServeHTTP(w, r)
	}))
	spec := shell("cat f >>n; cat n", &launch.Workspace{Git: []launch.Repo{checkout(url, ".")}})
	for range 2 {
		status := boot(t, root, "a", spec, launch.StartFailed)
		wantParts(t, status.Message, "git[0]", "repository not found")
		up.Store(true)
	}
	wantLine(t, root, "b", spec, "x")
}

func TestAStopDuringSetUpIsNoFailure(t *testing.T) {
	root := t.TempDir()
	spec := shell("cat n", &launch.Workspace{Commands: []string{"printf 1 >>n", "test -e seen || { touch seen; echo waiting; sleep 600; }"}})
	first := start(t, root, launch.Assignment{Run: "a", Spec: spec})
	first.awaitLine("waiting")
	first.stop()
	wantLine(t, root, "a", spec, "1")
}

func TestGitCleanKeepsWorkAndProgress(t *testing.T) {
	root := t.TempDir()
	workspace := &launch.Workspace{Git: []launch.Repo{checkout(serveHTTP(t, repoWith(t, "x")), ".")}, Commands: []string{"printf s >>../notes/n"}}
	spec := shell("printf w >>../notes/n; git clean -qfdx; git add -A; git status --porcelain >>../notes/n; cat ../notes/n; echo", workspace)
	spec.Workspaces = append(spec.Workspaces, launch.Binding{Path: "/notes", Workspace: &launch.Workspace{}})
	wantLine(t, root, "a", spec, "sw")
	wantLine(t, root, "b", spec, "sww")
}

func TestSkills(t *testing.T) {
	root, repo := t.TempDir(), testbed.NewRepo(t)
	commit := func(text string) string {
		for _, name := range []string{"edited", "plain", "dropped"} {
			repo.Write("skills/"+name+"/SKILL.md", text)
		}
		return repo.Commit(text)
	}
	first, second := commit("1"), commit("2")
	registry := launch.Registry{URL: serveHTTP(t, repo.Handler())}
	workspace := &launch.Workspace{Git: []launch.Repo{checkout(registry.URL, ".")}, SkillRegistries: []launch.Registry{registry}}
	run := func(commit, script, want string, dirs ...string) launch.Status {
		return wantLineOf(t, root, launch.Assignment{
			Run: script, Spec: shell("cd .ax/skills; echo $(ls; cat */SKILL.md; git status --porcelain); "+script, workspace),
			Resolved: []launch.Resolution{{Query: launch.Query{Registry: registry, Skills: true}, Commit: commit, SkillDirs: dirs}},
		}, want)
	}
	wantReasons(t, run(first, "printf e >edited/SKILL.md", "dropped edited plain 111", "skills/dropped", "skills/edited", "skills/plain"), "")
	wantReasons(t, run(second, "true", "edited plain e2", "skills/edited", "skills/plain"), workKept.reason)
}

func TestRegistriesWithNoEffectAreConditions(t *testing.T) {
	mapped := launch.Registry{Provider: "p", URL: "https://registry.example"}
	spec := shell("true", &launch.Workspace{MCPRegistries: []launch.Registry{mapped}, SkillRegistries: []launch.Registry{{Provider: "q"}}})
	assignment := launch.Assignment{Run: "a", Spec: spec, Resolved: []launch.Resolution{{Query: launch.Query{Registry: mapped}}}}
	wantReasons(t, wantLineOf(t, t.TempDir(), assignment, ""), "NoMatch ProviderNotMapped")
}

func TestMCPSettings(t *testing.T) {
	root := t.TempDir()
	server := mcp.NewServer(&mcp.Implementation{Name: "tools", Version: "1"}, nil)
	url := serveHTTP(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	put(t, root, "root/.claude.json", `{"count": 9007199254740993, "mcpServers": {"mine": {"command": "own"}}}`)
	put(t, root, "root/.codex/config.toml", "model = 'm'\n")
	run := func(run string, servers ...launch.MCPServer) launch.Status {
		b := start(t, root, launch.Assignment{Run: run, Spec: launch.Spec{
			Workspaces: []launch.Binding{{Path: "/workspace", Workspace: &launch.Workspace{MCPServers: servers}}},
		}})
		defer b.stop()
		b.await(launch.Running)
		return b.until(func(s launch.Status) bool { return s.Conditions[len(s.Conditions)-1].Status != "Unknown" })
	}
	compact := func(path string) string { return strings.Join(strings.Fields(read(root, path)), "") }

	wantReasons(t, run("a", launch.MCPServer{Name: "web", Endpoint: url}, launch.MCPServer{Name: "cli", Command: "c", Args: []string{"a"}}), "HandshakeSucceeded")
	typed := []string{`"web":{"type":"http","url":"` + url + `"}`, `"cli":{"args":["a"],"command":"c","type":"stdio"}`}
	wantParts(t, compact("run/ax/mcp.json"), typed...)
	wantParts(t, compact("root/.claude.json"), append(typed, "9007199254740993", `"mine":{"command":"own"}`)...)
	wantParts(t, compact("root/.gemini/settings.json"), `"cli":{"args":["a"],"command":"c","env":{`, `"PATH":"$PATH"`, `"web":{"httpUrl":"`+url+`"}`)
	wantParts(t, compact("root/.codex/config.toml"), "model='m'", "[mcp_servers.web]url='"+url+"'", "[mcp_servers.cli]args=['a']command='c'")

	const commented = "// mine\n{}"
	put(t, root, "root/.gemini/settings.json", commented)
	status := run("b", launch.MCPServer{Name: "mine", Endpoint: serveHTTP(t, http.NotFoundHandler()) + "/?token=hunter2"})
	wantReasons(t, status, "SettingsKept HandshakeFailed")
	wantParts(t, compact("root/.claude.json"), `"mcpServers":{"mine":{"command":"own"}}}`)
	if read(root, "root/.gemini/settings.json") != commented || strings.Contains(status.Conditions[1].Message, "hunter2") {
		t.Errorf("settings were overwritten, or a token shows in %+v", status)
	}
}

func TestFresh(t *testing.T) {
	root := t.TempDir()
	fresh := func(run, script, want string) {
		b := start(t, root, launch.Assignment{Run: run, Handover: launch.Handover{Fresh: true}, Spec: shell(script+"; sleep 600", &launch.Workspace{Commands: []string{"printf s >>n"}})})
		b.awaitLine(want)
		b.stop()
	}
	wantLine(t, root, "old", shell("mkdir -p d/e; chmod -R a-w d; printf o >n", &launch.Workspace{}), "")
	fresh("a", "printf 1 >>n; echo $(ls; cat n)", "n s1")
	fresh("a", "printf 2 >>n; rm .axsync/run.json; cat n; echo", "s12")
	fresh("a", "printf 3 >>n; cat n; echo", "s123")
	fresh("b", "cat n; echo", "s")

	if err := os.Remove(filepath.Join(root, "workspace/.axsync/run.json")); err != nil {
		t.Fatal(err)
	}
	put(t, root, "workspace/n", "kept")
	wantReasons(t, wantLineOf(t, root, launch.Assignment{Run: "b", Handover: launch.Handover{Fresh: true}, Spec: shell("cat n", &launch.Workspace{})}, "kept"), notEmptied.reason)
}

func TestAMoveBackToAFreshRunEmptiesNothing(t *testing.T) {
	root, spec := t.TempDir(), shell("printf x >>n; cat n; echo", &launch.Workspace{})
	for _, step := range [][2]string{{"a", "x"}, {"b", "x"}, {"a", "xx"}, {"b", "xxx"}} {
		wantLineOf(t, root, launch.Assignment{Run: step[0], Handover: launch.Handover{Fresh: true}, Spec: spec}, step[1])
	}
}

func TestWhatReplacesALinkOutsideTheVolumeIsKept(t *testing.T) {
	root := t.TempDir()
	workspace := &launch.Workspace{Files: []launch.File{{Path: "/etc/notes", Content: "old"}}, SkillsPath: "/opt/skills"}
	wantLine(t, root, "a", shell("cd ..; sed -i s/old/new/ etc/notes; rm -r opt/skills; mkdir opt/skills; echo ' own' >opt/skills/f", workspace), "")
	for _, dir := range []string{"etc", "opt"} {
		if err := os.RemoveAll(filepath.Join(root, dir)); err != nil {
			t.Fatal(err)
		}
	}
	wantLine(t, root, "b", shell("cat ../etc/notes ../opt/skills/f", workspace), "new own")
}
