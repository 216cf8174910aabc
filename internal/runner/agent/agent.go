// Package agent is the built-in harness for goals: a model with one tool, a shell.
package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/axsync/axsync/internal/runner/process"
	"github.com/axsync/axsync/launch"
)

const (
	defaultMaxTurns  = 100
	defaultMaxTokens = 2_000_000
)

// Agent pursues a goal.
type Agent struct {
	Model *launch.Model
	Caps  launch.Agent
	// Shell is the directory and environment of its commands; the key and base URL are read from there.
	Shell      process.Command
	Supervisor *process.Supervisor
	Transport  http.RoundTripper
	SkillDirs  []string
	// Transcript gets a JSON object a line, and Log the same for people.
	Transcript, Log io.Writer
	// Spend adds to the run's usage, and returns the sum.
	Spend func(launch.Usage) launch.Usage
}

// conversation is one provider's API. It keeps the history in the provider's own form.
type conversation interface {
	// next sends the results of the last reply's calls, none at first, and gets a reply.
	next(ctx context.Context, results []call) (reply, error)
}

type reply struct {
	text  string
	calls []call
	usage launch.Usage
	// cutShort is the provider's reason for a reply that the model did not finish.
	cutShort string
}

// call is one use of the shell.
type call struct {
	id, tool, command, result string
}

type event struct {
	FormatVersion int          `json:"formatVersion"`
	Time          time.Time    `json:"time"`
	Kind          string       `json:"kind"`
	Text          string       `json:"text"`
	Usage         launch.Usage `json:"usage,omitzero"`
}

// Pursue returns the model's answer.
func (a *Agent) Pursue(ctx context.Context, goal string) (string, error) {
	talk, err := a.open(goal)
	if err != nil {
		return "", err
	}
	a.record(event{Kind: "goal", Text: goal})
	maxTurns, maxTokens := cmp.Or(a.Caps.MaxTurns, defaultMaxTurns), cmp.Or(a.Caps.MaxTokens, defaultMaxTokens)
	spent := a.Spend(launch.Usage{})
	var last reply
	for range maxTurns {
		if spent.PromptTokens+spent.CompletionTokens >= maxTokens {
			return "", fmt.Errorf("the agent reached its cap of %d tokens", maxTokens)
		}
		a.runCalls(ctx, last.calls)
		if last, err = talk.next(ctx, last.calls); err != nil {
			return "", fmt.Errorf("asking Model %s: %w", a.Model.Name, err)
		}
		spent = a.Spend(last.usage)
		a.record(event{Kind: "reply", Text: last.text, Usage: last.usage})
		if last.cutShort != "" {
			return "", fmt.Errorf("the model's reply ended early: %s", last.cutShort)
		}
		if len(last.calls) == 0 {
			return last.text, nil
		}
	}
	return "", fmt.Errorf("the agent reached its cap of %d turns", maxTurns)
}

func (a *Agent) open(goal string) (conversation, error) {
	if a.Model.Model == "" {
		return nil, errors.New("Model " + a.Model.Name + " names no model")
	}
	key, baseURL := a.Model.Variables()
	start := opening{
		model: a.Model.Model, key: a.Shell.Env[key], baseURL: a.Shell.Env[baseURL],
		instructions: a.instructions(), goal: goal, client: &http.Client{Transport: a.Transport},
	}
	if a.Model.Parameters != nil {
		if err := json.Unmarshal(a.Model.Parameters, &start.parameters); err != nil {
			return nil, err
		}
	}
	switch a.Model.Provider {
	case "anthropic":
		return openAnthropic(start), nil
	case "google":
		return openGoogle(start)
	}
	return openOpenAI(start), nil
}

// opening is what a conversation starts from. An empty baseURL is the provider's own.
type opening struct {
	client                                  *http.Client
	model, key, baseURL, instructions, goal string
	parameters                              object
}

func (a *Agent) instructions() string {
	text := "You work alone in a sandbox, in the directory " + a.Shell.Dir + ". Reach the goal with the shell tool. " +
		"Nobody can answer questions. An earlier attempt may have left work there, so look before you change things. " +
		"MCP servers, if any, are listed in the file $AX_MCP_CONFIG_FILE, and the task's settings in $AX_CONFIG_FILE. " +
		"When you are done, reply with your answer and call no tool."
	for _, dir := range a.SkillDirs {
		text += " Each folder in " + dir + " is a skill; read its SKILL.md if it may help."
	}
	return text
}

// record does not fail: a full disk costs the transcript, and not the work.
func (a *Agent) record(e event) {
	e.FormatVersion, e.Time = 1, time.Now().UTC()
	_ = json.NewEncoder(a.Transcript).Encode(e)
	switch {
	case e.Kind == "command":
		fmt.Fprintln(a.Log, "$", e.Text)
	case e.Kind != "goal" && e.Text != "":
		fmt.Fprintln(a.Log, e.Text)
	}
}
