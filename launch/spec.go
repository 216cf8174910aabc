// Package launch is the contract between the reconciler and a task's runner: what to
// start, how that travels inside a template, and what the runner reports back.
//
// Specs are hashed as JSON, and a changed hash restarts tasks. So fields keep their names
// and order, and a new field is omitted when empty.
package launch

import (
	"encoding/json"
	"sync"
	"time"
)

// Spec is everything that a task's process can see.
type Spec struct {
	Atespace string `json:"atespace"`
	Name     string `json:"name"`
	// Image is as written in the manifest, and empty when the task names none.
	Image   string            `json:"image,omitempty"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Limits  Limits            `json:"limits,omitzero"`
	Goal    string            `json:"goal,omitempty"`
	// Config is a compact JSON object with sorted keys, or nil when it has none.
	Config    json.RawMessage `json:"config,omitempty"`
	SessionID string          `json:"sessionId,omitempty"`
	Debug     bool            `json:"debug,omitempty"`
	// Workspaces starts with the command's working directory.
	Workspaces []Binding `json:"workspaces,omitempty"`
	Model      *Model    `json:"model,omitempty"`
	// TimeLimit bounds the time for which the command runs, over all its starts.
	TimeLimit time.Duration `json:"timeLimit,omitempty"`
	// Agent is how goals are pursued. It is set only when the task or a binding has a goal.
	Agent Agent `json:"agent,omitzero"`
	// OwnRunner says that the image brings AX's runner, which is used in place of ours.
	OwnRunner bool `json:"ownRunner,omitempty"`
	// Pool has the labels of the workers that may take the task, on a cluster.
	Pool map[string]string `json:"pool,omitempty"`
	// Secrets are variables whose values the runtime has, in the namespace named like the atespace.
	Secrets map[string]SecretRef `json:"secrets,omitempty"`
	Git     GitIdentity          `json:"git,omitzero"`
	// MCP adds to the MCP servers of the Workspaces, by name.
	MCP map[string]MCPOptions `json:"mcp,omitempty"`
	// Sensitive says that a secret variable was written into text outside Env, so a plan
	// shows none of this spec's free text. It is not part of the hash.
	Sensitive bool `json:"sensitive,omitempty"`
}

// Agent is the harness for goals. The zero Agent is the built-in one, with its default caps.
type Agent struct {
	// Command replaces the built-in agent.
	Command   []string `json:"command,omitempty"`
	MaxTurns  int      `json:"maxTurns,omitempty"`
	MaxTokens int64    `json:"maxTokens,omitempty"`
	// Use names a CLI of package agentcli, which replaces the built-in agent.
	Use string `json:"use,omitempty"`
}

// SecretsSetting is the name of Spec.Secrets among the settings that not every target enforces.
const SecretsSetting = "secrets"

// SecretRef names one key of a Secret.
type SecretRef struct {
	Name string `json:"name"`
	Key  string `json:"key"`
}

// GitIdentity is who makes a task's commits.
type GitIdentity struct {
	Name  string `json:"name,omitempty"`
	Email string `json:"email,omitempty"`
}

// MCPOptions has Env for a server with a command, and Headers for one with an endpoint.
type MCPOptions struct {
	Env     map[string]string `json:"env,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// Limits is the size of the sandbox.
type Limits struct {
	CPUMillis   int64 `json:"cpuMillis,omitempty"`
	MemoryBytes int64 `json:"memoryBytes,omitempty"`
}

// Capabilities are what root needs to install packages, and lacks on a cluster by default.
var Capabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID"}

// DefaultLimits are AX's, for each limit that a manifest leaves out.
var DefaultLimits = Limits{CPUMillis: 1000, MemoryBytes: 512 << 20}

// Binding places a Workspace in a task.
type Binding struct {
	// Path is absolute and clean.
	Path      string     `json:"path"`
	Goal      string     `json:"goal,omitempty"`
	Workspace *Workspace `json:"workspace"`
}

// Workspace is what the runner sets up. Tasks share one value, which must not change
// once it has been hashed.
type Workspace struct {
	Name  string `json:"name"`
	Git   []Repo `json:"git,omitempty"`
	Files []File `json:"files,omitempty"`
	// Commands are lines for `sh -c`.
	Commands []string `json:"commands,omitempty"`
	// SkillsPath is absolute, or relative to the binding.
	SkillsPath      string      `json:"skillsPath,omitempty"`
	SkillRegistries []Registry  `json:"skillRegistries,omitempty"`
	MCPServers      []MCPServer `json:"mcpServers,omitempty"`
	MCPRegistries   []Registry  `json:"mcpRegistries,omitempty"`

	measure sync.Once
	digest  string
	size    int
}

// Repo is one checkout, with AX's defaults filled in.
type Repo struct {
	URL string `json:"url"`
	// Dir is absolute, or relative to the binding; "." is the binding itself.
	Dir string `json:"dir"`
	// Ref is a branch, a tag or a commit.
	Ref   string `json:"ref"`
	Depth int    `json:"depth,omitempty"`
	// DefaultBranch says that the manifest names no Ref, so the repository's own choice comes first.
	// It is not part of the hash, where such a Repo has always counted as one on "main".
	DefaultBranch bool `json:"defaultBranch,omitempty"`
}

// File is an inline file. Path is absolute, or relative to the binding.
type File struct {
	Path    string `json:"path"`
	Content string `json:"content,omitempty"`
}

// MCPServer has an Endpoint or a Command.
type MCPServer struct {
	Name     string   `json:"name"`
	Endpoint string   `json:"endpoint,omitempty"`
	Command  string   `json:"command,omitempty"`
	Args     []string `json:"args,omitempty"`
}

// Registry is a query for MCP servers or skills.
type Registry struct {
	Provider string `json:"provider,omitempty"`
	Project  string `json:"project,omitempty"`
	Query    string `json:"query,omitempty"`
	// URL is what axsync.yaml maps the provider to: an MCP Registry API, or a Git repository
	// of skills at Ref. It is empty for a provider that is not mapped.
	URL string `json:"url,omitempty"`
	Ref string `json:"ref,omitempty"`
}

// Model is what a process may know of its Model. The key is not here: Substrate's gateway adds it.
type Model struct {
	Name     string `json:"name"`
	Provider string `json:"provider,omitempty"`
	Model    string `json:"model,omitempty"`
	// BaseURL is set only when it is not the provider's own.
	BaseURL string `json:"baseUrl,omitempty"`
	// Parameters is in the same form as Spec.Config.
	Parameters json.RawMessage `json:"parameters,omitempty"`
}
