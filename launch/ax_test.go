package launch

import (
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func wantFromAX(t *testing.T, env map[string]string, want Spec) {
	t.Helper()
	got, err := FromAX(func(name string) string { return env[name] })
	if diff := cmp.Diff(want, got.Spec, cmpopts.IgnoreUnexported(Workspace{})); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestAXDocumentsReadBack(t *testing.T) {
	spec := Spec{
		Atespace: "a", Name: "t", Command: []string{"no", "1.10"}, Env: map[string]string{"K": "x\n---\ny"},
		Goal: "g", Config: []byte(`{"n":1}`), Debug: true,
		Workspaces: []Binding{
			{"/one", "prepare", &Workspace{Name: "one", Git: []Repo{{"https://h/r", ".", "v1", 1, false}}, Commands: []string{"make"}}},
			{"/two", "", &Workspace{Name: "two", Files: []File{{"f", "c"}}, MCPServers: []MCPServer{{Name: "m", Endpoint: "https://m"}}}},
		},
	}
	a := Assignment{Spec: spec}
	wantFromAX(t, map[string]string{TaskVariable: a.TaskYAML(), WorkspacesVariable: strings.Join(a.WorkspaceYAML(), DocumentSeparator)}, spec)
}

func TestTheLatestSchemaIsReadWithItsDefaults(t *testing.T) {
	wantFromAX(t, map[string]string{
		TaskVariable:      "{kind: Task, metadata: {name: t}, spec: {commands: [sleep, 1], env: [{name: V, value: 1.10}], workspace: {name: w}, later: 1}}",
		WorkspaceVariable: "{kind: Workspace, metadata: {name: w}, spec: {mcp: [{name: m, command: c}], setup: {git: [{repo: 'https://h/r.git'}]}}}",
	}, Spec{Atespace: "default", Name: "t", Command: []string{"sleep", "1"}, Env: map[string]string{"V": "1.10"}, Workspaces: []Binding{{
		Path:      "/workspace",
		Workspace: &Workspace{Name: "w", Git: []Repo{{URL: "https://h/r.git", Dir: "r", Ref: "main", DefaultBranch: true}}, MCPServers: []MCPServer{{Name: "m", Command: "c"}}},
	}}})
}

func TestAnOwnRunnersLimits(t *testing.T) {
	many := map[string]string{}
	for i := range 23 {
		many["V"+strconv.Itoa(i)] = ""
	}
	for want, env := range map[string]map[string]string{
		"room for 22 of the task's 23": many,
		"AX_TASK_YAML takes 33 KiB":    {"V": strings.Repeat("x", chunkBytes)},
		`named "AXSYNC_OWNER"`:         {"AXSYNC_OWNER": "another"},
	} {
		if err := (Assignment{Spec: Spec{OwnRunner: true, Env: env}}).CheckOwnRunner(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if err := (Assignment{Spec: Spec{Env: env}}).CheckOwnRunner(); err != nil {
			t.Error(err)
		}
	}
}
