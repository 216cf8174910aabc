package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/axsync/axsync/internal/runner/agent"
	"github.com/axsync/axsync/internal/runner/durable"
	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/internal/runner/setup"
	"github.com/axsync/axsync/launch/agentcli"
)

const (
	transcriptName          = "transcript.jsonl"
	defaultBootstrapTimeout = 10 * time.Minute
)

// launcherPaths are where an AX image has its launcher, and where an older one has.
var launcherPaths = []string{"/usr/local/bin/ax-launcher", "/usr/local/bin/ax-harness"}

// command is empty for a task that idles or whose goal is for pursue.
func (t *task) command() []string {
	if len(t.Spec.Command) > 0 || t.Spec.Goal == "" {
		return t.Spec.Command
	}
	if t.Spec.Agent.Use != "" {
		return nil
	}
	for _, launcher := range launcherPaths {
		if process.IsExecutable(t.path(launcher)) {
			return []string{t.path(launcher)}
		}
	}
	return t.Spec.Agent.Command
}

func (t *task) hasKnownModel() bool {
	if t.Spec.Model == nil {
		return false
	}
	key, _ := t.Spec.Model.Variables()
	return key != ""
}

func (t *task) hasAgent() bool { return len(t.Spec.Agent.Command) > 0 || t.hasKnownModel() }

// pursue runs a CLI or the built-in agent, and writes its answer to the shell's AX_OUTPUT_FILE.
func (t *task) pursue(ctx context.Context, goal string, shell process.Command) error {
	defer t.activity.Work()()
	if cli, isUsed := agentcli.Named(t.Spec.Agent.Use); isUsed {
		return t.runCLI(ctx, cli, shell)
	}
	const flags = os.O_WRONLY | os.O_CREATE | os.O_APPEND | syscall.O_NOFOLLOW | syscall.O_NONBLOCK
	transcript, err := os.OpenFile(t.store.Path(transcriptName), flags, 0o644)
	if err != nil {
		return err
	}
	defer transcript.Close()
	transport := t.transport()
	defer transport.CloseIdleConnections()
	builtIn := agent.Agent{
		Model: t.Spec.Model, Caps: t.Spec.Agent, Shell: shell, Supervisor: t.supervisor,
		Transport: transport, Transcript: transcript, Log: t.log, Spend: t.spend,
	}
	for _, binding := range t.Spec.Workspaces {
		if dir := setup.SkillsDir(binding); dir != "" {
			builtIn.SkillDirs = append(builtIn.SkillDirs, t.path(dir))
		}
	}
	answer, err := builtIn.Pursue(ctx, goal)
	if err != nil {
		return err
	}
	return os.WriteFile(shell.Env[outputVariable], []byte(answer), 0o644)
}

// bootstrap works on a binding's goal.
func (t *task) bootstrap(ctx context.Context, goal, dir string) error {
	limit, err := time.ParseDuration(t.env["AX_BOOTSTRAP_TIMEOUT"])
	if err != nil || limit <= 0 {
		limit = defaultBootstrapTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	command := t.defaults()
	command.Args, command.Dir = t.Spec.Agent.Command, dir
	command.Env[goalVariable], command.Env[outputVariable] = t.store.Path("setup-goal.md"), t.store.Path("setup-output")
	if err := durable.Overwrite(command.Env[goalVariable], []byte(goal)); err != nil {
		return err
	}
	var code int
	if len(command.Args) == 0 {
		err = t.pursue(ctx, goal, command)
	} else if code, err = t.supervisor.Run(ctx, command); code != 0 {
		err = fmt.Errorf("the agent ended with exit code %d; its output is in the task's log", code)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return errors.New("not finished within AX_BOOTSTRAP_TIMEOUT")
	}
	return err
}
