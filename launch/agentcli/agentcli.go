// Package agentcli has all that is particular to an agent's command-line program, in one table.
package agentcli

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/axsync/axsync/launch"
)

// CLI is an agent's program, and how it is set up and run.
type CLI struct {
	// Name is the value of agent.use.
	Name, Title string
	// Package is from npm, at the version that was tested.
	Package string
	// Provider is the one whose API it speaks. SampleModel is for `axsync init`.
	Provider, SampleModel string
	// Command reads a goal from its input, asks nobody, and prints its answer. It also gets CommandEnv.
	Command    []string
	CommandEnv map[string]string

	// SettingsFile and SkillsDir are below the home directory.
	SettingsFile, SkillsDir Place
	// Env and Settings fit it to a sandbox and to a Model, which is zero if the task has none of Provider.
	Env      func(launch.Model) map[string]string
	Settings func(launch.Model) Entries
	// SystemFiles are written where the image has none, by path.
	SystemFiles map[string]string
	// ServersKey holds the MCP servers in its settings, each as Server gives it.
	ServersKey string
	Server     func(Server) Entries
}

// Place is Name in the directory that Variable names, or else in Dir below the home directory.
type Place struct{ Variable, Dir, Name string }

// In is the path for a process with that environment.
func (p Place) In(env map[string]string) string {
	return filepath.Join(cmp.Or(env[p.Variable], filepath.Join(cmp.Or(env["HOME"], "/root"), p.Dir)), p.Name)
}

// Entries are a part of another program's settings, so they have no type of ours. An empty value is not written.
type Entries = map[string]any

// Server is an MCP server with what the task's settings add to it.
type Server struct {
	launch.MCPServer
	launch.MCPOptions
	// Inherits names the task's variables. Some CLIs pass a variable on to a server only if it is named.
	Inherits []string `json:"inherits,omitempty"`
}

// ClaudeCode has the format for MCP servers that is also that of AX_MCP_CONFIG_FILE.
var ClaudeCode = CLI{
	Name: "claude-code", Title: "Claude Code", Package: "@anthropic-ai/claude-code@2.1.358",
	Provider: "anthropic", SampleModel: "claude-sonnet-5",
	Command:      []string{"claude", "--print", "--dangerously-skip-permissions"},
	SettingsFile: Place{"CLAUDE_CONFIG_DIR", "", ".claude.json"},
	SkillsDir:    Place{"CLAUDE_CONFIG_DIR", ".claude", "skills"},
	Env: func(m launch.Model) map[string]string {
		return map[string]string{
			"IS_SANDBOX": "1", // or it refuses to work unattended as root
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
			// Its helpers and side jobs ask for a model by these classes.
			"ANTHROPIC_MODEL": m.Model, "ANTHROPIC_DEFAULT_HAIKU_MODEL": m.Model,
			"ANTHROPIC_DEFAULT_SONNET_MODEL": m.Model, "ANTHROPIC_DEFAULT_OPUS_MODEL": m.Model,
		}
	},
	Settings:   func(launch.Model) Entries { return nil },
	ServersKey: "mcpServers",
	Server: func(s Server) Entries {
		if s.Endpoint != "" {
			return Entries{"type": "http", "url": s.Endpoint, "headers": s.Headers}
		}
		return Entries{"type": "stdio", "command": s.Command, "args": s.arguments(), "env": s.Env}
	},
}

// All are the CLIs that agent.use may name. Every task is set up for each.
var All = []CLI{ClaudeCode, {
	Name: "codex", Title: "Codex", Package: "@openai/codex@0.177.4",
	Provider: "openai", SampleModel: "gpt-5.2",
	Command:      []string{"codex", "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", "-"},
	SettingsFile: Place{"CODEX_HOME", ".codex", "config.toml"},
	SkillsDir:    Place{"", ".agents", "skills"},
	Env:          func(launch.Model) map[string]string { return nil },
	Settings: func(m launch.Model) Entries {
		return Entries{
			"model": m.Model, "openai_base_url": m.BaseURL, "sandbox_mode": "danger-full-access", "approval_policy": "never",
			"check_for_update_on_startup": false, "analytics.enabled": false, "features.plugins": false,
		}
	},
	// Its own sandbox needs user namespaces, which a task does not have. In any other mode it would
	// fail every tool call, and exit with 0.
	SystemFiles: map[string]string{
		"/etc/codex/requirements.toml": "default_permissions = ':danger-full-access'\n[allowed_permission_profiles]\n':danger-full-access' = true\n",
	},
	ServersKey: "mcp_servers",
	Server: func(s Server) Entries {
		if s.Endpoint != "" {
			return Entries{"url": s.Endpoint, "http_headers": s.Headers}
		}
		return Entries{"command": s.Command, "args": s.arguments(), "env": s.Env, "env_vars": s.Inherits}
	},
}, {
	Name: "gemini", Title: "Gemini CLI", Package: "@google/gemini-cli@0.72.0",
	Provider: "google", SampleModel: "gemini-2.5-pro",
	Command: []string{"gemini", "--yolo"},
	// It clears GIT_ASKPASS, so Git would never send a header for the gateway to replace.
	CommandEnv:   map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "http.emptyAuth", "GIT_CONFIG_VALUE_0": "true"},
	SettingsFile: Place{"GEMINI_CLI_HOME", "", ".gemini/settings.json"},
	SkillsDir:    Place{"GEMINI_CLI_HOME", "", ".agents/skills"},
	Env: func(m launch.Model) map[string]string {
		// A relaunch would keep a second Node.js in memory.
		return map[string]string{"GEMINI_MODEL": m.Model, "GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"}
	},
	Settings: func(m launch.Model) Entries {
		entries := Entries{"general.enableAutoUpdate": false, "privacy.usageStatisticsEnabled": false}
		if m.Name != "" {
			entries["security.auth.selectedType"] = "gemini-api-key"
		}
		return entries
	},
	ServersKey: "mcpServers",
	Server: func(s Server) Entries {
		if s.Endpoint != "" {
			return Entries{"httpUrl": s.Endpoint, "headers": s.Headers}
		}
		return Entries{"command": s.Command, "args": s.arguments(), "env": s.envByReference()}
	},
}}

func (s Server) arguments() []string { return append([]string{}, s.Args...) }

func (s Server) envByReference() map[string]string {
	if len(s.Inherits) == 0 {
		return s.Env
	}
	env := map[string]string{}
	for _, name := range s.Inherits {
		env[name] = "$" + name
	}
	maps.Copy(env, s.Env)
	return env
}

// Names lists the values of agent.use.
func Names() (names []string) {
	for _, cli := range All {
		names = append(names, cli.Name)
	}
	return names
}

// Named finds a CLI by its Name.
func Named(name string) (cli CLI, found bool) {
	if i := slices.Index(Names(), name); i >= 0 {
		return All[i], true
	}
	return CLI{}, false
}

// ModelOf is the task's Model if the CLI can use it, and else zero.
func (c CLI) ModelOf(model *launch.Model) launch.Model {
	if model == nil || model.Provider != c.Provider {
		return launch.Model{}
	}
	return *model
}
