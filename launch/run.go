package launch

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// KeptRuns is how many runs of a task are known, the current one included.
	KeptRuns = 20
	// MaxInputBytes bounds the inputs of one run, as JSON.
	MaxInputBytes = 96 << 10
	// MaxPassedBytes bounds the outputs that one run gets from its dependencies, together.
	MaxPassedBytes = 512 << 10
	// MaxOutputBytes bounds an output that is served or kept.
	MaxOutputBytes = 16 << 20

	// InputPrefix starts the variable of each input.
	InputPrefix = "AX_INPUT_"
	// AccessVariable holds a template's secret, with which its readers may fetch the task's files.
	AccessVariable = OwnPrefix + "ACCESS"
	// AccessHeader carries that secret.
	AccessHeader = "Axsync-Access"
	// OutputPath answers with AX_OUTPUT_FILE, and with ?run= that of an earlier run.
	OutputPath = "/axsync/v1/output"
	// FilesPath answers with a tar archive of ?path=, which is relative to DurableDir.
	FilesPath = "/axsync/v1/files"
	// ArchiveTop is the name that this path has in the archive.
	ArchiveTop = "copy"

	// TimeLimitMessage starts the Message of a run that was stopped at its time limit.
	TimeLimitMessage = "stopped at its time limit"
	// MemoryLimitMessage does so for one that passed its memory limit.
	MemoryLimitMessage = "ended at its memory limit"
)

// Overlap is what becomes of a run that is due while the last has not finished.
type Overlap string

// The values of overlap.
const (
	Skip    Overlap = "skip"
	Queue   Overlap = "queue"
	Replace Overlap = "replace"
)

// RunRules say when a task runs again. The zero value is never, and a default is left empty.
type RunRules struct {
	Schedule   string        `json:"schedule,omitempty"`
	TimeZone   string        `json:"timeZone,omitempty"`
	Overlap    Overlap       `json:"overlap,omitempty"`
	Retries    int           `json:"retries,omitempty"`
	RetryDelay time.Duration `json:"retryDelay,omitempty"`
	// FreshWorkspace empties the durable volume before each scheduled run.
	FreshWorkspace bool `json:"freshWorkspace,omitempty"`
}

// Series is what a task carries from run to run, so that nothing runs twice.
type Series struct {
	RunRules
	// SlotsUntil is the time up to which no slot is owed.
	SlotsUntil time.Time `json:"slotsUntil,omitzero"`
	// RoundsUntil is the latest round of its dependencies for which no run is owed.
	RoundsUntil time.Time `json:"roundsUntil,omitzero"`
}

// Cause is what began a run.
type Cause string

// The causes of a run.
const (
	ByApply      Cause = "apply"
	BySchedule   Cause = "schedule"
	ByRetry      Cause = "retry"
	ByRerun      Cause = "rerun"
	ByDependency Cause = "dependency"
)

// Occasion says why a run happens. A run of the first release has none, and counts as the first.
type Occasion struct {
	Number int   `json:"number,omitempty"`
	Cause  Cause `json:"cause,omitempty"`
	// Retry counts the failed runs that this one follows. It has the times below from the first of them.
	Retry int `json:"retry,omitempty"`
	// Slot is set for a scheduled run, and for the runs of dependents that follow from one.
	Slot time.Time `json:"slot,omitzero"`
	// Leads is set, to when the run was asked for, if its success has its dependents run again.
	Leads time.Time `json:"leads,omitzero"`
	// Follows is the round of its dependencies for which the task runs again.
	Follows time.Time `json:"follows,omitzero"`
}

// Known fills in what the first release left out.
func (o Occasion) Known() Occasion {
	if o.Number == 0 {
		o.Number, o.Cause = 1, ByApply
	}
	return o
}

// IsScheduled reports whether the run goes back to a slot.
func (o Occasion) IsScheduled() bool { return !o.Slot.IsZero() }

// IsOfCommit reports whether an apply began the run, so that its start says something about a commit.
func (o Occasion) IsOfCommit() bool { return o.Known().Cause == ByApply }

// Handover is the part of an Assignment that the state store never gets.
type Handover struct {
	// Fresh empties the durable volume before this Run's first set-up.
	Fresh   bool              `json:"fresh,omitempty"`
	Inputs  map[string]string `json:"inputs,omitempty"`
	Outputs []Output          `json:"outputs,omitempty"`
	// Past lists earlier runs, oldest first. It is here to outlive the state store.
	Past []RunSummary `json:"past,omitempty"`
}

// Output is what a dependency wrote to AX_OUTPUT_FILE.
type Output struct {
	Task    string `json:"task"`
	Content []byte `json:"content,omitempty"`
	// Missing says why there is no Content.
	Missing string `json:"missing,omitempty"`
}

// RunSummary is one line of a task's list of runs.
type RunSummary struct {
	Number int       `json:"number"`
	Cause  Cause     `json:"cause"`
	Retry  int       `json:"retry,omitempty"`
	Slot   time.Time `json:"slot,omitzero"`
	// Inputs has only their names.
	Inputs   []string  `json:"inputs,omitempty"`
	Started  time.Time `json:"started,omitzero"`
	Finished time.Time `json:"finished,omitzero"`
	ExitCode *int      `json:"exitCode,omitempty"`
	Reason   string    `json:"reason"`
	Message  string    `json:"message,omitempty"`
	Usage    Usage     `json:"usage,omitzero"`
}

var inputName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,31}$`)

// CheckInputs says why a run cannot have these inputs. The error quotes no value.
func CheckInputs(inputs map[string]string) error {
	const maxInputs = 16
	for name, value := range inputs {
		if !inputName.MatchString(name) {
			return fmt.Errorf("an input cannot be named %.40q; use up to 32 letters, digits and _, starting with a letter", name)
		}
		if !utf8.ValidString(value) || strings.Contains(value, "\x00") {
			return fmt.Errorf("the input %s is not text; encode it, for example with base64", name)
		}
	}
	if len(inputs) > maxInputs || len(encode(inputs)) > MaxInputBytes {
		return fmt.Errorf("a run takes up to %d inputs, of %d KiB together as JSON; pass a URL or a number in place of the text", maxInputs, MaxInputBytes>>10)
	}
	return nil
}

const outputTooLarge = "too large to pass on"

// TakeOutputs gives the run those outputs for which a template has room, and marks the rest as missing.
func (a *Assignment) TakeOutputs(outputs []Output) error {
	// One variable is for the access secret, and a chunk may end a few bytes early.
	const capacity = (maxVariables - 1) * (chunkBytes - utf8.UTFMax)
	a.Outputs = make([]Output, len(outputs))
	for i, output := range outputs {
		a.Outputs[i] = Output{Task: output.Task, Missing: outputTooLarge}
	}
	room, allowed := capacity-len(encode(a)), MaxPassedBytes
	if room < 0 {
		return fmt.Errorf("a template has no room for the outputs of %d dependencies; let fewer of them write AX_OUTPUT_FILE", len(outputs))
	}
	for i, output := range outputs {
		growth := len(encode(output)) - len(encode(a.Outputs[i]))
		if growth <= room && len(output.Content) <= allowed {
			a.Outputs[i], room, allowed = output, room-growth, allowed-len(output.Content)
		}
	}
	return nil
}
