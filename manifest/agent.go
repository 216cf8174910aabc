package manifest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/agentcli"
)

// builtInAgent is the value of agent.use that undoes an earlier one.
const builtInAgent = "built-in"

// origin is where a setting was given.
type origin struct {
	at Position
	// isDefault is true under defaults. Such a setting is for the tasks that have a use for it.
	isDefault bool
}

func (v value) origin() origin { return origin{v.position(), !strings.Contains(v.path(), "tasks[")} }

// given is a setting's value with its origin.
type given[T any] struct {
	value T
	origin
	// hasSecret says that a secret variable was written into it.
	hasSecret bool
}

func located[T any](read func(value) T) func(value) given[T] {
	return func(v value) given[T] {
		v.d.sensitive = false
		result := read(v)
		return given[T]{result, v.origin(), v.d.sensitive}
	}
}

func (v value) agentCLI() string {
	if name := v.oneOf(append(agentcli.Names(), builtInAgent)...); name != builtInAgent {
		return name
	}
	return ""
}

func (v value) secrets() map[string]launch.SecretRef {
	refs := map[string]launch.SecretRef{}
	v.each(func(key, item value) {
		var ref launch.SecretRef
		ref.Name, ref.Key = item.required().secretFields()
		refs[key.envName()] = ref
	})
	return refs
}

func (v value) mcpOptions() map[string]launch.MCPOptions {
	servers := map[string]launch.MCPOptions{}
	v.each(func(server, item value) {
		f := item.fields("env", "headers")
		servers[server.word()] = launch.MCPOptions{
			Env: f.get("env").textMap(value.envName, value.freeText), Headers: f.get("headers").textMap(value.headerName, value.oneLine),
		}
	})
	return servers
}

func (v value) textMap(readKey, readText func(value) string) map[string]string {
	texts := map[string]string{}
	v.each(func(key, item value) { texts[readKey(key)] = readText(item.asTyped()) })
	if len(texts) == 0 {
		return nil
	}
	return texts
}

func (v value) headerName() string {
	name := v.word()
	if v.isSet() && !httpguts.ValidHeaderFieldName(name) {
		v.fail("is not the name of a header", "")
	}
	return name
}

func (v value) oneLine() string {
	text := v.freeText()
	if strings.ContainsFunc(text, unicode.IsControl) {
		v.fail("cannot hold a line break or another control character", "")
	}
	return text
}

// identity reads a name or an address for Git.
func (v value) identity() string {
	text := v.word()
	if strings.ContainsAny(text, "<>") || strings.ContainsFunc(text, unicode.IsControl) {
		v.fail(`cannot hold "<", ">" or a line break`, "give the name and the email each in its own field")
	}
	return text
}

// merged adds a later entry's values to those of earlier ones. Tasks share what is read, so it copies.
func merged[T any](earlier map[string]given[T], later given[map[string]T]) map[string]given[T] {
	all := maps.Collect(maps.All(earlier))
	for name, one := range later.value {
		all[name] = given[T]{one, later.origin, later.hasSecret}
	}
	return all
}

// cannotWork is the error for a setting that a task has no way to use.
func (c *choices) cannotWork(setting string, from origin, reason, fix string) {
	c.problems = append(c.problems, errorAt(from.at, fmt.Sprintf("%s cannot work for %s, which %s", setting, c.Key, reason), fix))
}

// settle puts the settings that depend on the task's other parts into its launch spec.
func (c *choices) settle() {
	c.settleAgent()
	c.settleSecrets()
	c.settleMCP()
	if !c.Launch.OwnRunner {
		return
	}
	fail := func(setting, fix string) {
		c.cannotWork(setting, origin{at: c.runnerAt}, "has the image's runner", fix)
	}
	if c.Launch.TimeLimit > 0 {
		fail("timeLimit", "give it timeLimit: 0s, or runner: "+ourRunner)
	}
	if agent := c.Launch.Agent; agent.Command != nil || agent.MaxTurns > 0 || agent.MaxTokens > 0 {
		fail("agent", "match only the other tasks, or give it runner: "+ourRunner)
	}
	if c.Launch.Git != (launch.GitIdentity{}) {
		fail("git", "match only the other tasks, and set GIT_AUTHOR_NAME and the like in this one's env")
	}
}

// settleAgent keeps the agent only for a task with a goal, so that its edits restart no other.
func (c *choices) settleAgent() {
	spec := &c.Launch
	bindingHasGoal := slices.ContainsFunc(spec.Workspaces, func(b launch.Binding) bool { return b.Goal != "" })
	spec.Agent.MaxTurns, spec.Agent.MaxTokens = c.maxTurns.value, int64(c.maxTokens.value)
	if spec.Goal == "" && !bindingHasGoal {
		spec.Agent = launch.Agent{}
		c.refuseLimit("agent.maxTurns", c.maxTurns)
		c.refuseLimit("agent.maxTokens", c.maxTokens)
	} else if c.agentHasSecret {
		spec.Sensitive = true
	}
	cli, isUsed := agentcli.Named(c.agentCLI.value)
	if !isUsed {
		return
	}
	fail := func(reason, fix string) { c.cannotWork("agent.use", c.agentCLI.origin, reason, fix) }
	switch hasWork := bindingHasGoal || spec.Goal != "" && len(spec.Command) == 0; {
	case !hasWork && c.agentCLI.isDefault:
	case !hasWork:
		fail("has no goal, or a command of its own", "give it a goal and no command, or narrow the match")
	case spec.OwnRunner:
		fail("has the image's runner", "give it runner: "+ourRunner)
	case spec.Agent.Command != nil || spec.Agent.MaxTurns > 0 || spec.Agent.MaxTokens > 0:
		fail("also has agent.command, maxTurns or maxTokens", "remove those; timeLimit bounds a CLI")
	case spec.Model == nil:
		fail("has no Model", "add a Model with provider: "+cli.Provider+", and name it if the atespace has several")
	case spec.Model.Provider != cli.Provider:
		fail("has a Model of provider "+quote(spec.Model.Provider), cli.Title+" needs provider: "+cli.Provider)
	case len(spec.Model.Parameters) > 0:
		fail("has a Model with parameters", cli.Title+" chooses its own; give the task a Model without them")
	default:
		spec.Agent.Use = cli.Name
	}
}

// refuseLimit keeps anyone from taking a limit of the built-in agent for one of a task's own command.
func (c *choices) refuseLimit(setting string, limit given[int]) {
	if limit.value > 0 && !limit.isDefault {
		c.cannotWork(setting, limit.origin, "has no goal", "narrow the match, or move it to defaults; timeLimit bounds a command")
	}
}

func (c *choices) settleSecrets() {
	for _, variable := range slices.Sorted(maps.Keys(c.secrets)) {
		secret := c.secrets[variable]
		if _, isSet := c.Launch.Env[variable]; isSet {
			c.cannotWork("secrets."+variable, secret.origin, "sets that variable in its env", "keep one")
		}
		if c.Launch.OwnRunner {
			c.cannotWork("secrets."+variable, secret.origin, "has the image's runner", "give it runner: "+ourRunner)
		}
		put(&c.Launch.Secrets, variable, secret.value)
	}
}

func (c *choices) settleMCP() {
	for _, name := range slices.Sorted(maps.Keys(c.mcp)) {
		options := c.mcp[name]
		server, mayExist := c.findServer(name)
		fail := func(reason, fix string) { c.cannotWork("mcp."+name, options.origin, reason, fix) }
		switch {
		case !mayExist && options.isDefault:
		case !mayExist:
			fail("has no MCP server of that name", "list it in one of the task's Workspaces")
		case c.Launch.OwnRunner:
			fail("has the image's runner", "give it runner: "+ourRunner)
		case server.Endpoint != "" && options.value.Env != nil:
			fail("reaches that server over HTTP", "give it headers, not env")
		case server.Command != "" && options.value.Headers != nil:
			fail("starts that server as a command", "give it env, not headers")
		default:
			put(&c.Launch.MCP, name, options.value)
			c.Launch.Sensitive = c.Launch.Sensitive || options.hasSecret
		}
	}
}

// findServer returns no server for one that only a registry could give.
func (c *choices) findServer(name string) (found launch.MCPServer, mayExist bool) {
	for _, binding := range c.Launch.Workspaces {
		mayExist = mayExist || len(binding.Workspace.MCPRegistries) > 0
		for _, server := range binding.Workspace.MCPServers {
			if server.Name == name {
				found, mayExist = server, true
			}
		}
	}
	return found, mayExist
}

func put[T any](entries *map[string]T, name string, entry T) {
	if *entries == nil {
		*entries = map[string]T{}
	}
	(*entries)[name] = entry
}
