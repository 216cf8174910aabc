package runner

import (
	"errors"
	"slices"
	"strings"

	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/internal/runner/setup"
	"github.com/axsync/axsync/launch"
)

func (t *task) update(change func(*launch.Status)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.status)
	t.changed.Send()
}

func (t *task) snapshot() launch.Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	status.KnowsRuns = true
	status.Conditions = slices.Clone(status.Conditions)
	return status
}

func (t *task) stage() launch.Stage { return t.snapshot().Stage }

func (t *task) hasEnded() bool { return !t.snapshot().FinishedAt.IsZero() }

func (t *task) report() launch.Status {
	status := t.snapshot()
	if status.Stage == launch.Running {
		status.IdleSeconds = t.activity.Idle().Seconds()
	}
	status.Connected = t.activity.IsConnected()
	return status
}

func (t *task) explain(err error) string {
	if step, ok := errors.AsType[*setup.StepError](err); ok && t.Spec.Sensitive {
		// The layers between the step and its first cause quote paths and names from the manifest.
		err = &setup.StepError{Step: step.Step, Err: firstCause(err)}
	}
	return shorten(strings.Join(strings.Fields(err.Error()), " "))
}

func firstCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}

const maxMessageBytes = 1024

func shorten(message string) string { return display.Shorten(message, maxMessageBytes) }
