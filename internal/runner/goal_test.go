package runner

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/axsync/axsync/launch"
)

// modelAPI is a provider's documented exchange: a call of the shell, then an answer.
type modelAPI struct {
	base, path, keyHeader, key string
	// every holds parts of every request, and followUp of one that carries the call's result.
	every, followUp []string
	call, answer    string
}

const toolCommand = `printf x >>n; expr 6 '*' 7`

var modelAPIs = map[string]modelAPI{
	"anthropic": {
		"", "/v1/messages", "x-api-key", "ax-placeholder",
		[]string{`"model":"m"`, `"max_tokens":8192`, `"temperature":0`, `"input_schema":{`, `"command":{"type":"string"}`},
		[]string{`"tool_use_id":"c1"`, `"type":"tool_result"`, `"signature":"sig"`},
		`{"type":"message","role":"assistant","stop_reason":"tool_use","usage":{"input_tokens":10,"output_tokens":1},"content":[
			{"type":"thinking","thinking":"hm","signature":"sig"},{"type":"tool_use","id":"c1","name":"shell","input":{"command":"` + toolCommand + `"}}]}`,
		`{"type":"message","role":"assistant","stop_reason":"end_turn","usage":{"input_tokens":20,"output_tokens":2},"content":[{"type":"text","text":"done"}]}`,
	},
	"google": {
		"", "/v1beta/models/m:generateContent", "x-goog-api-key", "ax-placeholder",
		[]string{`"generationConfig":{"temperature":0}`, `"functionDeclarations":[`, `"command":{"type":"string"}`},
		[]string{`"functionResponse":{`, `"thoughtSignature":"c2ln"`},
		`{"usageMetadata":{"promptTokenCount":10,"candidatesTokenCount":1},"candidates":[{"finishReason":"STOP","content":{"role":"model","parts":[
			{"thoughtSignature":"c2ln","functionCall":{"name":"shell","args":{"command":"` + toolCommand + `"}}}]}}]}`,
		`{"usageMetadata":{"promptTokenCount":20,"candidatesTokenCount":2},"candidates":[{"finishReason":"STOP","content":{"role":"model","parts":[{"text":"done"}]}}]}`,
	},
	"openai": {
		"/v1", "/v1/chat/completions", "authorization", "Bearer ax-placeholder",
		[]string{`"model":"m"`, `"temperature":0`, `"type":"function"`, `"command":{"type":"string"}`},
		[]string{`"tool_call_id":"c1"`, `"role":"tool"`, `"tool_calls":[`},
		`{"usage":{"prompt_tokens":10,"completion_tokens":1},"choices":[{"finish_reason":"tool_calls","message":{"role":"assistant","tool_calls":[
			{"id":"c1","type":"function","function":{"name":"shell","arguments":"{\"command\":\"` + toolCommand + `\"}"}}]}}]}`,
		`{"usage":{"prompt_tokens":20,"completion_tokens":2},"choices":[{"finish_reason":"stop","message":{"role":"assistant","content":"done"}}]}`,
	},
}

// scriptedModel is busy at its first request.
func scriptedModel(t *testing.T, provider string) *launch.Model {
	api := modelAPIs[provider]
	var asked atomic.Bool
	url := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := string(must(io.ReadAll(r.Body)))
		wantParts(t, body, append([]string{"find the number"}, api.every...)...)
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path != api.path || r.Header.Get(api.keyHeader) != api.key:
			http.Error(w, `{"error":{"message":"bad key"}}`, http.StatusUnauthorized)
		case !asked.Swap(true):
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		case strings.Contains(body, `42\n[exit code 0]`):
			wantParts(t, body, api.followUp...)
			_, _ = io.WriteString(w, api.answer)
		default:
			_, _ = io.WriteString(w, api.call)
		}
	}))
	return &launch.Model{Name: "main", Provider: provider, Model: "m", BaseURL: url + api.base, Parameters: []byte(`{"temperature":0}`)}
}

func TestTheBuiltInAgentReachesAGoal(t *testing.T) {
	for provider := range modelAPIs {
		t.Run(provider, func(t *testing.T) {
			root := t.TempDir()
			status := wantLine(t, root, "a", launch.Spec{Goal: "find the number", Model: scriptedModel(t, provider)}, "done")
			if status.ExitCode != 0 || status.Usage != (launch.Usage{PromptTokens: 30, CompletionTokens: 3}) {
				t.Fatalf("got %+v", status)
			}
			wantParts(t, read(root, "workspace/.axsync/output"), "done")
			wantParts(t, read(root, "workspace/.axsync/transcript.jsonl"), `"kind":"goal"`, `"kind":"command"`, `"kind":"result","text":"42`)
		})
	}
}

func TestAnAgentThatCannotGoOnFails(t *testing.T) {
	for want, spec := range map[string]launch.Spec{
		"cap of 1 turns":   {Agent: launch.Agent{MaxTurns: 1}},
		"cap of 11 tokens": {Agent: launch.Agent{MaxTokens: 11}},
		"bad key":          {Env: map[string]string{"OPENAI_API_KEY": "other"}},
	} {
		spec.Goal, spec.Model = "find the number", scriptedModel(t, "openai")
		if status := boot(t, t.TempDir(), "a", spec, launch.Exited); status.ExitCode != 1 || !strings.Contains(status.Message, want) {
			t.Errorf("got %+v, want %q", status, want)
		}
	}
}

func TestABindingsGoal(t *testing.T) {
	spec := shell("cat n; echo", &launch.Workspace{})
	spec.Workspaces[0].Goal = "find the number"
	t.Run("runs once", func(t *testing.T) {
		root, spec := t.TempDir(), spec
		spec.Model = scriptedModel(t, "anthropic")
		wantLine(t, root, "a", spec, "x")
		wantLine(t, root, "b", spec, "x")
	})
	t.Run("reaches another harness as a file", func(t *testing.T) {
		spec := spec
		spec.Agent.Command = []string{"sh", "-c", "cp $AX_GOAL_FILE n"}
		wantLine(t, t.TempDir(), "a", spec, "find the number")
	})
	t.Run("has a time limit", func(t *testing.T) {
		spec := spec
		spec.Agent.Command, spec.Env = []string{"sleep", "600"}, map[string]string{"AX_BOOTSTRAP_TIMEOUT": "10ms"}
		status := boot(t, t.TempDir(), "a", spec, launch.StartFailed)
		wantParts(t, status.Message, "goal: not finished within AX_BOOTSTRAP_TIMEOUT")
	})
	t.Run("with no agent is a condition", func(t *testing.T) {
		status := boot(t, t.TempDir(), "a", spec, launch.Exited)
		wantReasons(t, status, "NoAgent")
	})
}

func TestTheLauncherComesBeforeTheHarness(t *testing.T) {
	root := t.TempDir()
	spec := launch.Spec{Goal: "g", Agent: launch.Agent{Command: []string{"echo", "harness"}}}
	wantLine(t, root, "a", spec, "harness")
	put(t, root, "/usr/local/bin/ax-harness", "#!/bin/sh\necho older\n")
	wantLine(t, root, "c", spec, "older")
	put(t, root, "/usr/local/bin/ax-launcher", "#!/bin/sh\necho launcher $(cat $AX_GOAL_FILE)\n")
	wantLine(t, root, "b", spec, "launcher g")
}

func TestCodexGetsThePlaceholder(t *testing.T) {
	spec := shell("echo $CODEX_API_KEY", &launch.Workspace{})
	spec.Model = &launch.Model{Name: "main", Provider: "openai"}
	wantLine(t, t.TempDir(), "a", spec, launch.Placeholder)
}
