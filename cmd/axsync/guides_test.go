package main

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/testbed"
)

// TestGuides follows each page of docs/guides. Its script has the mocks, and checks what the page does not show.
func TestGuides(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob("../../docs/guides/*.md")
	var scripts []string
	for _, page := range pages {
		scripts = append(scripts, "testdata/guides/"+strings.TrimSuffix(filepath.Base(page), ".md")+".txtar")
	}
	runScriptFiles(t, scripts, map[string]scriptCommand{
		"open-guide": openGuide, "follow": follow, "need-programs": needPrograms,
		"start-claude-and-github": startClaudeAndGitHub,
		"start-example-com": func(ts *testscript.TestScript, _ bool, _ []string) {
			serveOutside(ts, map[string]http.Handler{"example.com": http.NotFoundHandler()})
		},
	})
}

// start-claude-and-github serves npm, the private repository acme/app, which is at $APP, and a
// model that runs the file "work.sh".
func startClaudeAndGitHub(ts *testscript.TestScript, _ bool, _ []string) {
	packages := cliPackages(testOf(ts))
	app := testbed.NewRepo(testOf(ts))
	app.Git("config", "http.receivepack", "true")
	app.Write("README.md", "thw app\n")
	app.Commit("Start")
	ts.Setenv("APP", app.Dir)
	repository := http.NewServeMux()
	for _, path := range []string{"/acme/app", "/acme/app.git"} {
		repository.Handle(path+"/", http.StripPrefix(path, app.Handler()))
	}

	notes, err := os.Create(ts.MkAbs("sent"))
	ts.Check(err)
	ts.Defer(func() { _ = notes.Close() })
	work := toolCall{name: "Bash", arguments: `{"command":` + strconv.Quote(ts.ReadFile("work.sh")) + `}`}
	serveOutside(ts, map[string]http.Handler{
		"api.anthropic.com":  &provider{calls: []toolCall{work, {}}, notes: notes},
		"github.com":         behindToken(repository),
		"registry.npmjs.org": npmRegistry(ts, packages),
	})
}
