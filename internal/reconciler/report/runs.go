package report

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/axsync/axsync/launch"
)

// RunRow gives a run's number, cause, start, duration, exit code, reason, tokens and inputs.
func RunRow(run launch.RunSummary) []string {
	started, duration, exit, tokens := "-", "-", "-", "-"
	if !run.Started.IsZero() {
		started = run.Started.Format(time.RFC3339)
		duration = max(0, cmp.Or(run.Finished, time.Now()).Sub(run.Started)).Truncate(time.Second).String()
	}
	if run.ExitCode != nil {
		exit = strconv.Itoa(*run.ExitCode)
	}
	if sum := run.Usage.PromptTokens + run.Usage.CompletionTokens; sum > 0 {
		tokens = strconv.FormatInt(sum, 10)
	}
	return []string{strconv.Itoa(run.Number), string(run.Cause), started, duration, exit, run.Reason, tokens, cmp.Or(strings.Join(run.Inputs, ","), "-")}
}
