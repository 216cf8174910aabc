package launch

import "time"

// Paths that the runner serves on Port.
const (
	// HealthPath answers 200 as soon as the runner listens. It is the template's wakeup
	// probe, so that a slow or failed set-up is a status and not a crash.
	HealthPath = "/healthz"
	// ReadyPath answers 200 once set-up has ended. AX's own runner serves it too.
	ReadyPath = "/readyz"
	// StatusPath answers with a Status as JSON. ?worker= names the task's worker, so that the
	// runner can tell when an eviction is over. With &follow=true, an answer that has
	// FollowHeader goes on with a line for each change, and one at each &beat=DURATION.
	StatusPath = "/axsync/v1/status"
	// LogsPath streams the command's output; with ?follow=true, until the command ends.
	LogsPath = "/axsync/v1/logs"
	// SavePath takes a POST before a suspend, and answers once the durable volume has all that it should.
	SavePath = "/axsync/v1/save"
	// PortPath takes a POST with ?port=, and answers with the port through which the router
	// reaches that one. With &wait=true, the task has ListenWait to listen.
	PortPath = "/axsync/v1/port"
)

// FollowHeader marks an answer on StatusPath that stays open. A runner of the first release never sends it.
const FollowHeader = "Axsync-Follows"

// DiskFullPath takes a POST from the embedded runtime, on MetadataPort. It kills the task's
// processes and fails the run.
const DiskFullPath = "/axsync/v1/disk-full"

// MachineVariable is set by the embedded runtime, to a value that changes with each boot of its machine.
const MachineVariable = OwnPrefix + "MACHINE"

// OneProcessor is for the runner alone, which mostly waits, and so saves each further processor's
// threads and caches. The zero tells it from an image's own setting, which commands inherit.
const OneProcessor = "GOMAXPROCS=01"

// TrustedVariable is set where the system's trust stores have the gateway's authority already.
const TrustedVariable = OwnPrefix + "TRUSTED"

// StopVariable is set by the embedded runtime, which sends SIGTERM to stop a task. On a cluster
// that signal warns of an eviction, and a suspend sends none.
const StopVariable = OwnPrefix + "STOP"

// gRPC metadata by which a client of the guest services says that it goes on after a cut.
const (
	// InputOffsetKey is the number of bytes of input that earlier calls have sent.
	InputOffsetKey = "axsync-input-offset"
	// AttachedKey has the input closed when this reader of the output does not come back.
	AttachedKey = "axsync-attached"
)

// ListenWait is for how long a request that has woken a task waits for its command to listen.
const ListenWait = 15 * time.Second

// Stage is how far a run has come.
type Stage string

// The stages of a run.
const (
	// Preparing means that Workspaces are being set up.
	Preparing Stage = "Preparing"
	// Running means that the command has started, or that the task has none and idles.
	Running Stage = "Running"
	// Exited means that the command ended by itself.
	Exited Stage = "Exited"
	// StartFailed means that set-up failed or that the command could not start.
	StartFailed Stage = "StartFailed"
	// Paused comes from the embedded runtime, for a task that it has not brought back yet.
	Paused Stage = "Paused"
)

// Status is the runner's report. It comes from inside the sandbox, so it is untrusted text.
type Status struct {
	Stage Stage `json:"stage"`
	// ExitCode counts when Stage is Exited; it is 128 plus the signal for a killed command.
	ExitCode int `json:"exitCode,omitempty"`
	// Message is the current step or the cause of a failure. It holds no env value.
	Message    string    `json:"message,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Conditions are further facts, such as a Workspace field that had no effect.
	Conditions []Condition `json:"conditions,omitempty"`
	// IdleSeconds is for how long the task has used no CPU, served no request and held no connection.
	IdleSeconds float64 `json:"idleSeconds,omitempty"`
	// Connected says that the task has a connection open, which a suspend would cut.
	Connected bool `json:"connected,omitempty"`
	// Usage is what the built-in agent has spent. The embedded runtime puts its gateway's count in its place.
	Usage Usage `json:"usage,omitzero"`
	// Evicted says that the task's worker is about to go, and that all since the last snapshot goes with it.
	Evicted bool `json:"evicted,omitempty"`
	// KnowsRuns is false for a runner of the first release, which reads nothing of an Occasion or a Handover but Fresh.
	KnowsRuns bool `json:"knowsRuns,omitempty"`
	// HasOutput says that a run which has ended left AX_OUTPUT_FILE.
	HasOutput bool `json:"hasOutput,omitempty"`
	// Simulated says that nothing really runs.
	Simulated bool `json:"simulated,omitempty"`
}

// IsFinal reports whether the runner's stay on its worker has nothing more to tell.
func (s Status) IsFinal() bool { return s.Stage == Exited || s.Stage == StartFailed || s.Evicted }

// Usage counts a model's tokens.
type Usage struct {
	PromptTokens     int64 `json:"promptTokens"`
	CompletionTokens int64 `json:"completionTokens"`
}

// ExitRecorded is the type of a condition that is there, and False, when the end of a run is not on the durable volume.
const ExitRecorded = "ExitRecorded"

// DiskSpace is the type of a condition that is there, and False, when a run failed on a full disk.
const DiskSpace = "DiskSpace"

// WithinBudget is the type of a condition that is there, and False, once the gateway has refused
// a model call for the reason BudgetSpent.
const (
	WithinBudget = "WithinBudget"
	BudgetSpent  = "BudgetSpent"
)

// Condition is one fact about a task, in Kubernetes' manner.
type Condition struct {
	Type string `json:"type"`
	// Status is "True", "False" or "Unknown".
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}
