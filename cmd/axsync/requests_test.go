package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/reconciler/github/giteatest"
)

func TestRequestRules(t *testing.T) {
	runScripts(t, "testdata/requests", map[string]scriptCommand{"need-programs": needPrograms, "start-gitea": startGiteaOutside, "start-tools": startTools})
}

// start-gitea serves the private repositories acme/app and acme/secret at git.example.com. It
// writes a token for both to the file "token", and sets $GITEA to a URL that holds it.
func startGiteaOutside(ts *testscript.TestScript, _ bool, _ []string) {
	gitea := giteatest.Start(testOf(ts))
	for _, name := range []string{"app", "secret"} {
		gitea.Do(http.MethodPost, "user/repos", fmt.Sprintf(`{"name": %q, "private": true, "auto_init": true, "default_branch": "main"}`, name), nil)
	}
	address, err := url.Parse(gitea.URL)
	ts.Check(err)
	serveOutside(ts, map[string]http.Handler{"git.example.com": httputil.NewSingleHostReverseProxy(address)})
	ts.Check(os.WriteFile(ts.MkAbs("token"), []byte(gitea.Token), 0o600))
	ts.Setenv("GITEA", fmt.Sprintf("http://%s:%s@%s", giteatest.Admin, gitea.Token, address.Host))
}

// start-tools serves MCP at tools.example.com, as events at /mcp and as JSON at /json/mcp. Each tool
// answers with the names of all that have been called. A client, built on the same SDK, is at /client.
func startTools(ts *testscript.TestScript, _ bool, _ []string) {
	var mu sync.Mutex
	var called []string
	server := mcp.NewServer(&mcp.Implementation{Name: "tools"}, nil)
	for _, name := range []string{"search", "get_issue", "drop_all"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			mu.Lock()
			defer mu.Unlock()
			called = append(called, name)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Join(called, " ")}}}, nil, nil
		})
	}
	mux, only := http.NewServeMux(), func(*http.Request) *mcp.Server { return server }
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(only, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}))
	mux.Handle("/json/mcp", mcp.NewStreamableHTTPHandler(only, &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true, Stateless: true, JSONResponse: true}))
	client := ts.MkAbs("client")
	if output, err := goBuild(client, "./testdata/mcpclient"); err != nil {
		ts.Fatalf("%v\n%s", err, output)
	}
	mux.HandleFunc("/client", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, client) })
	serveOutside(ts, map[string]http.Handler{"tools.example.com": mux})
}
