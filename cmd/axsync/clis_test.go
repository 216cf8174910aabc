package main

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/axsync/axsync/internal/testbed"
	"github.com/axsync/axsync/launch/agentcli"
	"github.com/axsync/axsync/manifest"
)

const (
	sum  = `{"a":40,"b":2}`
	work = `"sh /workspace/work.sh"`
)

// toolCalls make each CLI load a skill, call two MCP servers and run a script.
var toolCalls = map[string][]toolCall{
	"claude-code": {
		{"", "Skill", `{"skill":"release"}`}, {"", "mcp__sums__add", sum}, {"", "mcp__local__show", "{}"}, {"", "Bash", `{"command":` + work + `}`},
	},
	"codex": {
		{"", "exec_command", `{"cmd":"cat ~/.agents/skills/release/SKILL.md"}`}, {"mcp__sums", "add", sum}, {"mcp__local", "show", "{}"},
		{"", "exec_command", `{"yield_time_ms":30000,"cmd":` + work + `}`},
	},
	"gemini": {
		{"", "activate_skill", `{"name":"release"}`}, {"", "mcp_sums_add", sum}, {"", "mcp_local_show", "{}"}, {"", "run_shell_command", `{"command":` + work + `}`},
	},
}

// ownCommands are how people start each CLI themselves.
var ownCommands = map[string]string{
	"claude-code": "claude -p again --dangerously-skip-permissions",
	"codex":       "codex exec --skip-git-repo-check --sandbox workspace-write again",
	"gemini":      "gemini --yolo -p again",
}

// threeRuns answers after the calls, then runs the script once more and answers, and then runs it for ever.
func threeRuns(calls []toolCall) []toolCall {
	script := calls[len(calls)-1]
	return append(slices.Clone(calls), toolCall{}, script, toolCall{}, script)
}

// cliPackages is the directory with the CLIs' npm packages.
func cliPackages(t testing.TB) string {
	t.Helper()
	packages := os.Getenv("AXSYNC_TEST_CLIS")
	if packages == "" {
		testbed.Skip(t, "AXSYNC_TEST_CLIS names no directory with the CLIs' npm packages; .ci/run makes one")
	}
	return packages
}

// TestRealCLIs runs each CLI only inside a task, where every host that it may reach is a mock.
func TestRealCLIs(t *testing.T) {
	t.Parallel()
	packages := cliPackages(t)
	for _, cli := range agentcli.All {
		t.Run(cli.Name, func(t *testing.T) {
			model := &provider{calls: threeRuns(toolCalls[cli.Name])}
			runScripts(t, "testdata/clis", map[string]scriptCommand{
				// reported-usage sets $REPORTED to a pattern for the sums that `usage` should show.
				"reported-usage": func(ts *testscript.TestScript, _ bool, _ []string) {
					n := model.replies.Load()
					ts.Setenv("REPORTED", fmt.Sprintf(`%d +%s +%s +0 +%s +0 +%s`,
						n, humanize.Comma(300*n), humanize.Comma(600*n), humanize.Comma(100*n), humanize.Comma(tokensPerReply*n)))
				},
				"need-programs": needPrograms,
				// start-outside sets $CLI, $PROVIDER, $MODEL, $HOST and $OWN. What the model is sent goes to the file "sent".
				"start-outside": func(ts *testscript.TestScript, _ bool, _ []string) {
					notes, err := os.Create(ts.MkAbs("sent"))
					ts.Check(err)
					ts.Defer(func() { _ = notes.Close() })
					host := manifest.ProviderHost(cli.Provider)
					model.notes = notes
					serveOutside(ts, map[string]http.Handler{
						host: model, "models.example.com": model, "registry.npmjs.org": npmRegistry(ts, packages),
						"git.example.com": privateGit(ts), "tools.example.com": privateTools(),
					})
					for name, value := range map[string]string{"CLI": cli.Name, "PROVIDER": cli.Provider, "MODEL": cli.SampleModel, "HOST": host, "OWN": ownCommands[cli.Name]} {
						ts.Setenv(name, value)
					}
				},
			})
		})
	}
}
