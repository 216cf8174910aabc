package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	toolName        = "shell"
	toolDescription = "Runs a command with /bin/sh in a new shell, for at most 10 minutes, and returns its output and exit code."
	commandTimeout  = 10 * time.Minute
	// keptBytes is how much the model sees of each end of a long output.
	keptBytes = 8 << 10
)

var toolSchema = json.RawMessage(`{"type":"object","properties":{"command":{"type":"string"}},"required":["command"]}`)

// commandIn is empty for arguments that do not fit toolSchema.
func commandIn(arguments []byte) string {
	var input struct{ Command string }
	_ = json.Unmarshal(arguments, &input)
	return input.Command
}

func (a *Agent) runCalls(ctx context.Context, calls []call) {
	for i := 0; i < len(calls) && ctx.Err() == nil; i++ {
		a.record(event{Kind: "command", Text: calls[i].command})
		calls[i].result = a.run(ctx, calls[i])
		a.record(event{Kind: "result", Text: calls[i].result})
	}
}

func (a *Agent) run(ctx context.Context, c call) string {
	if c.tool != toolName || c.command == "" {
		return `[the only tool is "shell", and it needs a "command"]`
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	output, shell := &ends{}, a.Shell
	shell.Args, shell.Stdout = []string{"/bin/sh", "-c", c.command}, output
	code, err := a.Supervisor.Run(ctx, shell)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return output.String() + "[killed at its time limit]"
	case err != nil:
		return fmt.Sprintf("%s[%v]", output, err)
	}
	return fmt.Sprintf("%s[exit code %d]", output, code)
}

// ends keeps the start and the end of what is written.
type ends struct {
	mu      sync.Mutex
	text    []byte
	omitted int
}

func (e *ends) Write(data []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.text = append(e.text, data...)
	if excess := len(e.text) - 2*keptBytes; excess > 0 {
		e.text, e.omitted = append(e.text[:keptBytes], e.text[keptBytes+excess:]...), e.omitted+excess
	}
	return len(data), nil
}

func (e *ends) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	text := string(e.text)
	if e.omitted > 0 {
		text = fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:keptBytes], e.omitted, text[keptBytes:])
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
