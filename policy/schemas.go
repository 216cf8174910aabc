package policy

import (
	"maps"
	"slices"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/axsync/axsync/diff"
	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/manifest"
	"github.com/axsync/axsync/plan"
)

// Rules are stored and outlive releases, so a field keeps its name, type and meaning.

type (
	task      = *manifest.Task
	workspace = *manifest.Workspace
	gateway   = *manifest.Gateway
	model     = *manifest.Model
	change    = authoredChange
)

// authoredChange is a change with one of its authors, or none.
type authoredChange struct {
	*plan.Change
	author string
}

var labelMap = types.NewMapType(types.StringType, types.StringType)

func identity[T any](object func(T) *manifest.Object) []field {
	return []field{
		text("name", func(o T) string { return object(o).Name }),
		text("atespace", func(o T) string { return object(o).Atespace }),
		text("file", func(o T) string { return object(o).File }),
		plain("labels", labelMap, func(o T) map[string]string { return object(o).Labels }),
	}
}

var taskSchema = newSchema[task]("Task", identity(func(t task) *manifest.Object { return &t.Object }), []field{
	text("matrix", func(t task) string { return t.Matrix }),
	text("image", func(t task) string { return t.Launch.Image }),
	text("repository", func(t task) string { return repositoryOf(t.Launch.Image) }),
	freeText("command", textList, func(t task) []string { return mapped(t.Launch.Command, display.Redact) }),
	freeText("goal", types.StringType, func(t task) string { return display.Redact(t.Launch.Goal) }),
	flag("hasSecretText", func(t task) bool { return t.Launch.Sensitive }),
	texts("env", func(t task) []string { return slices.Sorted(maps.Keys(t.Launch.Env)) }),
	texts("secrets", func(t task) (secrets []string) {
		for _, variable := range slices.Sorted(maps.Keys(t.Launch.Secrets)) {
			secrets = append(secrets, t.Launch.Secrets[variable].Name+"/"+t.Launch.Secrets[variable].Key)
		}
		return secrets
	}),
	nested("limits", limitsSchema, func(_ *manifest.Fleet, t task) launch.Limits { return t.Launch.Limits }),
	flag("debug", func(t task) bool { return t.Launch.Debug }),
	flag("suspend", func(t task) bool { return t.Suspend }),
	flag("ownRunner", func(t task) bool { return t.Launch.OwnRunner }),
	text("forkOf", func(t task) string { return t.ForkOf }),
	plain("timeLimit", types.DurationType, func(t task) time.Duration { return t.Launch.TimeLimit }),
	plain("idleSuspend", types.DurationType, func(t task) time.Duration { return t.IdleSuspend }),
	plain("checkpoint", types.DurationType, func(t task) time.Duration { return t.Checkpoint }),
	text("schedule", func(t task) string { return t.Schedule }),
	plain("retries", types.IntType, func(t task) int64 { return int64(t.Retries) }),
	flag("freshWorkspace", func(t task) bool { return t.FreshWorkspace }),
	texts("egress", func(t task) []string { return t.Egress.Targets() }),
	texts("rights", func(t task) []string { return t.Egress.Rights() }),
	plain("tokensPerRun", types.IntType, func(t task) int64 { return t.Egress.Meter().TokensPerRun }),
	plain("tokensPerDay", types.IntType, func(t task) int64 { return t.Egress.Meter().TokensPerDay }),
	nestedList("credentials", credentialSchema, func(_ *manifest.Fleet, t task) []egress.Credential { return credentialsIn(t.Egress) }),
	nested("gateway", gatewaySchema, func(f *manifest.Fleet, t task) gateway { return firstUsed(f.Gateways, t) }),
	nested("model", modelSchema, func(f *manifest.Fleet, t task) model { return firstUsed(f.Models, t) }),
	nestedList("workspaces", workspaceSchema, func(f *manifest.Fleet, t task) []workspace {
		return mapped(t.Uses()[:len(t.Launch.Workspaces)], func(key manifest.Key) workspace { return f.Workspaces.Get(key) })
	}),
})

// freeText is closed where it may hold a secret variable: verdicts are public, and a rule in a
// pull request could spell the secret out with them.
func freeText[V any](name string, celType *types.Type, get func(task) V) field {
	return fieldOf(name, celType, func(_ *manifest.Fleet, t task) ref.Val {
		if t.Launch.Sensitive {
			return types.NewErr("%s may hold a secret variable, so test hasSecretText first", name)
		}
		return types.DefaultTypeAdapter.NativeToValue(get(t))
	})
}

func firstUsed[T any](all manifest.Objects[T], t task) *T {
	for _, key := range t.Uses() {
		if used := all.Get(key); used != nil {
			return used
		}
	}
	return nil
}

func credentialsIn(policy egress.Policy) (credentials []egress.Credential) {
	for _, rule := range policy {
		for _, header := range rule.Headers {
			credentials = append(credentials, egress.Credential{Target: rule.Target(), Header: header.Name, Source: header.Source()})
		}
	}
	return credentials
}

var limitsSchema = newSchema[launch.Limits]("Limits", []field{
	plain("cpu", types.DoubleType, func(l launch.Limits) float64 { return float64(l.CPUMillis) / 1000 }),
	plain("memory", types.DoubleType, func(l launch.Limits) float64 { return float64(l.MemoryBytes) }),
})

var credentialSchema = newSchema[egress.Credential]("Credential", []field{
	text("target", func(c egress.Credential) string { return c.Target }),
	text("header", func(c egress.Credential) string { return c.Header }),
	text("source", func(c egress.Credential) string { return c.Source }),
})

var workspaceSchema = newSchema[workspace]("Workspace", identity(func(w workspace) *manifest.Object { return &w.Object }), []field{
	text("image", workspace.Image),
	nestedList("git", repoSchema, func(_ *manifest.Fleet, w workspace) []launch.Repo { return w.Setup.Git }),
	texts("files", func(w workspace) []string { return mapped(w.Setup.Files, func(f launch.File) string { return f.Path }) }),
	flag("hasCommands", func(w workspace) bool { return len(w.Setup.Commands) > 0 }),
	nestedList("mcpServers", serverSchema, func(_ *manifest.Fleet, w workspace) []server {
		return mapped(w.Setup.MCPServers, func(s launch.MCPServer) server { return server{s.Name, s.Endpoint} })
	}),
	texts("registries", func(w workspace) []string {
		return mapped(slices.Concat(w.Setup.MCPRegistries, w.Setup.SkillRegistries), func(r launch.Registry) string { return r.Provider })
	}),
})

var repoSchema = newSchema[launch.Repo]("Repo", []field{
	text("repo", func(r launch.Repo) string { return display.Redact(r.URL) }),
	text("ref", func(r launch.Repo) string { return r.Ref }),
	text("dir", func(r launch.Repo) string { return r.Dir }),
})

type server struct{ name, endpoint string }

var serverSchema = newSchema[server]("MCPServer", []field{
	text("name", func(s server) string { return s.name }),
	text("endpoint", func(s server) string { return display.Redact(s.endpoint) }),
})

var gatewaySchema = newSchema[gateway]("Gateway", identity(func(g gateway) *manifest.Object { return &g.Object }), []field{
	texts("egress", func(g gateway) []string { return g.Egress.Targets() }),
	texts("rights", func(g gateway) []string { return g.Egress.Rights() }),
	texts("cleartext", func(g gateway) []string {
		return slices.DeleteFunc(slices.Clone(g.Egress), func(rule egress.Rule) bool { return rule.Protocol.IsTLS() }).Targets()
	}),
	nestedList("credentials", credentialSchema, func(_ *manifest.Fleet, g gateway) []egress.Credential { return credentialsIn(g.Egress) }),
	plain("listeners", types.NewListType(types.IntType), func(g gateway) []int {
		return mapped(g.Listeners, func(l manifest.Listener) int { return l.Port })
	}),
})

var modelSchema = newSchema[model]("Model", identity(func(m model) *manifest.Object { return &m.Object }), []field{
	text("provider", func(m model) string { return m.Launch.Provider }),
	text("model", func(m model) string { return m.Launch.Model }),
	text("baseUrl", func(m model) string { return m.Launch.BaseURL }),
	text("secret", func(m model) string { return m.SecretName }),
})

var changeSchema = newSchema[change]("Change", []field{
	text("kind", func(c change) string { return string(c.Kind) }),
	text("name", func(c change) string { return c.Name }),
	text("atespace", func(c change) string { return c.Atespace }),
	text("file", func(c change) string { return c.File }),
	text("author", func(c change) string { return c.author }),
	text("action", func(c change) string { return string(c.Action) }),
	text("cause", func(c change) string { return string(c.Cause) }),
	flag("running", func(c change) bool { return c.Running }),
	texts("fields", func(c change) []string { return mapped(c.Fields, func(f diff.Field) string { return f.Path }) }),
	nested("egress", reachSchema, func(_ *manifest.Fleet, c change) *egress.Change { return &c.Egress.Change }),
	nested("task", taskSchema, func(f *manifest.Fleet, c change) task { return f.Tasks.Get(c.Key) }),
})

var reachSchema = newSchema[*egress.Change]("EgressChange", []field{
	texts("added", func(c *egress.Change) []string { return c.Added }),
	texts("removed", func(c *egress.Change) []string { return c.Removed }),
	nestedList("credentialsAdded", credentialSchema, func(_ *manifest.Fleet, c *egress.Change) []egress.Credential { return c.CredentialsAdded }),
	nestedList("credentialsRemoved", credentialSchema, func(_ *manifest.Fleet, c *egress.Change) []egress.Credential { return c.CredentialsRemoved }),
})

// shapes has every shape by its name, which for the five that rules are for is the Kind.
var shapes = func() map[string]*shape {
	byName := map[string]*shape{}
	for _, s := range []*shape{
		taskSchema.shape, workspaceSchema.shape, gatewaySchema.shape, modelSchema.shape, changeSchema.shape,
		limitsSchema.shape, credentialSchema.shape, repoSchema.shape, serverSchema.shape, reachSchema.shape,
	} {
		byName[s.celType.TypeName()] = s
	}
	return byName
}()

// changeWords lists the values of the fields of a Change that have a fixed set.
var changeWords = map[string][]string{
	"action": mapped(plan.Actions, func(a plan.Action) string { return string(a) }),
	"cause":  {string(plan.Git), string(plan.Drift)},
	"kind":   mapped(manifest.Kinds, func(k manifest.Kind) string { return string(k) }),
}
