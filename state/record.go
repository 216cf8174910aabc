package state

import (
	"strings"
	"time"

	"github.com/axsync/axsync/egress"
	"github.com/axsync/axsync/manifest"
)

// Head is where an owner stands.
type Head struct {
	// Stamp is new with each write, so a loop notices another writer or an emptied store.
	Stamp string `json:"stamp"`
	// These commits are empty outside Git. Attempted is the last of which anything was
	// applied, and Applied the last whose pass ran to its end.
	Attempted string `json:"begun,omitempty"`
	Applied   string `json:"commit,omitempty"`
	// FullyApplied is the last commit of which no change was deferred.
	FullyApplied string `json:"settled,omitempty"`
	// FullyChecked is the last commit of which the rules saw every change. They see none of
	// a task in quarantine. A review must cover every commit after this one.
	FullyChecked string `json:"judged,omitempty"`

	// Policy is that of FullyApplied, as JSON. It judges the next commit too, so that a
	// commit cannot drop a rule and break it at once.
	Policy string `json:"policy,omitempty"`
	// CutOpenConnections is the fleet's setting, for commands that read no manifest.
	CutOpenConnections bool `json:"cutOpenConnections,omitempty"`
	// Places has, a line each, the directories and repositories that the fleet was applied from.
	// It is kept only where a directory may name a fleet.
	Places string `json:"places,omitempty"`
	// Orders is the serial of the last standing order that the history has.
	Orders int `json:"orders,omitempty"`
	// Emptied says that the prune guard defers the removal of every task. It must go on
	// doing so once that commit's new tasks exist.
	Emptied bool `json:"emptied,omitempty"`
	// Awaiting is the change that needs an approval, and Approved the one that has it.
	Awaiting Approval `json:"awaiting,omitzero"`
	Approved Approval `json:"approved,omitzero"`
	Freeze   Freeze   `json:"freeze,omitzero"`
}

// Approval names one exact set of changes.
type Approval struct {
	ID      string `json:"id"`
	Summary string `json:"summary,omitempty"`
	By      string `json:"by,omitempty"`
}

// Text is the approval's line in the history.
func (a Approval) Text() string { return strings.TrimSuffix("approved "+a.ID+": "+a.Summary, ": ") }

// Freeze defers every change but revocations.
type Freeze struct {
	By     string `json:"by"`
	Reason string `json:"reason,omitempty"`
}

// Record is what was last applied for one object. Exactly one of Task, Shared and Rules is set.
type Record struct {
	manifest.Key
	File    string            `json:"file,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Commit  string            `json:"commit,omitempty"`
	Created time.Time         `json:"created,omitzero"`
	Task    *Task             `json:"task,omitempty"`
	Shared  *Shared           `json:"shared,omitempty"`
	Rules   egress.Policy     `json:"rules,omitempty"`
}

// KindPolicy is the kind of the records that hold an egress policy, once for all the tasks
// that have it. They let a plan say what a task has lost after that has left Substrate.
const KindPolicy manifest.Kind = "Policy"

// PolicyKey names the record of the policy with a digest.
func PolicyKey(digest string) manifest.Key { return manifest.Key{Kind: KindPolicy, Name: digest} }

// NoEgress is the digest of the empty policy, which needs no record.
var NoEgress = egress.Policy(nil).Digest()

// PolicyOf returns a task's recorded policy, if that is among the records.
func PolicyOf(task *Task, records map[manifest.Key]*Record) (rules egress.Policy, isKnown bool) {
	if record := records[PolicyKey(task.EgressDigest)]; record != nil {
		return record.Rules, true
	}
	return nil, task.EgressDigest == NoEgress
}

// Shared is a Workspace, a Gateway or a Model, which exist only here and inside tasks.
type Shared struct {
	Digest string `json:"digest"`

	Repos      []string            `json:"repos,omitempty"`
	Files      []string            `json:"files,omitempty"`
	MCPServers []string            `json:"mcpServers,omitempty"`
	Egress     egress.Policy       `json:"egress,omitempty"`
	Listeners  []manifest.Listener `json:"listeners,omitempty"`
	Provider   string              `json:"provider,omitempty"`
	Model      string              `json:"model,omitempty"`
}

// Apply is one entry of the history.
type Apply struct {
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`
	Commit  string    `json:"commit,omitempty"`
	Subject string    `json:"subject,omitempty"`
	// By is the command and the user that ran it.
	By string `json:"by"`
	// Summary counts the changes, as in "2 created, 1 restarted".
	Summary string `json:"summary"`
	Failed  int    `json:"failed"`
	// Changes lists failures first, and is cut for a large apply; Omitted counts the rest.
	Changes []AppliedChange `json:"changes"`
	Omitted int             `json:"omitted,omitempty"`
}

// AppliedChange is what happened to one object.
type AppliedChange struct {
	manifest.Key
	Action  string   `json:"action"`
	Cause   string   `json:"cause"`
	Granted []string `json:"granted,omitempty"`
	Revoked []string `json:"revoked,omitempty"`
	// Weakened are those of Granted that were reachable by a stronger protocol, and Strengthened is the reverse.
	Weakened     []string `json:"weakened,omitempty"`
	Strengthened []string `json:"strengthened,omitempty"`
	Error        string   `json:"error,omitempty"`
}
