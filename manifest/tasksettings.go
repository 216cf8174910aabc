package manifest

import (
	"math"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/axsync/axsync/launch"
)

// TaskSettings holds the settings that no process sees, so a change restarts nothing.
// Those that a process sees are fields of launch.Spec. Both are compared whole.
type TaskSettings struct {
	Timers
	// ForkOf is the Substrate tag that a new task starts from.
	ForkOf string `json:"forkOf,omitempty"`
	launch.RunRules
}

// Timers say when a task that runs is suspended.
type Timers struct {
	// IdleSuspend and Checkpoint are zero when not set.
	IdleSuspend time.Duration `json:"idleSuspend,omitempty"`
	Checkpoint  time.Duration `json:"checkpoint,omitempty"`
	// NoCheckpoint also turns off the checkpoints that a target takes by default.
	NoCheckpoint bool `json:"noCheckpoint,omitempty"`
}

// taskSettings declares each setting: its name, how it is read, and where its value goes.
// Ranking and the schema follow from that. Names with a dot form a block, whose fields are
// ranked one by one. Tasks share what is read, so a row must copy a map before it edits one.
var taskSettings = []taskSetting{
	setting("image", value.image, func(c *choices, image string) { c.Launch.Image = image }),
	setting("gateway", value.reference, func(c *choices, name reference) { c.gatewayName = name }),
	setting("model", value.reference, func(c *choices, name reference) { c.modelName = name }),
	setting("idleSuspend", value.duration, func(c *choices, after time.Duration) { c.IdleSuspend = after }),
	setting("checkpoint", value.duration, func(c *choices, every time.Duration) { c.Checkpoint, c.NoCheckpoint = every, every == 0 }),
	setting("timeLimit", value.duration, func(c *choices, limit time.Duration) { c.Launch.TimeLimit = limit }),
	setting("agent.command", located(value.command), func(c *choices, command given[[]string]) {
		c.Launch.Agent.Command, c.agentHasSecret = command.value, command.hasSecret
	}),
	setting("agent.use", located(value.agentCLI), func(c *choices, cli given[string]) { c.agentCLI = cli }),
	setting("agent.maxTurns", located(value.count), func(c *choices, turns given[int]) { c.maxTurns = turns }),
	setting("agent.maxTokens", located(value.count), func(c *choices, tokens given[int]) { c.maxTokens = tokens }),
	setting("secrets", located(value.secrets), func(c *choices, refs given[map[string]launch.SecretRef]) { c.secrets = merged(c.secrets, refs) }),
	setting("git.name", value.identity, func(c *choices, name string) { c.Launch.Git.Name = name }),
	setting("git.email", value.identity, func(c *choices, email string) { c.Launch.Git.Email = email }),
	setting("git.tokens", located(value.gitTokens), func(c *choices, tokens given[map[string]gitToken]) { c.gitTokens = merged(c.gitTokens, tokens) }),
	setting("mcp", located(value.mcpOptions), func(c *choices, servers given[map[string]launch.MCPOptions]) { c.mcp = merged(c.mcp, servers) }),
	budgetSetting("budget.tokensPerRun", func(c *choices, tokens given[int]) { c.tokensPerRun = tokens }),
	budgetSetting("budget.tokensPerDay", func(c *choices, tokens given[int]) { c.tokensPerDay = tokens }),
	setting("trajectory", located(value.boolean), func(c *choices, isKept given[bool]) { c.trajectory = isKept }),
	setting("runner", value.runner, func(c *choices, runner reference) {
		c.Launch.OwnRunner, c.runnerAt = runner.name == imageRunner, runner.at
	}),
	setting("pool", value.pool, func(c *choices, labels map[string]string) { c.Launch.Pool = labels }),
	setting("schedule", value.schedule, func(c *choices, text string) { c.Schedule = text }),
	setting("timeZone", value.zoneName, func(c *choices, zone string) { c.TimeZone = zone }),
	setting("overlap", value.overlap, func(c *choices, overlap launch.Overlap) { c.Overlap = overlap }),
	setting("retries", value.retries, func(c *choices, retries int) { c.Retries = retries }),
	setting("retryDelay", value.duration, func(c *choices, delay time.Duration) { c.RetryDelay = delay }),
	setting("workspace", value.isFresh, func(c *choices, isFresh bool) { c.FreshWorkspace = isFresh }),
	setting("dependsOn", value.dependsOn, func(c *choices, list *dependsOn) { c.dependsOn = list }),
	setting("forkOf", value.label, func(c *choices, tag string) { c.ForkOf = tag }),
	setting("matrix", value.matrix, func(c *choices, m *matrix) { c.matrix = m }),
}

// choices is a task while its settings are applied, with those that the resolver must follow.
type choices struct {
	Task
	meterChoices
	gatewayName, modelName reference
	runnerAt               Position
	agentHasSecret         bool
	agentCLI               given[string]
	maxTurns, maxTokens    given[int]
	secrets                map[string]given[launch.SecretRef]
	gitTokens              map[string]given[gitToken]
	mcp                    map[string]given[launch.MCPOptions]
	dependsOn              *dependsOn
	matrix                 *matrix
	// problems are the settings that cannot work for the task.
	problems []Diagnostic
}

type taskSetting struct {
	// path is the block, if there is one, and the name.
	path, block, name string
	read              func(value) assignment
	// emptyFix is set for a setting whose name with no value is an error.
	emptyFix string
}

// assignment gives a task one value that was read.
type assignment struct {
	setting string
	at      Position
	assign  func(*choices)
	// bounds is set for a budget. It claims that the budget bounds some task.
	bounds *claim
}

// assignments are the settings that one entry gives.
type assignments []assignment

func (list assignments) applyTo(c *choices) {
	for _, given := range list {
		given.assign(c)
		if given.bounds != nil {
			c.budgets = append(c.budgets, given.bounds)
		}
	}
}

func setting[T any](path string, read func(value) T, assign func(*choices, T)) taskSetting {
	return newSetting(path, func(v value) assignment {
		given := read(v)
		return assignment{assign: func(c *choices) { assign(c, given) }}
	})
}

func newSetting(path string, read func(value) assignment) taskSetting {
	s := taskSetting{path: path, name: path, read: read}
	if block, name, isNested := strings.Cut(path, "."); isNested {
		s.block, s.name = block, name
	}
	return s
}

// settingNames lists the fields of a block, or for "" those of an entry.
func settingNames(block string) []string {
	var names []string
	for _, s := range taskSettings {
		if s.block == block {
			names = append(names, s.name)
		} else if block == "" && !slices.Contains(names, s.block) {
			names = append(names, s.block)
		}
	}
	return names
}

func readTaskSettings(entry fields) assignments {
	var list assignments
	blocks := map[string]fields{"": entry}
	for _, s := range taskSettings {
		if s.block != "" && !entry.get(s.block).isSet() {
			continue
		}
		if _, isOpen := blocks[s.block]; !isOpen {
			blocks[s.block] = entry.get(s.block).fields(settingNames(s.block)...)
		}
		field := blocks[s.block].get(s.name)
		if !field.isSet() {
			if field.node != nil && s.emptyFix != "" {
				field.fail("has no value", s.emptyFix)
			}
			continue
		}
		// Empty text is read for its errors, and leaves an earlier value standing.
		given := s.read(field)
		given.setting, given.at = s.path, field.position()
		if !field.is(yaml.ScalarNode) || field.node.Value != "" {
			list = append(list, given)
		}
	}
	return list
}

// The values of the runner setting.
const (
	ourRunner   = "axsync"
	imageRunner = "image"
)

func (v value) runner() reference {
	return reference{name: v.oneOf(ourRunner, imageRunner), at: v.position()}
}

// pool is nil for an empty mapping, which takes back an earlier pool.
func (v value) pool() (labels map[string]string) {
	const maxLabels = 10 // as in any selector of Substrate
	v.each(func(key, item value) {
		name, text := key.node.Value, item.asTyped().word()
		if len(content.IsLabelKey(name)) > 0 || len(content.IsLabelValue(text)) > 0 {
			item.fail("is no Kubernetes label", "write a label of the WorkerPool, such as team: research")
		}
		if labels == nil {
			labels = map[string]string{}
		}
		labels[name] = text
	})
	if len(labels) > maxLabels {
		v.fail("has more than 10 labels", "keep those that tell the pools apart")
	}
	return labels
}

func (v value) count() int { return v.integer(1, math.MaxInt32) }
