package sync

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/log"

	"github.com/axsync/axsync/apply"
	"github.com/axsync/axsync/internal/display"
	"github.com/axsync/axsync/lifecycle"
	"github.com/axsync/axsync/plan"
	"github.com/axsync/axsync/state"
)

const maxLoggedLines = 20

func firstLines[T any](items []T) []T { return items[:min(len(items), maxLoggedLines)] }

func (l *Loop) logDiagnostics(loaded *Loaded) {
	for _, diagnostic := range firstLines(loaded.Errors) {
		l.Log.Error("manifest", "problem", diagnostic)
	}
	for _, diagnostic := range firstLines(loaded.Warnings) {
		l.Log.Warn("manifest", "problem", diagnostic)
	}
}

func (l *Loop) logResult(passed passed, deferred int, isNewRevision bool, elapsed time.Duration) {
	result, done := passed.result, passed.result.Done()
	for _, change := range firstLines(done) {
		details := []any{strings.ToLower(string(change.Kind)), change.FullName()}
		for _, list := range []struct {
			name   string
			values []string
		}{{"granted", change.Egress.Added}, {"revoked", change.Egress.Removed}, {"drift", change.Drift}} {
			if len(list.values) > 0 {
				details = append(details, list.name, strings.Join(list.values, ", "))
			}
		}
		l.Log.Info(change.Action.Past(), details...)
	}
	failed := slices.DeleteFunc(result.Failed(), func(outcome apply.Outcome) bool {
		return errors.Is(outcome.Err, apply.ErrNotReached) || errors.Is(outcome.Err, apply.ErrHalted)
	})
	for _, outcome := range firstLines(failed) {
		l.Log.Error("cannot "+string(outcome.Change.Action), "task", outcome.FullName(), "error", outcome.Err)
	}
	if !isNewRevision && len(result.Outcomes) == 0 {
		return
	}
	details := []any{"fleet", passed.judged.Owner(), "changes", plan.PastSummary(done), "took", elapsed.Round(time.Millisecond)}
	if commit := passed.request.Commit; commit != "" {
		details = append(details, "commit", display.ShortCommit(commit))
	}
	if left := len(result.Outcomes) - len(done) + deferred; left > 0 {
		l.Log.Warn("synced in part", append(details, "not applied", left)...)
	} else {
		l.Log.Info("synced", details...)
	}
}

func logEnd(logger *log.Logger, sighting lifecycle.Sighting) {
	status, task := sighting.Status(state.Task{}), sighting.Actor.FullName()
	switch {
	case status.Phase == lifecycle.PhaseRunning && sighting.StaysUnanswered:
		logger.Warn("restarting a task whose runner does not answer", "task", task)
	case status.Phase == lifecycle.PhaseRunning && sighting.Runner != nil && sighting.Runner.Evicted:
		logger.Info("moving a task off a worker that is about to go", "task", task, "worker", sighting.Actor.Worker)
	case status.Phase == lifecycle.PhaseRunning:
		logger.Debug("suspending, for idleness or a checkpoint", "task", task)
	case status.Phase == lifecycle.PhaseSucceeded:
		logger.Info("succeeded", "task", task)
	default:
		logger.Warn(strings.ToLower(string(status.Phase)), "task", task, "reason", status.Ready().Reason, "message", status.Ready().Message)
	}
}
