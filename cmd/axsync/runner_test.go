package main

import (
	"archive/tar"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/internal/runtime/sandbox/image/imagetest"
	"github.com/axsync/axsync/internal/testbed"
)

func TestRunner(t *testing.T) { runScripts(t, "testdata/runner", runnerCommands(t)) }

func runnerCommands(t *testing.T) map[string]scriptCommand {
	registry := imagetest.Registry(t, nil)
	return map[string]scriptCommand{
		"start-services": startServices, "start-upstream": startUpstream,
		"need-programs": needPrograms,
		// push-runner FILE [NAME] stores an image whose own runner is that script, and sets $IMAGE.
		"push-runner": func(ts *testscript.TestScript, _ bool, args []string) {
			imagetest.Push(testOf(ts), registry, v1.Config{Env: []string{"PATH=/bin"}}, imagetest.Layer{
				{Name: "bin/busybox", Text: ts.ReadFile(systemProgram(ts, "busybox"))},
				{Name: "bin/sh", Text: "busybox", Type: tar.TypeSymlink},
				{Name: "usr/local/bin/" + append(args, "ax-task-runner")[1], Text: ts.ReadFile(args[0])},
			})
			ts.Setenv("IMAGE", registry+"/agent:latest")
		},
	}
}

// need-programs NAME... skips the script unless tasks can run them.
func needPrograms(ts *testscript.TestScript, _ bool, names []string) {
	for _, name := range names {
		isIn := func(dir string) bool { return process.IsExecutable(filepath.Join(dir, name)) }
		if !slices.ContainsFunc([]string{"/usr/local/bin", "/usr/bin", "/bin"}, isIn) {
			testbed.Skip(testOf(ts), name+" is not installed for the whole system")
		}
	}
}

func systemProgram(ts *testscript.TestScript, name string) string {
	path, err := exec.LookPath(name)
	if err != nil {
		testbed.Skip(testOf(ts), name+" is not installed")
	}
	return path
}

type addends struct {
	A int `json:"a"`
	B int `json:"b"`
}

// sumsHandler is an MCP server with the tool "add".
func sumsHandler() http.Handler {
	tools := mcp.NewServer(&mcp.Implementation{Name: "sums", Version: "1"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "add"}, func(_ context.Context, _ *mcp.CallToolRequest, in addends) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("sum ", in.A+in.B)}}}, nil, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true})
}

// start-services serves, at $SERVICES, two Git repositories, an MCP server and a registry
// that lists it. As an HTTP proxy, it also lets axsync itself reach them by name.
func startServices(ts *testscript.TestScript, _ bool, _ []string) {
	app, skills := testbed.NewRepo(testOf(ts)), testbed.NewRepo(testOf(ts))
	app.Write("README", "cloned\n")
	app.Commit("app")
	skills.Write("lint/SKILL.md", "---\nname: lint\ntags: [nodejs]\n---\nRun the linter.\n")
	skills.Write("other/SKILL.md", "---\nname: other\n---\n")
	skills.Commit("skills")
	mux := http.NewServeMux()
	mux.Handle("git.example.com/", app.Handler())
	mux.Handle("skills.example.com/", skills.Handler())
	mux.Handle("tools.example.com/mcp", sumsHandler())
	mux.HandleFunc("registry.example.com/v0.1/servers", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"servers": [{"server": {"name": "com.example/sums", "remotes": [{"type": "streamable-http", "url": "http://tools.example.com/mcp"}]}}]}`)
	})
	server := httptest.NewServer(mux)
	ts.Defer(server.Close)
	ts.Setenv("SERVICES", server.Listener.Addr().String())
}
