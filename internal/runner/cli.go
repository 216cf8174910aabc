package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"

	"github.com/axsync/axsync/internal/filetree"
	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/internal/runner/setup"
	"github.com/axsync/axsync/launch"
	"github.com/axsync/axsync/launch/agentcli"
)

// addCLIVariables leaves alone what the image sets.
func (t *task) addCLIVariables(env map[string]string) {
	for _, cli := range agentcli.All {
		for name, value := range cli.Env(cli.ModelOf(t.Spec.Model)) {
			if _, isSet := env[name]; !isSet && value != "" {
				env[name] = value
			}
		}
	}
	// `codex exec` does not sign in with OPENAI_API_KEY.
	if _, set := env[codexKeyVariable]; !set && env["OPENAI_API_KEY"] == launch.Placeholder {
		env[codexKeyVariable] = launch.Placeholder
	}
	if t.Spec.Agent.Use != "" {
		env["PATH"] += string(filepath.ListSeparator) + filepath.Join(t.store.Path(setup.ToolsDir), "bin")
	}
}

// runCLI gives a CLI the command's AX_GOAL_FILE, and puts what it prints in the log and in AX_OUTPUT_FILE.
func (t *task) runCLI(ctx context.Context, cli agentcli.CLI, command process.Command) error {
	goal, err := os.Open(command.Env[goalVariable])
	if err != nil {
		return err
	}
	defer goal.Close()
	// The agent may write the output file too, and the answer must not mix with that.
	partial := command.Env[outputVariable] + ".partial"
	if err := filetree.Remove(partial); err != nil {
		return err
	}
	answer, err := os.Create(partial)
	if err != nil {
		return err
	}
	env := map[string]string{}
	maps.Copy(env, cli.CommandEnv)
	maps.Copy(env, command.Env)
	command.Args, command.Env = cli.Command, env
	command.Stdin, command.Stdout, command.Stderr = goal, io.MultiWriter(answer, t.log), t.log
	code, err := t.supervisor.Run(ctx, command)
	if code != 0 {
		err = fmt.Errorf("%s ended with exit code %d; its output is in the task's log", cli.Title, code)
	}
	if err = errors.Join(err, answer.Close()); err != nil {
		return err
	}
	return os.Rename(partial, command.Env[outputVariable])
}
