package registry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch"
)

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//user:hunter2@", 1)
}

// servePages serves one listing a page.
func servePages(t *testing.T, listings ...string) string {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v0.1/servers" || r.FormValue("version") != "latest" {
			http.NotFound(w, r)
			return
		}
		i, _ := strconv.Atoi(r.FormValue("cursor"))
		next := ""
		if i+1 < len(listings) {
			next = strconv.Itoa(i + 1)
		}
		fmt.Fprintf(w, `{"servers": [%s], "metadata": {"count": 1, "nextCursor": %q}}`, listings[i], next)
	}))
}

func listed(name, official, fields string) string {
	return fmt.Sprintf(`{"server": {"name": %q, %s}, "_meta": {"io.modelcontextprotocol.registry/official": {%s}}}`, name, fields, official)
}

const (
	remote   = `"remotes": [{"type": "sse", "url": "https://a.example/sse"}, {"type": "streamable-http", "url": "https://a.example/mcp"}]`
	buildTag = `"_meta": {"io.modelcontextprotocol.registry/publisher-provided": {"tags": ["Build"], "keywords": 7}}, `
)

func TestServers(t *testing.T) {
	address := servePages(t,
		listed("com.example/web", `"isLatest": true`, buildTag+remote),
		listed("com.example/old", `"isLatest": false`, buildTag+remote),
		listed("com.example/gone", `"status": "deleted"`, buildTag+remote),
		listed("com.example/py", "", `"description": "Reads PDF", "packages": [
			{"registryType": "pypi", "identifier": "py", "version": "2.0rc1", "transport": {"type": "stdio"}}]`),
		listed("com.example/make", "", buildTag+`"packages": [{"registryType": "npm", "identifier": "@x/make", "version": "1.2.3",
			"transport": {"type": "stdio"}, "packageArguments": [{"type": "named", "name": "--jobs", "default": "2"}, {"type": "positional"}]}]`))
	web := launch.MCPServer{Name: "com-example-web", Endpoint: "https://a.example/mcp"}
	for query, want := range map[string][]launch.MCPServer{
		"mcp.tags:build":       {{Name: "com-example-make", Command: "npx", Args: []string{"-y", "@x/make@1.2.3", "--jobs", "2"}}, web},
		"pdf":                  {{Name: "com-example-py", Command: "uvx", Args: []string{"py@2.0rc1"}}},
		"tags:build web":       {web},
		"name:com.example/web": {web},
		"name:com.example/we":  nil,
	} {
		t.Run(query, func(t *testing.T) {
			got, err := Resolve(t.Context(), launch.Query{Registry: launch.Registry{URL: address, Query: query}})
			if diff := cmp.Diff(want, got.Servers); err != nil || diff != "" {
				t.Error(err, diff)
			}
		})
	}
}

func TestABadRegistryIsAnErrorWithNoPassword(t *testing.T) {
	answering := func(text string) string {
		return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, text) }))
	}
	var many []string
	for i := range MaxMatches + 1 {
		many = append(many, listed(strconv.Itoa(i), "", remote))
	}
	for want, address := range map[string]string{
		"HTTP 404":              serve(t, http.NotFoundHandler()),
		"not a list of servers": answering(`{}`),
		"repeats a page":        answering(`{"servers": [], "metadata": {"nextCursor": "a"}}`),
		"more than 100":         servePages(t, many...),
		"one name in a task":    servePages(t, listed("a.b", "", remote), listed("a-b", "", remote)),
		"exact version": servePages(t, listed("a", "",
			`"packages": [{"registryType": "npm", "identifier": "a", "version": "1.2.x", "transport": {"type": "stdio"}}]`)),
	} {
		_, err := Resolve(t.Context(), launch.Query{Registry: launch.Registry{URL: address}})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSkills(t *testing.T) {
	repo := testbed.NewRepo(t)
	repo.Write("skills/lint/SKILL.md", "---\nname: lint\ndescription: Checks style\ntags: [nodejs]\n---\nMentions pdf.\n")
	first := repo.Commit("one")
	repo.Git("tag", "-am", "v1", "v1")
	repo.Write("pdf/SKILL.md", "\ufeff---\r\ndescription: Fills forms\r\nmetadata:\r\n  tags: nodejs, office\r\n---\r\n")
	second := repo.Commit("two")
	address := serve(t, repo.Handler())
	for _, c := range []struct {
		ref, query, commit string
		dirs               []string
	}{
		{"", "skills.tags:nodejs", second, []string{"pdf", "skills/lint"}},
		{"main", "pdf", second, []string{"pdf"}},
		{"v1", "", first, []string{"skills/lint"}},
		{first, "forms", first, nil},
	} {
		query := launch.Query{Registry: launch.Registry{URL: address, Ref: c.ref, Query: c.query}, Skills: true}
		got, err := Resolve(t.Context(), query)
		if diff := cmp.Diff(launch.Resolution{Query: query, Commit: c.commit, SkillDirs: c.dirs}, got); err != nil || diff != "" {
			t.Error(err, diff)
		}
	}
}
